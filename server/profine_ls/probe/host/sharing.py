"""Chooses the folders that a run may really write to. None of them may hold the project."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from ..files.overlay import is_within
from .environment import TRITON_HOME, compile_cache_name, user_cache

_SYSTEM_FOLDERS = ["/dev", "/proc", "/sys"]
# Each names a folder that only its library writes to.
_CACHE_VARIABLES = [
    "CUDA_CACHE_PATH",
    "HF_HUB_CACHE",
    "HF_XET_CACHE",
    "TORCH_EXTENSIONS_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRANSFORMERS_CACHE",
    "TRITON_CACHE_DIR",
]
# Other libraries keep downloads and prepared data here. They are treated like shared folders.
_IN_THE_USERS_CACHE = ("clip", "kagglehub", "matplotlib", "modelscope", "whisper")
_LINK_DEPTH, _MAX_ENTRIES = 2, 200
_HEADERS = "precompiled_headers"


def writable_folders(env: dict[str, str], project: str, allowed: list[str]) -> list[str]:
    """Return the folders that a run really writes to from its start to its end."""
    cache, hub, torch = user_cache(env), _hub_home(env), _torch_home(env)
    caches = [env[name] for name in _CACHE_VARIABLES if env.get(name)]
    caches += [os.path.join(hub, part) for part in ("hub", "modules", "xet")]
    caches += [os.path.join(torch, "hub"), os.path.join(torch, "kernels")]
    caches += [os.path.join(cache, "profine"), os.path.join(cache, "torch_extensions")]
    folders = [*_caches(caches, project), TRITON_HOME, *_SYSTEM_FOLDERS]
    return _existing([*folders, *_users_folders(allowed, project)])


def shared_folders(env: dict[str, str], project: str, given: list[str]) -> tuple[list[str], ...]:
    """Return the folders that are really written until training begins: existing, and new ones."""
    datasets = env.get("HF_DATASETS_CACHE") or os.path.join(_hub_home(env), "datasets")
    given = [*given, *(os.path.join(user_cache(env), name) for name in _IN_THE_USERS_CACHE)]
    new = [folder for name in given if not os.path.lexists(folder := located(name, project))]
    return _existing([*_caches([datasets], project), *_users_folders(given, project)]), new


def link_compiler_headers(env: dict[str, str], project: str, temporary: Path) -> list[str]:
    """Link torch's precompiled C++ headers into the temporary folder, which is new in each run.

    Return the folders that must be writable for that.
    """
    headers = os.path.join(located(env["TORCHINDUCTOR_CACHE_DIR"], project), _HEADERS)
    with contextlib.suppress(OSError):
        if not is_within(project, os.path.dirname(headers)):
            os.makedirs(headers, exist_ok=True)
            (temporary / compile_cache_name()).mkdir()
            (temporary / compile_cache_name() / _HEADERS).symlink_to(headers)
            return [headers]
    return []


def located(given: str, project: str) -> str:
    return os.path.realpath(os.path.join(project, os.path.expanduser(given)))


def _hub_home(env: dict[str, str]) -> str:
    return env.get("HF_HOME") or os.path.join(user_cache(env), "huggingface")


def _torch_home(env: dict[str, str]) -> str:
    return env.get("TORCH_HOME") or os.path.join(user_cache(env), "torch")


def _existing(folders: list[str]) -> list[str]:
    return [os.path.realpath(folder) for folder in folders if os.path.isdir(folder)]


def _users_folders(given: list[str], project: str) -> Iterator[str]:
    for name in given:
        yield from _beside_the_project(located(name, project), project)


def _caches(given: list[str], project: str) -> Iterator[str]:
    for folder in (located(name, project) for name in given):
        if is_within(project, folder):
            continue
        with contextlib.suppress(OSError):
            os.makedirs(folder, exist_ok=True)
        for real in map(os.path.realpath, [folder, *_links_in(folder, _LINK_DEPTH)]):
            is_named = real == folder  # The user may keep a cache inside the project.
            is_apart = not is_within(project, real) and (is_named or not is_within(real, project))
            # On a read-only Volume, the overlay must take a cache's locks and downloads.
            if is_apart and os.access(real, os.W_OK):
                yield real


def _links_in(folder: str, depth: int) -> Iterator[str]:
    """Yield the links in a cache, since part of one is often moved to a larger disk and linked."""
    with contextlib.suppress(OSError), os.scandir(folder) as scan:
        for entry in itertools.islice(scan, _MAX_ENTRIES):
            if entry.is_symlink():
                yield entry.path
            elif depth > 1 and entry.is_dir():
                yield from _links_in(entry.path, depth - 1)


def _beside_the_project(folder: str, project: str) -> Iterator[str]:
    if not is_within(project, folder):
        yield folder
    elif folder != project:
        with contextlib.suppress(OSError), os.scandir(folder) as scan:
            for entry in scan:
                if entry.is_dir(follow_symlinks=False):
                    yield from _beside_the_project(entry.path, project)
