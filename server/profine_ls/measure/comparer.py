"""Compares versions of a script: first what they compute, then how long they take."""

import time
from collections.abc import Callable

from profine_ls.comparison import equivalence, rounding, timed_losses, validation
from profine_ls.comparison.equivalence import Claim
from profine_ls.comparison.losses import Losses
from profine_ls.comparison.runs import evidence_in
from profine_ls.comparison.speed import timing
from profine_ls.comparison.speed.payoff import payoff
from profine_ls.comparison.speed.verdict import timing_verdict, verdict
from profine_ls.comparison.tolerances import BFLOAT16, FLOAT32
from profine_ls.measure.check_runs import CheckRuns
from profine_ls.measure.launcher import Launcher, RunResult
from profine_ls.measure.pairs import BASELINE, CANDIDATE, SEED, Pairs
from profine_ls.probe.wire.jobs import TimingPlan
from profine_ls.records.base import EditClass
from profine_ls.records.changes import BenchmarkRecord, Equivalence, Payoff, Speedup
from profine_ls.records.reasons import because
from profine_ls.report.reasons import with_sentences
from profine_ls.runners.failures import NoSteps
from profine_ls.source.versions import Version

# A first interval this wide may settle the verdict, but says too little about the gain.
_VAGUE_MARGIN = 1.25
_FULL_PRECISION = (EditClass.EXACT, EditClass.REORDERED)


def is_decided(speedup: Speedup) -> bool:
    return timing_verdict(speedup) != "inconclusive"


