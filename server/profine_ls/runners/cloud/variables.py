"""Chooses which environment variables are sent to Modal, where they arrive as a secret."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from profine_ls.errors import ProfineError
from profine_ls.settings.project import RunSettings

# They describe this machine, and would hide the rented one's GPUs or programs.
_OF_THIS_MACHINE = frozenset(
    """CUDA_VISIBLE_DEVICES NVIDIA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES
    CUDA_HOME PATH LD_LIBRARY_PATH LD_PRELOAD HOME TMPDIR VIRTUAL_ENV CONDA_PREFIX""".split()
)


@dataclass(frozen=True)
class Variables:
    listed: Mapping[str, str] = field(repr=False)  # [tool.profine.modal] `variables` names these.
    kept_here: list[str]  # Only a run on this machine gets these variables.

    def sent_with(self, env: Mapping[str, str]) -> dict[str, str]:
        own = {name: value for name, value in env.items() if name not in _OF_THIS_MACHINE}
        return {**self.listed, **own}


def plan_variables(settings: RunSettings) -> Variables:
    known = {**os.environ, **settings.local_env, **settings.env}
    if missing := [name for name in settings.modal.variables if name not in known]:
        message = f"[tool.profine.modal] variables: {missing[0]} is not set."
        raise ProfineError(message, "pyproject.toml")
    listed = {name: known[name] for name in settings.modal.variables}
    sent = Variables(listed, []).sent_with(settings.env)
    return Variables(listed, sorted({*settings.local_env, *settings.env} - sent.keys()))
