"""Computes what an edit costs at start-up, and what it saves on the whole run."""

import math
import statistics

from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.changes import Payoff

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
    compiles: bool,
    saved_ms: float | None,
    total_steps: int | None,
    dollars_per_hour: float | None,
) -> Payoff:
    """Compute the payoff. `saved_ms` is per step, and is None unless the gain is proven."""
    hours = (saved_ms * total_steps - extra_ms) / _MS_PER_HOUR if saved_ms and total_steps else None
    dollars = None if hours is None or dollars_per_hour is None else hours * dollars_per_hour
    return Payoff(
        extra_startup_ms=extra_ms,
        cold_compile=compiles,
        break_even_step=max(1, math.ceil(extra_ms / saved_ms)) if saved_ms else None,
        total_steps=total_steps,
        hours_saved=hours,
        dollars_saved=dollars,
    )
