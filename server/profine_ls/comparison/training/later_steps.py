"""Follows both sides as far as a few seconds allow, to reach code that runs only now and then.

This needs sides that agree to their last bits, since rounding grows until it hides everything.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from profine_ls.comparison import deviations
from profine_ls.comparison.curves.losses import Losses
from profine_ls.comparison.runs import Result, Role, Runs, evidence_in
from profine_ls.comparison.tolerances import MATHS
from profine_ls.comparison.training import evaluation, outcomes
from profine_ls.probe.wire.evidence import Evidence
from profine_ls.probe.wire.jobs import SHORT_EPOCH_STEPS, EvidencePlan
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.reasons import Reason, because

_MAX_STEPS, _SECONDS = 1_100, 4.0
_LAST_BITS, _ROUNDING = 1e-15, 1e-12
_FIRST_GRADIENTS = 1e-9  # Data that NumPy has rounded to float32 differs by far more.
# Rounding does not grow this much in one step.
_SUDDEN = 1e3


def longer_runs(wide: Runs) -> Iterator[Runs]:
    """Yield runs through many short epochs, and then runs that go far into a whole one."""
    if wide.plan.epoch_steps is not None:
        short = _as_far_as_the_baseline(wide.under(epoch_steps=SHORT_EPOCH_STEPS))
        yield short
        if not any(epoch.was_cut for epoch in evidence_in(short.baseline).epochs):
            return
    yield _as_far_as_the_baseline(wide.under(epoch_steps=None))


def begin_alike(wide: Runs) -> bool:
    """Return whether the first gradients agree to their last bits, which a first loss may hide."""
    found = deviations.between(wide.baseline, wide.candidate, MATHS)
    return deviations.largest(found, "gradient", 1) <= _FIRST_GRADIENTS


def judge(runs: Runs) -> Result | None:
    """Compare the later steps, or return None if these runs cannot tell."""
    baseline, candidate = runs.baseline, runs.candidate
    if all(loss is None for loss in baseline.losses):
        return None
    gaps = _gaps(baseline.losses, candidate.losses)
    parted = next((step for step, gap in enumerate(gaps) if gap > _ROUNDING), None)
    if parted is not None and (parted == 0 or gaps[parted] < _SUDDEN * max(gaps[:parted])):
        return None
    found = _difference(runs, parted if max(gaps) > MATHS.updates else None)
    if found is None:
        return Result("same", because("same_later", steps=len(gaps))) if parted is None else None
    again = runs.repeat.losses
    repeats = len(again) == len(baseline.losses) and max(_gaps(baseline.losses, again)) <= _ROUNDING
    return found._replace(shown_by=None) if repeats else None


def _difference(runs: Runs, parted: int | None) -> Result | None:
    first, second = runs.evidence
    before, after = len(runs.baseline.losses), len(runs.candidate.losses)
    if parted is not None:
        return Result("different", because("losses_part", step=parted + 1))
    if before != after and not (first.was_interrupted or second.was_interrupted):
        return Result("different", because("step_count", before=before, after=after))
    if problem := outcomes.structural_difference(first, second):
        return Result("different", problem)
    if left_out := _left_out(first, second, has_ended=not runs.candidate.finished):
        return Result("different", left_out)
    return outcomes.difference(runs, MATHS.updates)


def _left_out(first: Evidence, second: Evidence, has_ended: bool) -> Reason | None:
    """Return a checkpoint or an evaluation that the candidate leaves out.

    What the baseline did only once, the candidate may still do later, unless it has ended.
    """
    enough = 1 if has_ended else 2
    saved = Counter(save.name for save in first.saves if save.step)
    for name in saved.keys() - {save.name for save in second.saves}:
        if saved[name] >= enough and len(second.saves) < len(first.saves):
            return because("never_saves", file=name)
    evaluations = len(evaluation.evaluated_steps(first))
    if evaluations >= enough and second.calls and not evaluation.calls_outside_training(second):
        return because("never_evaluates", count=evaluations)
    called = {calls.step for calls in second.calls if calls.evaluated_rows}
    reached = min(max((c.step for c in side.calls), default=0) for side in (first, second))
    if skipped := {step for step in evaluation.evaluated_steps(first) - called if step < reached}:
        return because("skips_evaluation", step=min(skipped))
    return None


def _as_far_as_the_baseline(runs: Runs) -> Runs:
    open_ended = runs.under(steps=_MAX_STEPS, seconds=_SECONDS, records_updates=False)
    baseline = open_ended.baseline
    # If it stopped between two steps, the others get the chance to do so too.
    goes_on = not baseline.finished or evidence_in(baseline).was_interrupted
    steps = len(baseline.losses) + (1 if goes_on else 0)
    fixed = open_ended.under(steps=steps, seconds=None)

    def start(role: Role, plan: EvidencePlan) -> ProbeResult:
        is_known = role == "baseline" and plan == replace(fixed.plan, gelu=None)
        return baseline if is_known else runs.start(role, plan)

    return replace(fixed, start=start)


def _gaps(first: Losses, second: Losses) -> list[float]:
    """Return each gap relative to the largest loss so far, as a loss may pass through zero."""
    gaps, scale = [], 0.0
    for before, after in zip(first, second, strict=False):
        scale = max(scale, abs(before or 0.0))
        gap = abs((before or 0.0) - (after or 0.0)) / (scale or 1.0)
        gaps.append(max(gap, _LAST_BITS))
    return gaps
