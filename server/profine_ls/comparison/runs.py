"""The runs that a check can ask for. Each costs a start of the script, so it asks for few."""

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
    # Runs whose last step is the first that shows the difference.
    shown_by: "Runs | None" = None


@dataclass(frozen=True)
class Runs:
    """Both sides under one plan. `start` runs a side, or remembers its result.

    The plan's `gelu` applies to the candidate alone.
    """

    start: Callable[[Role, EvidencePlan], ProbeResult]
    plan: EvidencePlan

    @property
    def baseline(self) -> ProbeResult:
        return self.start("baseline", self.under(gelu=None).plan)

    @property
    def repeat(self) -> ProbeResult:
        """The baseline once more."""
        return self.start("repeat", self.under(gelu=None).plan)

    @property
    def candidate(self) -> ProbeResult:
        return self.start("candidate", self.plan)

    def with_conditions(self, reason: Reason) -> Reason:
        """Adds how these runs were weakened."""
        if evidence_in(self.baseline).cut_from:
            reason = because("on_few_samples", result=reason)
        return reason if self.plan.rate_scale == 1 else because("at_low_rate", result=reason)

    def control(self, perturbation: float) -> ProbeResult:
        """The baseline with its weights moved by this part of their size."""
        return self.under(perturbation=perturbation).baseline

    @property
    def evidence(self) -> tuple[Evidence, Evidence]:
        return evidence_in(self.baseline), evidence_in(self.candidate)

    def slowed(self) -> "Runs | None":
        """With learning rates so low that rounding cannot grow from step to step.

        None if they are already, or if a side updates by hand and so cannot be slowed.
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
