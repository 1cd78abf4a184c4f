"""Chooses where requests go, from the settings, then the environment, then the defaults."""

import ipaddress
import os
import shlex
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlsplit

from profine_ls.llm.faults import Unavailable
from profine_ls.probe.wire.masking import Mask
from profine_ls.settings.llm import LlmSettings, Provider, checked_url


class Defaults(NamedTuple):
    variables: str  # This is the prefix of the variables *_API_KEY and *_BASE_URL.
    url: str
    model: str  # If this is empty, the server is asked for its model.
    prompt_tokens: int
    reply_tokens: int  # A hosted model's reasoning counts too.


DEFAULTS: dict[Provider, Defaults] = {
    "openai": Defaults("OPENAI", "https://api.openai.com/v1", "gpt-6.2-sol", 24_000, 16_000),
    "anthropic": Defaults(
        "ANTHROPIC", "https://api.anthropic.com", "claude-sonnet-5-6", 24_000, 16_000
    ),
    "local": Defaults("PROFINE_LOCAL", "", "", 6000, 2000),
    "command": Defaults("", "", "", 24_000, 16_000),
    "editor": Defaults("", "the editor", "", 24_000, 16_000),
}


@dataclass(frozen=True)
class Endpoint:
    provider: Provider
    url: str  # For a coding agent, this is its command.
    key: str = field(repr=False)
    timeout_s: float

    @property
    def is_loopback(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    @property
    def mask(self) -> Mask:
        return Mask([self.key])

    def require_key(self) -> None:
        if not self.key and self.provider in ("openai", "anthropic"):
            variable = f"{DEFAULTS[self.provider].variables}_API_KEY"
            raise Unavailable(f"there is no API key for {self.provider}; set {variable}")
        if not (self.key.isascii() and self.key.isprintable()):
            raise Unavailable("the API key holds characters that no key has; copy it again")


def endpoint_of(settings: LlmSettings) -> Endpoint:
    defaults = DEFAULTS[settings.provider]
    if settings.provider == "editor":
        return Endpoint("editor", defaults.url, "", settings.timeout)
    if settings.provider == "command":
        return Endpoint("command", _checked_command(settings.command), "", settings.timeout)
    url_variable, key_variable = f"{defaults.variables}_BASE_URL", f"{defaults.variables}_API_KEY"
    url = settings.base_url or os.environ.get(url_variable) or defaults.url
    if not url:
        raise Unavailable("a local model needs a base URL, such as http://localhost:8080/v1")
    try:
        url = checked_url(url)
    except ValueError as error:
        raise Unavailable(f"{url_variable} is not a usable address: {error}") from None
    key = settings.api_key.get_secret_value() if settings.api_key else os.environ.get(key_variable)
    return Endpoint(settings.provider, url, (key or "").strip(), settings.timeout)


def _checked_command(command: str | None) -> str:
    try:
        if shlex.split(command or ""):
            return command or ""
    except ValueError as error:
        raise Unavailable(f"the agent's command cannot be read: {error}") from None
    raise Unavailable('the agent\'s command is missing; name it, as in --agent-command "claude -p"')
