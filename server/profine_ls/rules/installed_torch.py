"""Checks that the installed torch is new enough for a fix that no run has tried."""

from collections.abc import Iterable

from profine_ls.records.reasons import Reason, because
from profine_ls.settings.tables import Optimization

Release = tuple[int, ...]


def why_it_may_crash(entry: Optimization, found: Iterable[Release | None]) -> Reason | None:
    """Return why a torch may be too old. `found` has each interpreter's release, or None."""
    if (minimum := entry.min_torch) is None:
        return None
    for installed in found:
        if installed is None:
            return because("torch_is_unknown", version=_dotted(minimum))
        if installed < minimum:
            return because("torch_is_old", version=_dotted(minimum), found=_dotted(installed))
    return None


def _dotted(release: Release) -> str:
    return ".".join(map(str, release))
