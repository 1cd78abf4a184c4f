"""Holds a fix that no run has tried to the torch that will run it."""

from collections.abc import Iterable
from typing import NamedTuple

from profine_ls.records.reasons import Reason, because
from profine_ls.settings.tables import Optimization

Release = tuple[int, ...]

# By Python's release, the first torch whose compiler does not refuse it.
_FIRST_TO_COMPILE = {(3, 11): (2, 1), (3, 12): (2, 4), (3, 13): (2, 6), (3, 14): (2, 10)}


class Installed(NamedTuple):
    python: Release
    torch: Release


def why_it_may_crash(entry: Optimization, found: Iterable[Installed | None]) -> Reason | None:
    """`found` has an item for each interpreter, which is None if its torch is unknown."""
    if (minimum := entry.min_torch_on_any_device) is None:
        return None
    for installed in found:
        if installed is None:
            return because("torch_is_unknown", version=_dotted(minimum))
        needed = minimum
        if entry.needs_tool == "compiler":
            firsts = (t for python, t in _FIRST_TO_COMPILE.items() if python <= installed.python)
            needed = max([needed, *firsts])
        if installed.torch < needed:
            return because("torch_is_old", version=_dotted(needed), found=_dotted(installed.torch))
    return None


def _dotted(release: Release) -> str:
    return ".".join(map(str, release))
