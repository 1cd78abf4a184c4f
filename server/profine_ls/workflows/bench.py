"""Compares versions of a script: first what they compute, then how long they take."""

import time
from collections.abc import Callable

from profine_ls.comparison import equivalence, timing
from profine_ls.comparison.equivalence import Claim
from profine_ls.comparison.verdict import timing_verdict, verdict
from profine_ls.records.changes import BenchmarkRecord, Equivalence, Speedup
from profine_ls.records.probe import EvidencePlan
from profine_ls.workflows.launcher import Launcher, Outcome
from profine_ls.workflows.pairs import BASELINE, CANDIDATE, SEED, Pairs
from profine_ls.workflows.versions import Version

_EVIDENCE_STEPS = 5
# A first interval this wide may settle the verdict, but says too little about the gain.
_VAGUE_MARGIN = 1.25


def is_decided(speedup: Speedup) -> bool:
    return timing_verdict(speedup) != "inconclusive"


class Bench:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._evidence: dict[tuple[str, int], Outcome] = {}

    def check_first_steps(self, baseline: Version, candidate: Version, claim: Claim) -> Equivalence:
        first = self._evidence_of(BASELINE, baseline)
        second = self._evidence_of(CANDIDATE, candidate)
        repeat = self._evidence_of(BASELINE, baseline, attempt=2)
        return equivalence.compare_first_steps(first.result, repeat.result, second.result, claim)

    def compare(
        self,
        baseline: Version,
        candidate: Version,
        claim: Claim,
        deadline: float,
        is_enough: Callable[[Speedup], bool] = is_decided,
    ) -> BenchmarkRecord:
        """Adds pairs of runs until the interval `is_enough`, or the monotonic `deadline` passes."""
        first_steps = self.check_first_steps(baseline, candidate, claim)
        pilots = [self._evidence_of(BASELINE, baseline), self._evidence_of(CANDIDATE, candidate)]
        pairs = Pairs(self._launcher, baseline, candidate, pilots)
        before, after = pairs.baseline, pairs.candidate
        for count in range(1, timing.MAX_PAIRS + 1):
            pairs.add()
            if count < timing.MIN_PAIRS:
                continue
            speedup = timing.speedup(pairs.totals)
            sameness = equivalence.compare_losses(first_steps, before.runs, after.runs, claim)
            is_vague = count == timing.MIN_PAIRS and speedup.high > _VAGUE_MARGIN * speedup.estimate
            is_settled = count in timing.LOOKS and is_enough(speedup) and not is_vague
            if is_settled or sameness.status != "same" or time.monotonic() > deadline:
                break
        return BenchmarkRecord(
            script=self._launcher.script,
            project_root=self._launcher.context.root_from_output,
            verdict=verdict(speedup, sameness),
            speedup=speedup,
            equivalence=sameness,
            confidence=timing.CONFIDENCE,
            pairs=count,
            timed_steps=len(before.steps[0]),
            interleaving="blocks" if pairs.take_turns else "runs",
            baseline=before.summary(),
            candidate=after.summary(),
            hardware=self._launcher.hardware,
            environment=after.runs[0].environment,
            diff=candidate.diff_from(baseline),
        )

    def _evidence_of(self, name: str, version: Version, attempt: int = 1) -> Outcome:
        key = (version.key, attempt)
        if key not in self._evidence:
            activity = f"Checking the {name}" + (" against itself" if attempt > 1 else "")
            plan = EvidencePlan(steps=_EVIDENCE_STEPS)
            self._evidence[key] = self._launcher.run(activity, {name: version}, plan, SEED)[name]
        return self._evidence[key]
