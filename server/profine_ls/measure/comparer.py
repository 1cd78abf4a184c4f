"""Compares versions of a script: first what they compute, then how long they take."""

import statistics
import time
from collections.abc import Callable, Collection, Sequence

from profine_ls.comparison import equivalence, rounding
from profine_ls.comparison.curves import timed_losses, validation
from profine_ls.comparison.curves.losses import Losses
from profine_ls.comparison.equivalence import Claim
from profine_ls.comparison.runs import evidence_in
from profine_ls.comparison.speed import timing
from profine_ls.comparison.speed.payoff import payoff
from profine_ls.comparison.speed.verdict import is_decided, margin, verdict, why_undecided
from profine_ls.comparison.tolerances import BFLOAT16, FLOAT32
from profine_ls.measure.check_runs import CheckRuns
from profine_ls.measure.launching.launcher import BASELINE, CANDIDATE, Launcher, Results
from profine_ls.measure.pace import Pace
from profine_ls.measure.pairs import SEED, Comparison, Pairs, RealStart
from profine_ls.measure.profiles.profile_record import step_time
from profine_ls.measure.reuse import KeptEvidence
from profine_ls.probe.wire.jobs import TimingPlan
from profine_ls.records.base import EditClass
from profine_ls.records.cells import with_cells
from profine_ls.records.changes import BenchmarkRecord, Equivalence, Payoff, Side, Speedup
from profine_ls.records.reasons import because
from profine_ls.report.reasons import sentence, with_sentences
from profine_ls.runners.failures import NoSteps
from profine_ls.source.versions import Version

# An early interval this wide may settle the verdict, but says too little about the gain.
_VAGUE_MARGIN, _PAIRS_FOR_A_FIGURE = 0.12, 5
_FULL_PRECISION = (EditClass.EXACT, EditClass.REORDERED)


