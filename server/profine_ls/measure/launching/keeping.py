"""Tracks the runs that wait, frozen, for a further plan, and ends those that are in the way."""

from collections.abc import Callable
from dataclasses import dataclass

from profine_ls.probe.wire.jobs import EvidencePlan, Plan
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.probe.wire.shadows import ShadowPlan
from profine_ls.source.versions import Version

# A search needs the original, its best stack and the one under trial.
_MAX_KEPT = 3
_SHADOW = " shadow"
_MEMORY_GROWTH = 4  # Memory grows this much from 16 bits to 64.


def memory_growth(plan: Plan) -> int:
    """Return how many plain runs take as much memory as one run of this plan may."""
    is_wide = isinstance(plan, EvidencePlan) and plan.arithmetic != "as_written"
    return _MEMORY_GROWTH if is_wide else 1


def key_of(version: Version, plan: Plan) -> str:
    """Return the key of a version's kept run. The one that makes shadow calls is another."""
    return version.key + (_SHADOW if isinstance(plan, ShadowPlan) else "")


@dataclass
class KeptRun:
    job: str
    address: str
    plan: Plan  # It began with this plan, which decides what its later steps train on.
    first_steps: ProbeResult
    steps: int  # It has taken this many so far.


class KeptRuns:
    def __init__(self) -> None:
        self.runs: dict[str, KeptRun] = {}  # The key is the version's. The baseline comes first.
        self.capacity = 1  # The machine has room for this many runs.
        self._closers: dict[str, Callable[[], None]] = {}  # Each ends all that one job keeps.
        self._to_release: list[str] = []

    @property
    def to_be_timed(self) -> list[str]:
        return [key for key in self.runs if not key.endswith(_SHADOW)]

    def hold(self, job: str, close: Callable[[], None]) -> None:
        self._closers[job] = close

    def release(self, key: str) -> None:
        """End a run now or, if its job keeps another too, just before the next job."""
        if (run := self.runs.pop(key, None)) is None:
            return
        if any(other.job == run.job for other in self.runs.values()):
            self._to_release.append(run.address)
        else:
            self._closers.pop(run.job)()

    def release_all(self) -> bool:
        """End every run, and return whether there was any."""
        closers, self._closers = self._closers, {}
        self.runs.clear()
        self._to_release.clear()
        for close in closers.values():
            close()
        return bool(closers)

    def make_room(self, runs: int) -> list[str]:
        """Make room for new runs, and return the addresses that their job must release first."""
        while runs and self.runs and not self._has_room_for(runs):
            first, *others = self.to_be_timed or self.runs
            if len(self.to_be_timed) <= _MAX_KEPT:  # Shadow calls are the first to give way.
                others[:0] = self.runs.keys() - self.to_be_timed
            self.release(others[0] if others else first)
        addresses, self._to_release = self._to_release, []
        return addresses

    def _has_room_for(self, runs: int) -> bool:
        return len(self.to_be_timed) <= _MAX_KEPT and len(self.runs) + runs <= self.capacity
