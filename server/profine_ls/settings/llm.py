"""The user's choice of an LLM. It comes from flags or an editor, and never from a project."""

from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, ConfigDict, Field, SecretStr, ValidationError

from profine_ls.errors import ProfineError
from profine_ls.records.base import Model, describe_invalid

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
    timeout: float = Field(300, gt=0, le=3600)  # seconds for an answer, retries included
    prompt_tokens: int | None = Field(None, ge=1000)
    reply_tokens: int | None = Field(None, ge=16)
    repairs: int = Field(2, ge=0, le=10)  # of one edit
    edits: int = Field(3, ge=0, le=20)  # that one search asks for
    cache: bool = True


def llm_settings(**values: object) -> LlmSettings | None:
    """None unless a provider is chosen. Empty values count as left out, as an editor sends them."""
    given = {name: value for name, value in values.items() if value not in (None, "")}
    if "provider" not in given:
        return None
    try:
        return LlmSettings.model_validate(given)
    except ValidationError as error:
        raise ProfineError(f"Invalid LLM setting {describe_invalid(error)}.") from None


def read_prefs(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(_MAX_PREFS + 1)
    except OSError as error:
        raise ProfineError(f"Cannot read the preferences: {error.strerror}.", str(path)) from error
    except UnicodeDecodeError as error:
        raise ProfineError("The preferences must be UTF-8 text.", str(path)) from error
