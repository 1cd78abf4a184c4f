"""Holds the user's choice of an LLM, which comes from flags or an editor, never from a project."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, ConfigDict, Field, SecretStr

from profine_ls.records.base import Model, validated

Provider = Literal["openai", "anthropic", "local", "command", "editor"]

_MAX_PREFS = 8000  # This counts characters.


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
    command: str | None = None  # It reads a request on stdin, and prints the reply.
    api_key: SecretStr | None = None
    prefs: str = Field("", max_length=_MAX_PREFS)  # The user writes these in Markdown.
    run_unseen: bool = False  # If true, the LLM's edits run without being shown first.
    # An answer may take this many seconds, retries included.
    timeout: float = Field(900, gt=0, le=3600)
    prompt_tokens: int | None = Field(None, ge=1000)
    reply_tokens: int | None = Field(None, ge=16)
    repairs: int = Field(2, ge=0, le=10)  # One edit may be repaired this many times.
    edits: int = Field(3, ge=0, le=20)  # One search asks for at most this many.
    candidates: int = Field(3, ge=1, le=8)  # One answer may hold this many drafts.
    samples: bool = False  # If true, requests may hold values of the user's data.
    cache: bool = True


def llm_settings(**values: object) -> LlmSettings | None:
    """Return the validated settings, or None if no provider is chosen.

    An editor sends empty values for unset options, so those count as left out.
    """
    given = {name: value for name, value in values.items() if value not in (None, "")}
    return validated(LlmSettings, given, "Invalid LLM setting {}.") if "provider" in given else None
