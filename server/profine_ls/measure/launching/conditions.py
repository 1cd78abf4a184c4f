"""Tells whether two runs were made under the same conditions."""

import hashlib
import os
import platform
from importlib.metadata import version as version_of

from profine_ls.settings.project import RunSettings

_NO_EFFECT_ON_RUNS = {"max_cost", "warmstart", "timeout"}
# Variables with these prefixes choose the interpreter, the devices and the threads.
_VARIABLES = (
    "PATH",
    "PYTHON",
    "VIRTUAL_ENV",
    "CONDA_",
    "CUDA_",
    "TORCH",
    "PYTORCH_",
    "OMP_",
    "MKL_",
)


def conditions_of(script: str, settings: RunSettings) -> str:
    """Return a digest of what a run's results depend on, besides its code and its data."""
    chosen = settings.model_dump(exclude=_NO_EFFECT_ON_RUNS)
    variables = sorted(item for item in os.environ.items() if item[0].startswith(_VARIABLES))
    parts = script, chosen, variables, platform.node(), version_of("profine-ls")
    return hashlib.sha256(repr(parts).encode()).hexdigest()
