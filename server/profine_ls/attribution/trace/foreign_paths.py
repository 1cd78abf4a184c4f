"""Matches the file names in someone else's trace to the project's files."""

import sys
from collections.abc import Callable
from pathlib import PurePosixPath

from profine_ls.attribution.trace.chrome import Trace

_LIBRARY_FOLDERS = {"site-packages", "dist-packages", "torch", "numpy", "triton"}


def own_files(trace: Trace, exists: Callable[[str], bool]) -> dict[str, str]:
    """Map each of the user's files in the trace to its path in the project."""
    threads = trace.threads.values()
    marked = {place.file for thread in threads for _, _, place in thread.lines}
    if marked:
        return {name: _longest_existing_tail(name, exists) or name for name in marked}
    called = {place.file for thread in threads for _, _, place in thread.functions}
    candidates = {name for name in called if not _is_library(name, exists)}
    found = {name: tail for name in candidates if (tail := _longest_existing_tail(name, exists))}
    return found or {name: name for name in candidates}


def _parts(name: str) -> tuple[str, ...]:
    return tuple(part for part in PurePosixPath(name.replace("\\", "/")).parts if part != "/")


def _longest_existing_tail(name: str, exists: Callable[[str], bool]) -> str | None:
    parts = _parts(name)
    tails = ("/".join(parts[start:]) for start in range(len(parts)) if ".." not in parts[start:])
    return next(filter(exists, tails), None)


def _is_library(name: str, exists: Callable[[str], bool]) -> bool:
    parts = _parts(name)
    if _LIBRARY_FOLDERS.intersection(parts) or name.startswith("<") or "/lib/python3" in name:
        return True
    # The profiler writes paths relative to sys.path, so the standard library's look local.
    is_standard = parts[0].removesuffix(".py") in sys.stdlib_module_names
    return is_standard and not exists("/".join(parts))
