"""The variables that a run starts with, and the folders that it may really write to."""

from __future__ import annotations

import contextlib
import getpass
import os
import tempfile

_SYSTEM_FOLDERS = ["/dev", "/proc", "/sys"]
_TRITON_HOME = os.path.expanduser("~/.triton")
_CACHE_VARIABLES = [
    "CUDA_CACHE_PATH",
    "HF_DATASETS_CACHE",
    "HF_HOME",
    "HF_HUB_CACHE",
    "TORCH_EXTENSIONS_DIR",
    "TORCH_HOME",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRANSFORMERS_CACHE",
    "TRITON_CACHE_DIR",
]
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
    """The user's `own` settings win over everything but the way to the probe."""
    env = {**os.environ, **_UNATTENDED, "PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    env["PYTHON_COLORS"] = "0"
    env.setdefault("PYTHONIOENCODING", "utf-8")
    env.setdefault("KINETO_LOG_LEVEL", "5")
    env.setdefault("TORCHINDUCTOR_CACHE_DIR", _default_compile_cache())
    env.setdefault("CUDA_CACHE_PATH", os.path.join(_user_cache(env), "profine", "cuda"))
    if not os.path.isdir(_TRITON_HOME):
        env.setdefault("TRITON_CACHE_DIR", os.path.join(_user_cache(env), "profine", "triton"))
    if seed is not None:
        env["PYTHONHASHSEED"] = str(seed)
    env.update(own)
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [probe_path, env.get("PYTHONPATH")]))
    env.pop("PROFINE_LANDLOCK", None)
    return env


def writable_folders(env: dict[str, str], project: str, shared: list[str]) -> list[str]:
    named = [env[name] for name in _CACHE_VARIABLES if env.get(name)]
    folders = []
    for given in (_user_cache(env), *named, *shared):
        folder = os.path.realpath(os.path.join(project, os.path.expanduser(given)))
        # A cache variable that names the project would switch the guard off.
        if folder != project:
            with contextlib.suppress(OSError):
                os.makedirs(folder, exist_ok=True)
            folders.append(folder)
    existing = filter(os.path.isdir, [_TRITON_HOME, *_SYSTEM_FOLDERS])
    return [*folders, *map(os.path.realpath, existing)]


def _user_cache(env: dict[str, str]) -> str:
    return env.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")


def _default_compile_cache() -> str:
    """Torch's own default, which would otherwise move with the run's temporary folder."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = "unknown"
    return os.path.join(tempfile.gettempdir(), f"torchinductor_{user}")
