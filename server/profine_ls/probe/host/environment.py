"""Builds the environment variables that a run starts with."""

from __future__ import annotations

import getpass
import json
import os
import tempfile

OWN_NAMES = "PROFINE_OWN_NAMES"  # It lists the variables that the user's settings gave.
TRITON_HOME = os.path.expanduser("~/.triton")
_OF_AN_OUTER_RUN = ("PROFINE_LANDLOCK", "PROFINE_FIRST_PROCESS", "PROFINE_READING_MARK")
# A profile must not show up among the user's experiments, or wait for a window or a debugger.
_UNATTENDED = {
    "COMET_MODE": "offline",
    "CLEARML_OFFLINE_MODE": "1",
    "DISABLE_MLFLOW_INTEGRATION": "TRUE",
    "LINE_PROFILE": "0",
    "MLFLOW_TRACKING_URI": "",
    "MPLBACKEND": "Agg",
    "NEPTUNE_MODE": "debug",
    "PYTHONBREAKPOINT": "0",
    "WANDB_MODE": "disabled",
}


def variables(own: dict[str, str], probe_path: str, seed: int | None) -> dict[str, str]:
    """Return a run's variables. The user's `own` win, but the probe stays first on PYTHONPATH."""
    env = {**os.environ, **_UNATTENDED, "PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    env["PYTHON_COLORS"] = "0"
    env.setdefault("PYTHONIOENCODING", "utf-8")
    env.setdefault("KINETO_LOG_LEVEL", "5")
    # The default would otherwise move with the run's temporary folder.
    env.setdefault(
        "TORCHINDUCTOR_CACHE_DIR", os.path.join(tempfile.gettempdir(), compile_cache_name())
    )
    env.setdefault("CUDA_CACHE_PATH", os.path.join(user_cache(env), "profine", "cuda"))
    if not os.path.isdir(TRITON_HOME):
        env.setdefault("TRITON_CACHE_DIR", os.path.join(user_cache(env), "profine", "triton"))
    if seed is not None:
        env["PYTHONHASHSEED"] = str(seed)
    env.update(own)
    env[OWN_NAMES] = json.dumps(sorted(own))
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [probe_path, env.get("PYTHONPATH")]))
    for name in _OF_AN_OUTER_RUN:
        env.pop(name, None)
    return env


def user_cache(env: dict[str, str]) -> str:
    return env.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")


def compile_cache_name() -> str:
    """Return the name of Inductor's default cache in the temporary folder."""
    try:
        return f"torchinductor_{getpass.getuser()}"
    except (KeyError, OSError):
        return "torchinductor_unknown"