class Comparer:
    def __init__(self, launcher: Launcher, kept: KeptEvidence | None = None) -> None:
        self._launcher = launcher
        self._runs = CheckRuns(launcher, kept)
        self._real_starts: dict[str, RealStart] = {}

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
        found = equivalence.compare_first_steps(runs, claim, locates)
        self._runs.keep_the_baselines()
        return with_sentences(with_cells(found, candidate.files))

    def check_ahead(self, baseline: Version, candidates: Sequence[Version]) -> None:
        self._runs.run_ahead(baseline, candidates)

    def validated(
        self,
        record: BenchmarkRecord,
        baseline: Version,
        candidate: Version,
        claim: Claim,
        steps: int,
    ) -> BenchmarkRecord:
        """Add a long run of the candidate, and of the baseline with several seeds."""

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

    def pairs(
        self, comparisons: Sequence[Comparison], effort: float = 1.0, on: Launcher | None = None
    ) -> Pairs:
        """Prepare timed pairs. `on` is a like machine, which reuses this one's first steps."""
        short_runs = self.short_runs(comparisons[0])
        return Pairs(on or self._launcher, comparisons, short_runs, self._real_starts, effort)

    def compare(
        self,
        comparison: Comparison,
        claim: Claim,
        deadline: float,
        is_enough: Callable[[Speedup], bool] = is_decided,
        timed: Collection[str] = ("same",),
    ) -> BenchmarkRecord:
        """Add pairs of runs until the interval `is_enough`, or one more would end too late.

        `timed` are the results of the check with which the speed is of interest.
        """
        sides = comparison.baseline, comparison.candidate
        first_steps = self.check_first_steps(*sides, claim, locates=True)
        pairs, pace = self.pairs([comparison]), Pace.of_run(self.evidence_of(sides[0]).result)
        is_wrong = first_steps.status == "different" and "different" not in timed
        for count in range(1, timing.MAX_PAIRS + 1):
            started = time.monotonic()
            start_s = pace.real_start_s if count == 1 else pace.start_s
            share_s = (deadline - started) / max(1, timing.MIN_PAIRS - count + 1) - start_s
            activity = f"Benchmarking, pair {len(comparison.pairs) + 1}"
            pairs.add(activity, 0.0 if is_wrong else share_s, needs_real_starts=True)
            pair_s = time.monotonic() - started
            if count < timing.MIN_PAIRS and not is_wrong:
                continue
            sameness = self._with_timed_losses(comparison, claim, first_steps)
            is_over = sameness.status not in timed or time.monotonic() + pair_s > deadline
            if is_over or _is_settled(comparison, is_enough):
                break
        record = self._record(comparison, sameness)
        if record.verdict != "inconclusive" or sameness.status != "same":
            return record
        cause = why_undecided(record.speedup, record.pairs, self._launcher.other_load(), pair_s)
        update = {"undecided_cause": cause, "undecided_reason": sentence(cause)}
        return record.model_copy(update=update)

    def payoff_of(self, comparison: Comparison, is_faster: bool) -> Payoff:
        """Compute the payoff of a comparison whose sides have both had a real start."""
        launcher, starts = self._launcher, self._starts_of(comparison)
        short_run = self.short_runs(comparison)[0]
        steps = (step for pair in comparison.pairs for step in zip(*pair, strict=True))
        saved_ms = statistics.fmean(before - after for before, after in steps)
        return payoff(
            starts[1].startup_ms - starts[0].startup_ms,
            compiles=any(start.result.compiles for start in starts),
            saved_ms=saved_ms if is_faster else None,
            total_steps=launcher.settings.total_steps
            or evidence_in(short_run.result).planned_steps,
            dollars_per_hour=launcher.dollars_per_hour(short_run),
        )

    def memory_ratio(self, comparison: Comparison) -> float | None:
        before, after = self._peak_memory(comparison)
        return after / before if before and after else None

    def evidence_of(self, version: Version) -> Results:
        """Return the run of the version's first steps as written."""
        return self._runs.as_written(version)

    def short_runs(self, comparison: Comparison) -> list[Results]:
        """Return each side's first steps. The other side stands in for one that has not run."""
        known = [self._runs.known(side) for side in (comparison.baseline, comparison.candidate)]
        stand_in = next(filter(None, known), None) or self.evidence_of(comparison.baseline)
        return [outcome or stand_in for outcome in known]

    def _with_timed_losses(
        self, comparison: Comparison, claim: Claim, first_steps: Equivalence
    ) -> Equivalence:
        if first_steps.status != "same":
            return first_steps
        short_runs = [run.result for run in self.short_runs(comparison)]
        precision, edit_class = rounding.precision_in_use(short_runs), first_steps.tolerance_class
        if precision is FLOAT32 and edit_class not in _FULL_PRECISION:
            precision = BFLOAT16  # The short runs did not show which reduced precision is used.
        first, second = map(evidence_in, short_runs)
        draws_may_differ = (
            edit_class is EditClass.CHANGES_TRAINING
            or first.random_states != second.random_states
            or any(seen.draws_depend_on_format or seen.shared_queue for seen in (first, second))
        )
        result = timed_losses.judge(
            comparison.baseline_runs,
            comparison.candidate_runs[0],
            claim.loss_tolerance(edit_class),
            precision,
            draws_may_differ,
            lambda plan: self._runs.outcome(BASELINE, comparison.baseline, plan).result,
        )
        return with_sentences(equivalence.extended(first_steps, result))

    def _record(self, comparison: Comparison, sameness: Equivalence) -> BenchmarkRecord:
        pairs, baseline, candidate = comparison.pairs, comparison.baseline, comparison.candidate
        before_ms = [ms for pair in pairs for ms in pair.baseline_ms]
        after_ms = [ms for pair in pairs for ms in pair.candidate_ms]
        before_bytes, after_bytes = self._peak_memory(comparison)
        speedup = comparison.speedup
        result = verdict(speedup, sameness)
        return BenchmarkRecord(
            **self._launcher.record_fields(),
            verdict=result,
            speedup=speedup,
            equivalence=sameness,
            confidence=timing.CONFIDENCE,
            pairs=len(pairs),
            timed_steps=round(len(before_ms) / len(pairs)),
            interleaving="blocks" if comparison.took_turns else "runs",
            baseline=Side(
                name=baseline.name,
                step_ms=step_time(before_ms),
                losses=comparison.baseline_runs[0].losses,
                peak_memory_bytes=before_bytes,
            ),
            candidate=Side(
                name=candidate.name,
                step_ms=step_time(after_ms),
                losses=comparison.candidate_runs[0].losses,
                peak_memory_bytes=after_bytes,
            ),
            memory_ratio=self.memory_ratio(comparison),
            payoff=self.payoff_of(comparison, is_faster=result == "faster"),
            environment=comparison.candidate_runs[0].environment,
            diff=candidate.diff_from(baseline),
        )

    def _starts_of(self, comparison: Comparison) -> list[RealStart]:
        return [self._real_starts[side.key] for side in (comparison.baseline, comparison.candidate)]

    def _peak_memory(self, comparison: Comparison) -> list[int | None]:
        runs = [start.result for start in self._starts_of(comparison)]
        if any(run.replays_graphs for run in runs):  # A CUDA graph's memory shows only as reserved.
            return [run.reserved_memory_bytes for run in runs]
        return [run.peak_memory_bytes for run in runs]


def _is_settled(comparison: Comparison, is_enough: Callable[[Speedup], bool]) -> bool:
    count, speedup = len(comparison.pairs), comparison.speedup
    is_vague = count < _PAIRS_FOR_A_FIGURE and margin(speedup) > _VAGUE_MARGIN
    return timing.is_a_look(count) and is_enough(speedup) and not is_vague
