"""Compares both sides' maths in float64, where rounding is too small to hide a mistake."""

import math
from collections.abc import Sequence

from profine_ls.comparison import deviations, evidence
from profine_ls.comparison.curves import losses
from profine_ls.comparison.deviations import Deviation
from profine_ls.comparison.runs import Result, Runs, evidence_in, unrepeatable
from profine_ls.comparison.tolerances import MATHS
from profine_ls.comparison.training import data, outcomes
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.reasons import Reason, because

_LARGE_GRADIENTS = 2.0**20
_LAST_BIT = 2**-52
# Rounding grows from step to step. Even a ReLU that flips does not multiply it by this much.
_MAX_GROWTH = 1e8
# A loss that is further off than this was not moved by a rounded constant.
_MAX_LOSS_ROUNDING = 1e-6
_MAX_PERTURBATION = 1e-5
# Once rounding has grown to this, a mistake could hide in it.
_MAX_TELLING_ERROR = 1e-3


def judge(runs: Runs) -> Result:
    baseline, candidate = runs.baseline, runs.candidate
    if structural := _structural_difference(baseline, candidate):
        return _different(runs, because("maths_differs", problem=structural))
    found = deviations.between(baseline, candidate, MATHS)
    if excess := deviations.first_excess(found):
        earlier = _error_before(excess, found, baseline, candidate)
        if not _is_sudden(excess, earlier):
            control = runs.control(_perturbation_for(earlier))
            excess = deviations.first_excess(found, deviations.between(baseline, control, MATHS))
    if excess:
        problem = data.difference_at(excess.step, runs) or because(
            "maths_differs", problem=excess.reason
        )
        return _different(runs, problem, runs.under(steps=excess.step) if excess.step else None)

    drifted = [d for d in found if d.kind == "gradient" and d.error > _MAX_TELLING_ERROR]
    if drifted and (slowed := runs.slowed()):
        return judge(slowed)
    if result := outcomes.difference(runs, deviations.allowed_in_outcomes(found, MATHS)):
        return result
    error = max(deviations.largest(found, "gradient", runs.plan.steps), _LAST_BIT)
    steps = len(baseline.losses)
    reason = because("same_maths", steps=steps, error=error)
    if drifted:
        reason = because("same_maths_until", steps=steps, step=drifted[0].step)
    return Result("same", runs.with_conditions(reason))


def clipping_difference(wide: Runs) -> Result | None:
    """Compare gradient clipping, with gradients so large that any clipping takes effect."""
    runs = wide.under(gradient_scale=_LARGE_GRADIENTS, steps=1)
    excess = deviations.first_excess(deviations.between(runs.baseline, runs.candidate, MATHS))
    if excess is None:
        return None
    return Result("different", because("under_large_gradients", difference=excess.reason))


def with_the_baselines_gelu(runs: Runs) -> Runs | None:
    """Undo a change between GELU and its tanh approximation, or return None without one."""
    before, after = (evidence_in(side).gelu_calls for side in (runs.baseline, runs.candidate))
    more_tanh, more_exact = (after.get(form, 0) - before.get(form, 0) for form in ("tanh", "none"))
    if more_tanh <= 0 and more_exact <= 0:
        return None
    return runs.under(gelu="none" if more_tanh > more_exact else "tanh")


def _different(runs: Runs, problem: Reason, shown_by: Runs | None = None) -> Result:
    if own := _sudden_difference(runs.baseline, runs.repeat):
        return unrepeatable(own)
    return Result("different", problem, shown_by)


def _structural_difference(first: ProbeResult, second: ProbeResult) -> Reason | None:
    return evidence.structural_difference(evidence_in(first), evidence_in(second))


def _sudden_difference(first: ProbeResult, second: ProbeResult) -> Reason | None:
    """Return a difference that appears at once, unlike the gradual drift of a GPU's sums."""
    if problem := _structural_difference(first, second):
        return problem
    found = deviations.between(first, second, MATHS)
    excess = deviations.first_excess([d for d in found if d.kind in ("initial", "gradient")])
    if excess and _is_sudden(excess, _error_before(excess, found, first, second)):
        return excess.reason
    return None


def _error_before(
    excess: Deviation, found: Sequence[Deviation], first: ProbeResult, second: ProbeResult
) -> float:
    """Return how far apart the runs were just before they passed the tolerance."""
    gradients = deviations.largest(found[: found.index(excess)], "gradient", excess.step)
    gaps = losses.relative_gaps(first.losses[: excess.step], second.losses)
    return max(_LAST_BIT, gradients, *(gap for gap in gaps if gap <= _MAX_LOSS_ROUNDING))


def _is_sudden(excess: Deviation, earlier: float) -> bool:
    # An optimizer that normalizes gradients can make a full update of the smallest noise.
    return excess.kind in ("initial", "gradient") and excess.error > _MAX_GROWTH * earlier


def _perturbation_for(error: float) -> float:
    """Round well up from the error to one of a few sizes, so that candidates share controls."""
    return min(100.0 ** math.ceil(math.log(10 * error, 100)), _MAX_PERTURBATION)
