"""How many steps a benchmark's runs take, and where they hand over to the other side."""

import math
from dataclasses import dataclass

from profine_ls.records.probe import TimingPlan

_USUAL_STEPS = 30
_MAX_TIMED_STEPS = 2000
_MIN_BLOCKS = 6
# Blocks are short, so that both sides meet the same load on the machine, but long enough for the
# cold caches after a handover not to matter, even on the faster side.
_BLOCK_MS, _FAST_BLOCK_MS, _MAX_BLOCK_MS = 200.0, 60.0, 600.0
_MAX_WARMUP_MS, _MAX_TIMED_MS = 4_000.0, 10_000.0


@dataclass(frozen=True)
class Schedule:
    warmup: int
    timed: int
    block: int
    to_the_end: bool = False  # the script is let end, to see whether both sides end together

    def plan(self, take_turns: bool) -> TimingPlan:
        total = self.warmup + self.timed
        pauses = sorted({1, *range(self.warmup, total, self.block)}) if take_turns else []
        return TimingPlan(steps=total + self.to_the_end, pause_after=pauses)


def schedule(
    step_ms: tuple[float, float], warmup: int | None, timed: int | None, available: int | None
) -> Schedule:
    """`step_ms` estimates both sides; `available` is the script's length, if it ends."""
    fast, slow = sorted(max(ms, 1e-3) for ms in step_ms)
    block = math.ceil(max(_BLOCK_MS / slow, min(_FAST_BLOCK_MS / fast, _MAX_BLOCK_MS / slow)))
    if warmup is None:
        warmup = max(2, min(_USUAL_STEPS, int(_MAX_WARMUP_MS / slow)))
    if timed is None:
        wanted = min(max(_USUAL_STEPS, _MIN_BLOCKS * block), _MAX_TIMED_STEPS)
        timed = max(4, min(wanted, int(_MAX_TIMED_MS / slow)))
    to_the_end = False
    if available is not None and warmup + timed > available:
        to_the_end = True
        warmup = max(1, min(warmup, available // 3))
        timed = available - warmup
    return Schedule(warmup, timed, max(1, min(block, math.ceil(timed / 2))), to_the_end)
