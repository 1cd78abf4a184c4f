"""Compares versions of a script: first what they compute, then how long they take."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from profine_ls.comparison import equivalence, planning, timing
from profine_ls.comparison.equivalence import Claim
from profine_ls.comparison.verdict import timing_verdict, verdict
from profine_ls.errors import ProfineError
from profine_ls.records.changes import BenchmarkRecord, Equivalence, Side, Speedup
from profine_ls.records.probe import EvidencePlan, ProbeResult
from profine_ls.workflows.launcher import Launcher, Outcome
from profine_ls.workflows.profile import step_time
from profine_ls.workflows.versions import Version

BASELINE, CANDIDATE = "baseline", "candidate"

_SEED = 0
_EVIDENCE_STEPS = 5
# Two runs stay alive together only if they leave some of the machine's memory free.
_MAX_SHARED_MEMORY = 0.8


def is_decided(speedup: Speedup) -> bool:
    return timing_verdict(speedup) != "inconclusive"


@dataclass
class _Timings:
    """The runs of one side, and the times of their timed steps."""

    runs: list[ProbeResult] = field(default_factory=list)
    steps: list[list[float]] = field(default_factory=list)

    def side(self, name: str) -> Side:
        peaks = [run.peak_memory_bytes for run in self.runs if run.peak_memory_bytes is not None]
        return Side(
            name=name,
            step_ms=step_time([ms for run in self.steps for ms in run]),
            losses=self.runs[0].losses,
            peak_memory_bytes=max(peaks, default=None),
        )


class Bench:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._evidence: dict[tuple[str, int], ProbeResult] = {}

    def check_first_steps(self, baseline: Version, candidate: Version, claim: Claim) -> Equivalence:
        first = self._evidence_of(BASELINE, baseline)
        second = self._evidence_of(CANDIDATE, candidate)
        repeat = self._evidence_of(BASELINE, baseline, attempt=2)
        return equivalence.compare_first_steps(first, repeat, second, claim)

    def compare(
        self,
        baseline: Version,
        candidate: Version,
        claim: Claim,
        deadline: float,
        is_enough: Callable[[Speedup], bool] = is_decided,
    ) -> BenchmarkRecord:
        """Adds pairs of runs until the interval `is_enough`, or the monotonic `deadline` passes."""
        sameness = self.check_first_steps(baseline, candidate, claim)
        sides = {BASELINE: baseline, CANDIDATE: candidate}
        first_runs = [self._evidence_of(name, version) for name, version in sides.items()]
        memory = sum(run.memory_share or 1.0 for run in first_runs)
        take_turns = self._launcher.can_take_turns and memory <= _MAX_SHARED_MEMORY

        before, after = _Timings(), _Timings()
        schedule = self._schedule(first_runs)
        while True:
            runs = self._run_pair(sides, schedule, take_turns, number=len(before.runs) + 1)
            if not before.runs:
                # Until now the step times were rough, and the script's length unknown.
                better = self._schedule(runs)
                ended_early = not all(run.finished for run in runs)
                if ended_early or better.timed >= 3 * schedule.timed:
                    schedule = better
                    runs = self._run_pair(sides, schedule, take_turns, number=1)
            self._add_pair(runs, schedule, before, after)
            if len(before.runs) < timing.MIN_PAIRS:
                continue
            pairs = [
                timing.Pair(sum(a), sum(b)) for a, b in zip(before.steps, after.steps, strict=True)
            ]
            speedup = timing.speedup(pairs)
            result = equivalence.compare_losses(sameness, before.runs, after.runs, claim)
            is_settled = result.status != "same" or (
                len(pairs) in timing.LOOKS and is_enough(speedup)
            )
            if is_settled or len(pairs) == timing.MAX_PAIRS or time.monotonic() > deadline:
                break
        return BenchmarkRecord(
            script=self._launcher.script,
            project_root=self._launcher.context.root_from_output,
            verdict=verdict(speedup, result),
            speedup=speedup,
            equivalence=result,
            confidence=timing.CONFIDENCE,
            pairs=len(pairs),
            timed_steps=len(before.steps[0]),
            interleaving="blocks" if take_turns else "runs",
            baseline=before.side(baseline.name),
            candidate=after.side(candidate.name),
            hardware=self._launcher.hardware,
            environment=after.runs[0].environment,
            diff=candidate.diff_from(baseline),
        )

    def _evidence_of(self, name: str, version: Version, attempt: int = 1) -> ProbeResult:
        key = (version.key, attempt)
        if key not in self._evidence:
            plan = EvidencePlan(steps=_EVIDENCE_STEPS)
            outcomes = self._launcher.run(f"Checking the {name}", {name: version}, plan, _SEED)
            self._evidence[key] = outcomes[name].result
        return self._evidence[key]

    def _schedule(self, runs: Sequence[ProbeResult]) -> planning.Schedule:
        lengths = [len(run.step_ms) for run in runs if not run.finished]
        if min(lengths, default=2) < 2:
            message = "The script ends after one training step, which is too few to time."
            raise ProfineError(message, self._launcher.script)
        baseline, candidate = (statistics.median(filter(None, run.step_ms)) for run in runs)
        warmup, timed = self._launcher.requested_steps()
        return planning.schedule((baseline, candidate), warmup, timed, min(lengths, default=None))

    def _run_pair(
        self, sides: dict[str, Version], schedule: planning.Schedule, take_turns: bool, number: int
    ) -> list[ProbeResult]:
        order = list(sides) if number % 2 else list(reversed(sides))
        outcomes: dict[str, Outcome] = {}
        for names in [order] if take_turns else [[name] for name in order]:
            versions = {name: sides[name] for name in names}
            activity = f"Benchmarking, pair {number}"
            outcomes |= self._launcher.run(activity, versions, schedule.plan(take_turns), _SEED)
        return [outcomes[name].result for name in sides]

    def _add_pair(
        self,
        runs: list[ProbeResult],
        schedule: planning.Schedule,
        before: _Timings,
        after: _Timings,
    ) -> None:
        steps = timing.pair_up(runs[0].step_ms, runs[1].step_ms, schedule.warmup)
        if not steps[0]:
            message = "The script ends after a different number of steps each time."
            raise ProfineError(message, self._launcher.script)
        for timings, run, times in zip((before, after), runs, steps, strict=True):
            timings.runs.append(run)
            timings.steps.append(times)
