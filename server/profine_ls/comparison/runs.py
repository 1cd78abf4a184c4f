"""Describes the runs that a check can ask for. Each costs a start of the script."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from profine_ls.probe.wire.evidence import Evidence
from profine_ls.probe.wire.jobs import EvidencePlan
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.reasons import Reason, because

Role = Literal["baseline", "repeat", "candidate"]

_SLOW_RATE = 2**-12


@dataclass
class CannotRun(Exception):
    """The script works as written, but not under the conditions that the check set."""

    reason: Reason
    is_too_large: bool = False  # It took too much memory or time, so fewer samples might do.


class Result(NamedTuple):
    status: Literal["same", "different", "unknown"]
    reason: Reason
    # In these runs, the last step is the first that shows the difference.
    shown_by: "Runs | None" = None


@dataclass(frozen=True)
class Runs:
    """Gives both sides' runs under one plan. `start` runs a side, or recalls its result.

    The plan's `gelu` applies to the candidate alone.
    """

    start: Callable[[Role, EvidencePlan], ProbeResult]
    plan: EvidencePlan

    @property
    def baseline(self) -> ProbeResult:
        return self.start("baseline", self.under(gelu=None).plan)

    @property
    def repeat(self) -> ProbeResult:
        """Return a second run of the baseline."""
        return self.start("repeat", self.under(gelu=None).plan)

    @property
    def candidate(self) -> ProbeResult:
        return self.start("candidate", self.plan)

    def with_conditions(self, reason: Reason) -> Reason:
        """Add to the reason that these runs had fewer samples or a lower learning rate."""
        if evidence_in(self.baseline).cut_from:
            reason = because("on_few_samples", result=reason)
        return reason if self.plan.rate_scale == 1 else because("at_low_rate", result=reason)

    def control(self, perturbation: float) -> ProbeResult:
        """Run the baseline with its weights perturbed by this fraction of their size."""
        return self.under(perturbation=perturbation).baseline

    @property
    def evidence(self) -> tuple[Evidence, Evidence]:
        return evidence_in(self.baseline), evidence_in(self.candidate)

    def slowed(self) -> "Runs | None":
        """Return these runs with learning rates so low that rounding errors cannot grow.

        Return None if they are that low already, or if a side updates its weights by hand.
        """
        steps = (
            step for side in (self.baseline, self.candidate) for step in evidence_in(side).steps
        )
        has_optimizers = all(update.settings for step in steps for update in step)
        is_possible = has_optimizers and self.plan.rate_scale == 1
        return self.under(rate_scale=_SLOW_RATE) if is_possible else None

    def under(self, **conditions: Any) -> "Runs":
        return replace(self, plan=replace(self.plan, **conditions))


def evidence_in(result: ProbeResult) -> Evidence:
    assert result.evidence is not None
    return result.evidence


def unrepeatable(problem: Reason) -> Result:
    return Result("unknown", because("unrepeatable", problem=problem))
