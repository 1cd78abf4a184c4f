"""Did the changed code run at all?"""

from collections.abc import Iterable
from dataclasses import dataclass

from profine_ls.probe.wire.results import ProbeResult

Lines = frozenset[tuple[str, int]]


@dataclass(frozen=True)
class Change:
    """It is tested if any of its lines ran, on either side."""

    in_baseline: Lines = frozenset()
    in_candidate: Lines = frozenset()

    @property
    def place(self) -> str:
        return "{}:{}".format(*min(self.in_candidate or self.in_baseline))


def untested(
    changes: Iterable[Change], baseline: ProbeResult, candidate: ProbeResult
) -> list[Change]:
    before, after = set(baseline.lines_run), set(candidate.lines_run)
    return [
        change
        for change in changes
        if before.isdisjoint(change.in_baseline) and after.isdisjoint(change.in_candidate)
    ]
