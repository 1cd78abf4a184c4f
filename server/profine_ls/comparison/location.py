"""Finds where a difference begins: the first module whose output differs, and the line to blame."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from profine_ls.comparison import sketches
from profine_ls.comparison.runs import CannotRun, Runs
from profine_ls.comparison.tolerances import MATHS
from profine_ls.probe.wire.evidence import Evidence, Observation
from profine_ls.records.base import Location
from profine_ls.source.text import FileLine, Lines

_ALLOWED = MATHS.first_gradients / 10


class DifferenceOrigin(NamedTuple):
    location: Location | None
    module: str | None = None


def origin_of_difference(shown_by: Runs | None, edited: Sequence[Lines]) -> DifferenceOrigin:
    """Locate a difference. `edited` holds the candidate's lines at each edited place."""
    only = _location(min(edited[0])) if len(edited) == 1 else None
    if shown_by is not None:
        with suppress(CannotRun):
            return _observed(*shown_by.under(observes_last_step=True).evidence, edited, only)
    return DifferenceOrigin(only)


def _observed(
    first: Evidence, second: Evidence, edited: Sequence[Lines], only: Location | None
) -> DifferenceOrigin:
    changed = {line for lines in edited for line in lines}
    before = dict(_numbered(first.observations))
    suspects: list[FileLine] = []  # These edited lines ran since the sides last agreed.
    for key, seen in _numbered(second.observations):
        suspects += filter(changed.__contains__, seen.lines_before)
        if key not in before or before[key].sketch.size != seen.sketch.size:
            continue
        if sketches.error(before[key].sketch, seen.sketch) <= _ALLOWED:
            suspects = []
            continue
        place = _location(suspects[-1]) if suspects else only or _location(seen.place)
        return DifferenceOrigin(place, None if seen.is_input else seen.module)
    suspects += filter(changed.__contains__, second.last_lines)
    return DifferenceOrigin(_location(suspects[0]) if suspects else only)


def _numbered(
    observations: list[Observation],
) -> Iterator[tuple[tuple[str, bool, int], Observation]]:
    counts = Counter[tuple[str, bool]]()
    for seen in observations:
        counts[seen.module, seen.is_input] += 1
        yield (seen.module, seen.is_input, counts[seen.module, seen.is_input]), seen


def _location(place: FileLine | None) -> Location | None:
    return Location(file=place[0], line=place[1]) if place else None
