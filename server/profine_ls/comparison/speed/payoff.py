"""Computes what an edit costs at start-up, and what it saves on the whole run."""

import math
import statistics

from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.changes import Payoff, WholeRunGain
from profine_ls.records.profile import START_UP

_MS_PER_HOUR = 3_600_000
# Warm-up steps vary by themselves; compiling or capturing takes far longer than this.
_STALL_FACTOR = 3


def startup_ms(run: ProbeResult, warmup: int) -> float:
    """Return the time to the end of the first step, plus any stalls in the warm-up."""
    times = [ms for ms in run.step_ms if ms is not None]
    usual = statistics.median(times) if times else 0.0
    stalls = (ms - usual for ms in run.step_ms[:warmup] if ms and ms > _STALL_FACTOR * usual)
    return run.startup_ms + sum(stalls)


def payoff(
    extra_ms: float,
    were_real_starts: bool,
    compiles: bool,
    saved_ms: float | None,
    total_steps: int | None,
    dollars_per_hour: float | None,
    is_sorted: bool,
) -> Payoff:
    """Compute the payoff. `saved_ms` is per step, and is None unless the gain is proven.

    A start under the check's hooks is too rough to report, and counts only against the edit.
    """
    extra_ms = extra_ms if were_real_starts else max(0.0, extra_ms)
    saved_ms = None if is_sorted else saved_ms
    hours = (saved_ms * total_steps - extra_ms) / _MS_PER_HOUR if saved_ms and total_steps else None
    dollars = None if hours is None or dollars_per_hour is None else hours * dollars_per_hour
    pays_off = max(1, math.ceil(extra_ms / saved_ms)) if saved_ms and were_real_starts else None
    return Payoff(
        extra_startup_ms=extra_ms if were_real_starts else None,
        cold_compile=compiles,
        break_even_step=pays_off,
        total_steps=total_steps,
        hours_saved=hours,
        dollars_saved=dollars,
        batches_are_sorted=is_sorted,
    )


def payoff_of_whole_run(
    found: WholeRunGain, compiles: bool, is_faster: bool, dollars_per_hour: float | None
) -> Payoff:
    before, after = found.baseline_ms, found.candidate_ms
    saved_ms = sum(before.values()) - sum(after.values())
    hours = saved_ms / _MS_PER_HOUR if is_faster else None
    return Payoff(
        extra_startup_ms=after[START_UP] - before[START_UP] if found.is_whole else None,
        cold_compile=compiles,
        break_even_step=None,
        total_steps=found.steps,
        hours_saved=hours,
        dollars_saved=None
        if hours is None or dollars_per_hour is None
        else hours * dollars_per_hour,
    )
