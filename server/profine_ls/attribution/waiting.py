"""Finds the line that a waiting line waits for."""

from collections import defaultdict

from profine_ls.records.base import Location
from profine_ls.records.profile import ProfileRecord


def awaited_line(profile: ProfileRecord, waiting: Location) -> Location | None:
    """Return the line whose kernels, or whose work in loader workers, filled the wait most."""
    if (step := profile.chronology) is None:
        return None
    place = Location(file=waiting.file, line=waiting.line)
    own = [stretch for stretch in step.host if stretch.line == place]
    overlaps: dict[Location, float] = defaultdict(float)
    for wait in (stretch for stretch in own if stretch.phase == "waiting"):
        for work in step.device or ():
            end = min(wait.start_ms + wait.ms, work.start_ms + work.ms)
            if (ms := end - max(wait.start_ms, work.start_ms)) > 0 and work.line:
                overlaps[work.line] += ms
    if overlaps:
        longest = max(overlaps, key=overlaps.__getitem__)
        return None if longest == place else longest
    in_workers = [Location(file=c.file, line=c.line) for c in profile.lines if c.worker_ms]
    loads = sum(stretch.ms for stretch in own if stretch.phase == "data")
    takes_batches = loads > sum(s.ms for s in step.host if s.phase == "data") / 2
    return in_workers[0] if in_workers and takes_batches and place not in in_workers else None
