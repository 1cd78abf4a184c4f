"""The user's choice of an LLM. It comes from flags or an editor, and never from a project."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, ConfigDict, Field, SecretStr

from profine_ls.records.base import Model, validated

Provider = Literal["openai", "anthropic", "local"]

_MAX_PREFS = 8000  # characters


def checked_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an http or https address")
    if parts.username or parts.password or parts.query or parts.fragment:
        raise ValueError("must hold no user, password or query")
    if not url.isprintable() or " " in url:
        raise ValueError("must hold no spaces")
    return url.rstrip("/")


class LlmSettings(Model):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    provider: Provider
    model: str | None = None
    base_url: Annotated[str, AfterValidator(checked_url)] | None = None
    api_key: SecretStr | None = None
    prefs: str = Field("", max_length=_MAX_PREFS)  # Markdown
    run_unseen: bool = False  # run its edits without showing them first
    timeout: float = Field(900, gt=0, le=3600)  # seconds for an answer, retries included
    prompt_tokens: int | None = Field(None, ge=1000)
    reply_tokens: int | None = Field(None, ge=16)
    repairs: int = Field(2, ge=0, le=10)  # of one edit
    edits: int = Field(3, ge=0, le=20)  # that one search asks for
    cache: bool = True


def llm_settings(**values: object) -> LlmSettings | None:
    """None unless a provider is chosen. Empty values count as left out, as an editor sends them."""
    given = {name: value for name, value in values.items() if value not in (None, "")}
    return validated(LlmSettings, given, "Invalid LLM setting {}.") if "provider" in given else None
