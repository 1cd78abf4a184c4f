"""Chooses how both sides run in wider arithmetic, which takes more memory and more time."""

from typing import Literal

from profine_ls.comparison import evidence
from profine_ls.comparison.runs import CannotRun, Runs, evidence_in
from profine_ls.comparison.training import data
from profine_ls.probe.wire.jobs import Cut
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.reasons import because

Width = Literal["float32", "float64"]

# The host's memory cannot be let run out, and float64 takes at least twice as much of it.
_MAX_HOST_MEMORY_SHARE = 0.45
# A run is stopped at this multiple of the baseline's peak, unless that is little anyway.
_MEMORY_FACTOR, _SMALL_MEMORY_BYTES = 5, 10**9
_MUCH_MORE = 1.5  # Below this, all candidates share the baseline's limit, and so its run.
_GROWTH = 4  # Memory grows this much from 16 bits to 64, or from fused to plain attention.
# Most cards are 30 to 60 times slower in float64.
_LONG_STEP_MS, _LONG_GPU_STEP_MS, _FEW_STEPS = 3_000, 200, 4


def widened(as_written: Runs, width: Width = "float64") -> Runs:
    """Run both sides in wider arithmetic, on a few samples of each batch if need be.

    Raise CannotRun if no way gives anything to compare.
    """
    problem = None
    for cut in _ways(as_written):
        try:
            return _comparable(_under(as_written, width, cut), as_written)
        except CannotRun as error:
            problem = problem if cut and problem else error
            if cut is None and not error.is_too_large:
                break
    assert problem is not None
    raise problem


def in_float64_for_longer(as_written: Runs) -> Runs:
    """Return the float64 conditions for further runs. Only a cut has to be tried first."""
    return widened(as_written) if _ways(as_written)[0] else _under(as_written, "float64", None)


def _ways(as_written: Runs) -> list[Cut | None]:
    baseline = as_written.baseline
    if (baseline.host_memory_share or 0.0) > _MAX_HOST_MEMORY_SHARE:
        raise CannotRun(because("no_memory"))
    if as_written.plan.cut:
        return [as_written.plan.cut]
    # A loader's cut also spares what comes before and after the model.
    cuts: list[Cut | None] = ["loader", "model"] if evidence_in(baseline).batches else ["model"]
    needed, available = baseline.reserved_memory_bytes, baseline.available_memory_bytes
    is_tight = needed and available and _GROWTH * needed > available
    is_slow = _step_ms(baseline) > (_LONG_GPU_STEP_MS if needed else _LONG_STEP_MS)
    return [*cuts, None] if is_tight or is_slow else [None, *cuts]


def _under(as_written: Runs, width: Width, cut: Cut | None) -> Runs:
    baseline = as_written.baseline
    peak, edited_peak = baseline.peak_memory_bytes, as_written.candidate.peak_memory_bytes
    if peak and edited_peak and edited_peak > _MUCH_MORE * peak:  # An edit may cache its data.
        peak = edited_peak
    return as_written.under(
        arithmetic=width,
        cut=cut,
        steps=_FEW_STEPS if _step_ms(baseline) > _LONG_STEP_MS else as_written.plan.steps,
        max_memory_bytes=peak and max(_MEMORY_FACTOR * peak, _SMALL_MEMORY_BYTES),
        on_gpu=baseline.environment.device == "cuda",
    )


def _comparable(runs: Runs, as_written: Runs) -> Runs:
    sides = (runs.baseline, as_written.baseline), (runs.candidate, as_written.candidate)
    for side, written in sides:
        seen = evidence_in(side)
        if len(seen.steps) < min(runs.plan.steps, len(evidence_in(written).steps)):
            raise CannotRun(because("ends_early"))
        if problem := evidence.first_not_finite(seen):
            raise CannotRun(problem)
    if evidence.trains(as_written.evidence[0]) and not evidence.trains(runs.evidence[0]):
        raise CannotRun(because("no_training"))
    if not data.were_cut_alike(runs):
        raise CannotRun(because("other_samples_kept"))
    return runs


def _step_ms(run: ProbeResult) -> float:
    return min(filter(None, run.step_ms), default=0.0)
