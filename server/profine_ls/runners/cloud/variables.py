"""Chooses which environment variables are sent to Modal, where they arrive as a secret."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from profine_ls.errors import ProfineError
from profine_ls.runners.sending import OF_THIS_MACHINE
from profine_ls.settings.project import RunSettings


@dataclass(frozen=True)
class Variables:
    listed: Mapping[str, str] = field(repr=False)  # [tool.profine.modal] `variables` names these.
    kept_here: list[str]  # Only a run on this machine gets these variables.

    def sent_with(self, env: Mapping[str, str]) -> dict[str, str]:
        own = {name: value for name, value in env.items() if name not in OF_THIS_MACHINE}
        return {**self.listed, **own}


def plan_variables(settings: RunSettings) -> Variables:
    known = {**os.environ, **settings.local_env, **settings.env}
    if missing := [name for name in settings.modal.variables if name not in known]:
        message = f"[tool.profine.modal] variables: {missing[0]} is not set."
        raise ProfineError(message, "pyproject.toml")
    listed = {name: known[name] for name in settings.modal.variables}
    sent = Variables(listed, []).sent_with(settings.env)
    return Variables(listed, sorted({*settings.local_env, *settings.env} - sent.keys()))


def hub_token(uses_the_hub: bool) -> str | None:
    """Return Hugging Face's token. That of `hf auth login` goes only to a script that needs it."""
    env = os.environ
    if env.get("HF_TOKEN") or not uses_the_hub or env.get("HF_HUB_DISABLE_IMPLICIT_TOKEN"):
        return env.get("HF_TOKEN")
    home = env.get("HF_HOME") or os.path.join(env.get("XDG_CACHE_HOME", "~/.cache"), "huggingface")
    with contextlib.suppress(OSError):
        return Path(env.get("HF_TOKEN_PATH", f"{home}/token")).expanduser().read_text().strip()
    return None
