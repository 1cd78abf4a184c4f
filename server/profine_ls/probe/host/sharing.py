"""The folders that a run may really write to. None of them may hold the project."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from ..files.overlay import Overlay, is_within
from .environment import TRITON_HOME, compile_cache_name, user_cache

_SYSTEM_FOLDERS = ["/dev", "/proc", "/sys"]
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
# What libraries keep in a cache. Of one that holds the project, only these are shared.
_CACHE_PARTS = ("datasets", "hub", "huggingface", "modules", "profine", "torch", "xet")
_CREATED_PARTS = {"HF_HOME": ("hub",), "TORCH_HOME": ("hub",)}
_LINK_DEPTH, _MAX_ENTRIES = 2, 200
_HEADERS = "precompiled_headers"


def writable_folders(env: dict[str, str], project: str, shared: list[str]) -> list[str]:
    folders = [*_caches(env, project), TRITON_HOME, *_SYSTEM_FOLDERS]
    for given in shared:
        folders += _beside_the_project(_located(given, project), project)
    return [os.path.realpath(folder) for folder in folders if os.path.isdir(folder)]


def publish_new_folders(overlay: Overlay, project: str, shared: list[str]) -> None:
    """A shared folder that did not exist was made in the overlay, as the script expected."""
    for folder in (_located(given, project) for given in shared):
        location = overlay.inside(folder)
        if os.path.isdir(location) and not os.path.lexists(folder):
            overlay.detach(location)
            draft = f"{folder}.{os.getpid()}.part"  # so that nobody sees half of it
            os.makedirs(os.path.dirname(folder), exist_ok=True)
            shutil.move(location, draft)
            os.rename(draft, folder)


def link_compiler_headers(env: dict[str, str], project: str, temporary: Path) -> list[str]:
    """Torch keeps its precompiled C++ headers in the temporary folder, which is new in each run.

    Returns the folders that must be writable for that.
    """
    headers = os.path.join(_located(env["TORCHINDUCTOR_CACHE_DIR"], project), _HEADERS)
    with contextlib.suppress(OSError):
        if not is_within(project, os.path.dirname(headers)):
            os.makedirs(headers, exist_ok=True)
            (temporary / compile_cache_name()).mkdir()
            (temporary / compile_cache_name() / _HEADERS).symlink_to(headers)
            return [headers]
    return []


def _located(given: str, project: str) -> str:
    return os.path.realpath(os.path.join(project, os.path.expanduser(given)))


def _caches(env: dict[str, str], project: str) -> Iterator[str]:
    named = {name: env[name] for name in _CACHE_VARIABLES if env.get(name)}
    for variable, given in {"": user_cache(env), **named}.items():
        folder = _located(given, project)
        holds_project = is_within(project, folder)
        parts = [os.path.join(folder, name) for name in _CACHE_PARTS] if holds_project else [folder]
        created = [os.path.join(folder, name) for name in _CREATED_PARTS.get(variable, ())]
        for new in created if holds_project else parts:
            with contextlib.suppress(OSError):
                os.makedirs(new, exist_ok=True)
        links = [link for part in parts for link in _links_in(part, _LINK_DEPTH)]
        for real in map(os.path.realpath, [*parts, *links]):
            is_named_part = real == folder  # the user may keep a cache inside the project
            is_apart = not is_within(project, real) and (
                is_named_part or not is_within(real, project)
            )
            # On a read-only Volume, the overlay must take a cache's locks and downloads.
            if is_apart and os.access(real, os.W_OK):
                yield real


def _links_in(folder: str, depth: int) -> Iterator[str]:
    """Part of a cache is often moved to a larger disk, and linked."""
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
