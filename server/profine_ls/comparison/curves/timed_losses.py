"""Judges the losses of timed runs, which go further than the check and keep dropout on."""

from collections.abc import Callable, Sequence

from profine_ls.comparison.curves import losses
from profine_ls.comparison.curves.losses import Losses, LossTolerance
from profine_ls.comparison.runs import Result
from profine_ls.comparison.tolerances import Precision
from profine_ls.probe.wire.jobs import TimingPlan
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.reasons import because


def judge(
    baselines: Sequence[ProbeResult],
    candidate: ProbeResult,
    tolerance: LossTolerance,
    precision: Precision,
    draws_may_differ: bool,
    run_baseline: Callable[[TimingPlan], ProbeResult],
) -> Result:
    """Compare the timed runs' losses, and run controls if they differ.

    Set `draws_may_differ` if generators in the same state need not give the same numbers.
    """
    baseline = baselines[0]
    if len(baseline.step_ms) != len(candidate.step_ms):
        before, after = len(baseline.step_ms), len(candidate.step_ms)
        return Result("different", because("step_count", before=before, after=after))
    if all(loss is None for loss in baseline.losses):
        return Result("same", because("no_loss"))
    steps = min(losses.COMPARED_STEPS, len(baseline.losses))
    if not losses.stepwise_difference(baseline.losses, candidate.losses, tolerance):
        return Result("same", because("losses_match", steps=steps))

    repeats = not any(
        losses.stepwise_difference(baseline.losses, other.losses, tolerance) for other in baselines
    )
    is_stepwise = repeats and not draws_may_differ and _draw_alike(baseline, candidate)
    difference = losses.stepwise_difference if is_stepwise else losses.mean_difference
    controls: list[Losses] = []
    problem = difference(baseline.losses, candidate.losses, tolerance)
    for number, perturbation in enumerate(precision.perturbations, 1):
        if problem and not tolerance.is_fixed:
            seed = None if is_stepwise else number
            plan = TimingPlan(
                may_fork=True,
                steps=steps,
                pause_after=[],
                settles=False,
                perturbation=perturbation,
                reseed=seed,
            )
            controls.append(run_baseline(plan).losses)
            problem = difference(baseline.losses, candidate.losses, tolerance, controls)
    if problem:
        return Result("different", problem)
    if is_stepwise:
        return Result(
            "same", because("losses_match_control", steps=steps, precision=precision.name)
        )
    return Result("same", because("mean_losses_match", steps=steps))


def _draw_alike(baseline: ProbeResult, candidate: ProbeResult) -> bool:
    """Return whether both runs have the same random state and the same loader workers."""
    sides = (baseline, candidate)
    return len({(run.loader_workers, run.workers_persist, run.random_state) for run in sides}) == 1
