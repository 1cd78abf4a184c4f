"""Decides whether a benchmark lets a change pass. Speed and training are judged apart."""

from dataclasses import dataclass

from profine_ls.comparison.speed.verdict import NOTICEABLE, is_decided, margin, timing_verdict
from profine_ls.records.changes import BenchmarkRecord, GateCondition, GateResult, Speedup


@dataclass(frozen=True)
class Gate:
    fail_on: frozenset[GateCondition] = frozenset()
    max_slowdown: float | None = None  # This is in percent of the baseline's step.

    @property
    def conditions(self) -> frozenset[GateCondition]:
        return self.fail_on if self.max_slowdown is None else self.fail_on | {"slower"}

    @property
    def timed(self) -> tuple[str, ...]:
        """Return the results of the check with which the speed is still measured in full.

        A slowdown must not slip through because the training is in doubt, or is allowed to change.
        """
        if "slower" not in self.conditions:
            return ("same",)
        return ("same", "unknown", *(() if "incorrect" in self.conditions else ("different",)))

    def is_enough(self, speedup: Speedup) -> bool:
        """Return whether timing may stop. It goes on while a wide interval holds the limit."""
        if self.max_slowdown is None and not is_decided(speedup):
            return False
        if speedup.estimate <= self._limit and speedup.high >= 1:  # It would fail without proof.
            return False
        return not speedup.low < self._limit < speedup.high or margin(speedup) <= NOTICEABLE / 2

    def judge(self, record: BenchmarkRecord) -> GateResult:
        """Decide whether the change passes.

        Doubt is no pass: unknown training fails `incorrect`, and a likely slowdown fails `slower`.
        """
        speedup, training = record.speedup, record.equivalence.status
        is_slower = is_open = False
        if speedup is not None and (training != "different" or "different" in self.timed):
            is_slower = speedup.estimate <= self._limit
            if self.max_slowdown is None:
                is_open = timing_verdict(speedup) == "inconclusive"
            else:
                is_open = not is_slower and speedup.low < self._limit
        fails_unknown = training == "unknown" and "incorrect" in self.conditions
        found: dict[GateCondition, bool] = {
            "incorrect": training == "different" or fails_unknown,
            "slower": is_slower,
            "inconclusive": training == "unknown" or (is_open and training == "same"),
        }
        failed_on = [name for name, holds in found.items() if holds and name in self.conditions]
        return GateResult(
            passed=not failed_on,
            fail_on=sorted(self.conditions),
            max_slowdown=self.max_slowdown,
            failed_on=failed_on,
            tolerated=[name for name, holds in found.items() if holds and name not in failed_on],
        )

    @property
    def _limit(self) -> float:
        """Return the speedup at or below which a change counts as slower."""
        return 1 - NOTICEABLE if self.max_slowdown is None else 100 / (100 + self.max_slowdown)