class Comparer:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._runs = CheckRuns(launcher)

    def on(self, launcher: Launcher) -> "Comparer":
        """A comparer on a like machine, which need not repeat this one's first steps."""
        other = Comparer(launcher)
        other._runs = self._runs.on(launcher)
        return other

    def check_first_steps(
        self, baseline: Version, candidate: Version, claim: Claim, locates: bool = False
    ) -> Equivalence:
        try:
            runs = self._runs.of(baseline, candidate)
        except NoSteps as error:
            if error.run != CANDIDATE:
                raise
            found = Equivalence(status="different", reasons=[], tolerance_class=claim.edit_class)
            return with_sentences(found.model_copy(update={"causes": [because("never_steps")]}))
        return with_sentences(equivalence.compare_first_steps(runs, claim, locates))

    def validated(
        self,
        record: BenchmarkRecord,
        baseline: Version,
        candidate: Version,
        claim: Claim,
        steps: int,
    ) -> BenchmarkRecord:
        """Adds a long run of the candidate, and of the baseline with several seeds."""

        def losses(name: str, version: Version, seed: int) -> Losses:
            plan = TimingPlan(steps, pause_after=[], settles=False, may_fork=True)
            activity = f"Training the {name} for {steps:,} steps with seed {seed}"
            return self._launcher.run(activity, {name: version}, plan, seed)[name].result.losses

        baselines = [losses(BASELINE, baseline, SEED + n) for n in range(validation.SEEDS)]
        curves = validation.validation_of(baselines, losses(CANDIDATE, candidate, SEED))
        sameness = record.equivalence
        result = validation.judge(curves, claim.loss_tolerance(sameness.tolerance_class))
        settles_a_doubt = sameness.status == "unknown" and result.status == "different"
        if sameness.status == "same" or settles_a_doubt:
            sameness = with_sentences(equivalence.extended(sameness, result))
        update = {"validation": curves, "equivalence": sameness}
        return record.model_copy(update={**update, "verdict": verdict(record.speedup, sameness)})

    def check_losses(
        self, pairs: Pairs, claim: Claim, first_steps: Equivalence | None = None
    ) -> Equivalence:
        """Adds the evidence of the timed runs to that of the first steps, if there is any."""
        before, after = pairs.baseline, pairs.candidate
        short_runs = [run.result for run in self._short_runs(before.version, after.version)]
        precision = rounding.precision_in_use(short_runs)
        so_far = first_steps or Equivalence(
            status="same", reasons=[], tolerance_class=claim.class_in(precision)
        )
        if so_far.status != "same":
            return so_far
        if precision is FLOAT32 and so_far.tolerance_class not in _FULL_PRECISION:
            precision = BFLOAT16  # the short runs did not show which
        draws_may_differ = (
            so_far.tolerance_class is EditClass.CHANGES_TRAINING
            or self._runs.known(after.version) is None
            or any(evidence_in(short_run).draws_depend_on_format for short_run in short_runs)
        )
        result = timed_losses.judge(
            before.runs,
            after.runs[0],
            claim.loss_tolerance(so_far.tolerance_class),
            precision,
            draws_may_differ,
            lambda plan: self._runs.outcome(BASELINE, before.version, plan).result,
        )
        return with_sentences(equivalence.extended(so_far, result))

    def pairs(self, baseline: Version, candidate: Version, cold: bool = False) -> Pairs:
        short_runs = self._short_runs(baseline, candidate)
        return Pairs(self._launcher, baseline, candidate, short_runs, cold)

    def compare(
        self,
        baseline: Version,
        candidate: Version,
        claim: Claim,
        deadline: float,
        is_enough: Callable[[Speedup], bool] = is_decided,
    ) -> BenchmarkRecord:
        """Adds pairs of runs until the interval `is_enough`, or one more would end too late."""
        first_steps = self.check_first_steps(baseline, candidate, claim, locates=True)
        pairs = self.pairs(baseline, candidate, cold=True)
        before, after = pairs.baseline, pairs.candidate
        for count in range(1, timing.MAX_PAIRS + 1):
            started = time.monotonic()
            pairs.add()
            pair_s = time.monotonic() - started
            if count < timing.MIN_PAIRS:
                continue
            speedup = timing.speedup(pairs.totals)
            sameness = self.check_losses(pairs, claim, first_steps)
            is_vague = count == timing.MIN_PAIRS and speedup.high > _VAGUE_MARGIN * speedup.estimate
            is_settled = count in timing.LOOKS and is_enough(speedup) and not is_vague
            next_end = time.monotonic() + pair_s
            if is_settled or sameness.status != "same" or next_end > deadline:
                break
        result = verdict(speedup, sameness)
        return BenchmarkRecord(
            **self._launcher.record_fields(),
            verdict=result,
            speedup=speedup,
            equivalence=sameness,
            confidence=timing.CONFIDENCE,
            pairs=count,
            timed_steps=len(before.steps[0]),
            interleaving="blocks" if pairs.take_turns else "runs",
            baseline=before.summary(pairs.replays_graphs),
            candidate=after.summary(pairs.replays_graphs),
            memory_ratio=pairs.memory_ratio,
            payoff=self.payoff_of(pairs, is_faster=result == "faster"),
            environment=after.runs[0].environment,
            diff=candidate.diff_from(baseline),
        )

    def payoff_of(self, pairs: Pairs, is_faster: bool) -> Payoff:
        launcher, short_run = self._launcher, self.evidence_of(pairs.baseline.version)
        before, after = (side.summary().step_ms.mean for side in (pairs.baseline, pairs.candidate))
        evidence = short_run.result.evidence
        return payoff(
            pairs.extra_startup_ms or 0.0,
            compiles=any(side.runs[0].compiles for side in (pairs.baseline, pairs.candidate)),
            saved_ms=before - after if is_faster else None,
            total_steps=launcher.settings.total_steps
            or (evidence.planned_steps if evidence else None),
            dollars_per_hour=launcher.dollars_per_hour(short_run),
        )

    def evidence_of(self, version: Version) -> RunResult:
        """Its first steps as written."""
        return self._runs.as_written(version)

    def _short_runs(self, baseline: Version, candidate: Version) -> list[RunResult]:
        """A version that has not run yet is taken to resemble the other."""
        known = [self._runs.known(side) for side in (baseline, candidate)]
        stand_in = next(filter(None, known), None) or self.evidence_of(baseline)
        return [outcome or stand_in for outcome in known]
