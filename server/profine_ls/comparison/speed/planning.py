"""Plans how many steps a benchmark's runs take, and where they hand over to the other side."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from profine_ls.probe.wire.jobs import TimingPlan

_USUAL_STEPS = 30
_MAX_TIMED_STEPS = 2000
# Blocks are many and short, so that both sides meet the same load on the machine.
_BLOCK_MS, _BLOCKS = 100.0, 12
# Graphs are captured within the first steps, and each loader worker starts two batches ahead.
_WARMUP_MS, _WARMUP_STEPS, BATCHES_AHEAD = 300.0, 8, 2
_MAX_WARMUP_MS, _MAX_TIMED_MS = 4_000.0, 10_000.0
# After a handover the caches are cold, which matters only to steps shorter than this.
_SETTLING_BELOW_MS = 100.0
_MIN_SETTLING_BLOCK = 4
_LONGER, _LONG_ENOUGH_MS = 4, 2_000.0


@dataclass(frozen=True)
class Schedule:
    warmup: int
    timed: int
    block: int
    settles: bool
    overlaps: bool = False  # The host works on a step while a GPU works on the one before.
    to_the_end: bool = False  # The script is left to end, to see whether both sides end together.
    spread: int = 0  # This many more steps take their batches from across the epoch.

    @property
    def steps(self) -> int:
        return self.warmup + self.timed

    def plan(self, take_turns: bool) -> TimingPlan:
        pauses = sorted({1, *self._block_ends(self.steps + self.spread)}) if take_turns else []
        steps = self.steps + 1 if self.to_the_end else self.steps
        return TimingPlan(
            steps=steps, pause_after=pauses, settles=self.settles, spread_steps=self.spread
        )

    def in_one_block(self) -> "Schedule":
        return replace(self, block=2 * self.steps)

    def with_spread(self, steps: int) -> "Schedule":
        if self.to_the_end:
            return self
        return replace(self, spread=steps, block=self.block if self.has_blocks else 4 * self.steps)

    def lengthened(self, step_ms: float) -> "Schedule":
        """Time more steps in each run, so that less of a pair's time goes into its start."""
        timed = max(self.timed, min(_LONGER * self.timed, int(_LONG_ENOUGH_MS / step_ms)))
        return replace(self, timed=timed) if self.has_blocks and not self.to_the_end else self

    @property
    def has_blocks(self) -> bool:
        return self.block < 2 * self.steps

    def _block_ends(self, total: int) -> list[int]:
        # Blocks are uneven, so that untimed steps do not fall in rhythm with periodic work.
        lengths = random.Random(0)
        jitter = 1 if self.settles and self.block >= _MIN_SETTLING_BLOCK else 0
        ends = [max(1, self.warmup - 1 if self.overlaps else self.warmup)]
        while (end := ends[-1] + self.block + lengths.randint(-jitter, jitter)) < total:
            ends.append(end)
        return ends


def schedule(
    step_ms: Sequence[float],
    warmup: int | None,
    timed: int | None,
    available: int | None,
    workers: int = 0,
    effort: float = 1.0,
    overlaps: bool = False,
) -> Schedule:
    """Choose the numbers of warm-up and timed steps, and the length of a block.

    `step_ms` estimates each side's step, and `available` is the script's length if it ends.

    `effort` scales the number of timed steps, unless the user chose that.
    """
    fast, slow = (max(pick(step_ms), 1e-3) for pick in (min, max))
    # A GPU's queue is empty after a handover, so that step takes the host's time and then the
    # GPU's. On a CPU, a count that the user chose is timed in full.
    settles = overlaps or (fast < _SETTLING_BELOW_MS and timed is None)
    block = max(math.ceil(_BLOCK_MS / slow), _MIN_SETTLING_BLOCK if settles else 1)
    if warmup is None:
        least = _WARMUP_STEPS + BATCHES_AHEAD * workers
        wanted = max(least, min(_USUAL_STEPS, int(_WARMUP_MS / slow)))
        warmup = max(2, min(wanted, int(_MAX_WARMUP_MS / slow)))
    if timed is None:
        wanted = min(max(_USUAL_STEPS, _BLOCKS * block), _MAX_TIMED_STEPS)
        timed = max(4, int(effort * min(wanted, _MAX_TIMED_MS / slow)))
    to_the_end = available is not None and warmup + timed > available
    if available is not None and to_the_end:
        warmup = max(1, min(warmup, available // 3))
        timed = available - warmup
    if overlaps:
        block = min(block, max(2, timed // 2 + 1))
        return Schedule(warmup, timed, block, warmup + timed > 2, overlaps, to_the_end)
    block = min(block, math.ceil(timed / 2))
    return Schedule(
        warmup, timed, block, settles and block >= _MIN_SETTLING_BLOCK, False, to_the_end
    )
