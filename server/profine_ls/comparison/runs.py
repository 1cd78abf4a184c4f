"""The runs that a check can ask for. Each costs a start of the script, so it asks for few."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from profine_ls.records.probe import Evidence, EvidencePlan, ProbeResult

Role = Literal["baseline", "repeat", "candidate"]


class CannotRun(Exception):
    """The script works as written, but not under the conditions that the check set."""


class Finding(NamedTuple):
    status: Literal["same", "different", "unknown"]
    reason: str


@dataclass(frozen=True)
class Runs:
    """Both sides under one plan. `start` runs a side, or remembers its result."""

    start: Callable[[Role, EvidencePlan], ProbeResult]
    plan: EvidencePlan

    @property
    def baseline(self) -> ProbeResult:
        return self.start("baseline", self.plan)

    @property
    def repeat(self) -> ProbeResult:
        """The baseline once more."""
        return self.start("repeat", self.plan)

    @property
    def candidate(self) -> ProbeResult:
        return self.start("candidate", self.plan)

    def control(self, perturbation: float) -> ProbeResult:
        """The baseline with its weights moved by this part of their size."""
        return self.under(perturbation=perturbation).baseline

    def under(self, **conditions: object) -> "Runs":
        return replace(self, plan=self.plan.model_copy(update=conditions))


def evidence_in(result: ProbeResult) -> Evidence:
    assert result.evidence is not None
    return result.evidence


def unrepeatable(problem: object) -> Finding:
    return Finding("unknown", f"the baseline does not repeat itself when seeded: {problem}")
