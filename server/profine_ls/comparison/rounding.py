"""Judges an edit's rounding. As written, it must stay as near the baseline as a control does.

This finds what float64 hides: a running sum in 16 bits, an overflow, a compiler's fault.
"""

from collections.abc import Iterable

from profine_ls.comparison import deviations
from profine_ls.comparison.curves import losses
from profine_ls.comparison.curves.losses import LossTolerance
from profine_ls.comparison.deviations import Deviation
from profine_ls.comparison.runs import Result, Runs, evidence_in
from profine_ls.comparison.tolerances import FLOAT32, REDUCED_PRECISIONS, Precision
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.reasons import Reason, because

# Gradients that are this far apart say nothing about the step that computed them.
_UNRELATED = 0.3


def precision_in_use(results: Iterable[ProbeResult]) -> Precision:
    """Return the coarsest precision that any of the runs asked for."""
    names = {name for result in results for name in evidence_in(result).precisions}
    return next((p for p in REDUCED_PRECISIONS if p.name in names), FLOAT32)


def judge(
    runs: Runs, precision: Precision, loss_tolerance: LossTolerance, every_step_counts: bool
) -> Result:
    """Judge the rounding. The reason gives the error, and the caller says what was compared.

    If `every_step_counts`, runs that rounding has driven apart are made again, slowed.
    """
    baseline, candidate = runs.baseline, runs.candidate
    found = deviations.between(baseline, candidate, precision.tolerance)
    controls: list[ProbeResult] = []
    explained: list[Deviation] = []

    def unexplained() -> Deviation | Reason | None:
        return deviations.first_excess(found, explained) or losses.stepwise_difference(
            baseline.losses, candidate.losses, loss_tolerance, [run.losses for run in controls]
        )

    for perturbation in precision.perturbations:
        if unexplained():
            controls.append(runs.control(perturbation))
            explained += deviations.between(baseline, controls[-1], precision.tolerance)
    problem = unexplained()
    if isinstance(problem, Deviation):
        control = deviations.largest(explained, problem.kind, problem.step)
        excess = because(
            "beyond_control", control=control, deviation=problem.reason, precision=precision.name
        )
        return Result("different", excess)
    if problem:
        return Result("different", problem)
    first, worst = (deviations.largest(found, "gradient", step) for step in (1, runs.plan.steps))
    if every_step_counts and first < _UNRELATED < worst and (slowed := runs.slowed()):
        return judge(slowed, precision, loss_tolerance, every_step_counts)
    control = deviations.largest(explained, "gradient", runs.plan.steps)
    code = "within_control" if controls else "within_tolerance"
    errors = because(code, first=first, worst=worst, control=control, precision=precision.name)
    return Result("same", runs.with_conditions(errors))
