"""Judges a long run of the candidate against the spread between the baseline's seeds."""

import math
import statistics
from collections.abc import Sequence

from profine_ls.comparison.curves.losses import Losses, LossTolerance
from profine_ls.comparison.runs import Result
from profine_ls.records.changes import Validation
from profine_ls.records.reasons import because

SEEDS = 3
_MAX_POINTS, _MIN_WINDOWS = 100, 4
_DEVIATIONS = 4


def validation_of(baselines: Sequence[Losses], candidate: Losses) -> Validation:
    steps = min(map(len, [*baselines, candidate]))
    window = math.ceil(steps / _MAX_POINTS)
    starts = range(0, steps, window)

    def curve(losses: Losses) -> list[float | None]:
        return [_mean(losses[start : min(start + window, steps)]) for start in starts]

    def final(losses: Losses) -> float | None:
        return _mean(losses[steps - math.ceil(steps / _MIN_WINDOWS) : steps])

    return Validation(
        steps=steps,
        at_steps=[min(start + window, steps) for start in starts],
        baselines=[curve(losses) for losses in baselines],
        candidate=curve(candidate),
        baseline_losses=[final(losses) for losses in baselines],
        candidate_loss=final(candidate),
    )


def judge(validation: Validation, tolerance: LossTolerance) -> Result:
    finals = [loss for loss in validation.baseline_losses if loss is not None]
    if len(finals) < len(validation.baseline_losses):
        return Result("unknown", because("validation_without_loss", steps=validation.steps))
    data = {"steps": validation.steps, "low": min(finals), "high": max(finals)}
    if (loss := validation.candidate_loss) is None:
        return Result("different", because("validation_not_finite", **data))
    # Three seeds can lie close together by luck, so the usual tolerance is added.
    allowed = _DEVIATIONS * statistics.stdev(finals) + tolerance.of(finals[0])
    if abs(loss - statistics.fmean(finals)) > allowed:
        return Result("different", because("validation_differs", loss=loss, **data))
    return Result("same", because("validation_matches", loss=loss, **data))


def _mean(losses: Losses) -> float | None:
    """Return the mean loss, or None if any loss is missing or not finite."""
    known = [loss for loss in losses if loss is not None]
    return statistics.fmean(known) if len(known) == len(losses) else None
