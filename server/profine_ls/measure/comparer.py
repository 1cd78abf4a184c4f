"""Compares versions of a script: first what they compute, then how long they take."""

import statistics
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from profine_ls.attribution.batch_order import is_sorted_by_size
from profine_ls.attribution.spikes import step_time
from profine_ls.comparison import equivalence, rounding
from profine_ls.comparison.curves import timed_losses, validation
from profine_ls.comparison.curves.losses import Losses
from profine_ls.comparison.equivalence import Claim
from profine_ls.comparison.runs import Result, evidence_in
from profine_ls.comparison.speed import timing
from profine_ls.comparison.speed.payoff import payoff, payoff_of_whole_run
from profine_ls.comparison.speed.verdict import (
    is_decided,
    margin,
    timing_verdict,
    verdict,
    why_undecided,
)
from profine_ls.comparison.tolerances import BFLOAT16, FLOAT32
from profine_ls.measure.check_runs import CheckRuns
from profine_ls.measure.checks import Checks, concluded
from profine_ls.measure.launching.launcher import BASELINE, CANDIDATE, SEED, Launcher
from profine_ls.measure.launching.results import Results
from profine_ls.measure.pace import Pace
from profine_ls.measure.pairs import Comparison, Learned, Pairs, RealStart
from profine_ls.measure.resuming import Resuming
from profine_ls.measure.reuse import KeptEvidence
from profine_ls.measure.shadows.shadowing import Shadows
from profine_ls.probe.wire.jobs import TimingPlan
from profine_ls.records.base import EditClass
from profine_ls.records.cells import with_cells
from profine_ls.records.changes import BenchmarkRecord, Equivalence, Half, Payoff, Side, Speedup
from profine_ls.records.reasons import because
from profine_ls.report.reasons import sentence, with_sentences
from profine_ls.source.versions import Version

# An early interval this wide may settle the verdict, but says too little about the gain.
_VAGUE_MARGIN, _PAIRS_FOR_A_FIGURE = 0.12, 5
_CHEAP_PAIR_S = 5.0  # Only pairs that take less than this are added for a sharper figure.
_FULL_PRECISION = (EditClass.EXACT, EditClass.REORDERED)


class Comparer:
    def __init__(
        self, launcher: Launcher, kept: KeptEvidence | None = None, resumes: bool = True
    ) -> None:
        """Prepare to compare. Without `resumes`, all timing is in fresh runs, as memory needs."""
        self.launcher = launcher
        self._resuming = Resuming(launcher) if resumes else None
        self._runs = CheckRuns(launcher, self._resuming, kept)
        self.shadows = Shadows(launcher)
        self._checks = Checks(self._runs, self.shadows)
        self._learned = Learned()

    def carry_over(self, baseline: Version) -> None:
        """Prepare for another command, which reuses only the baseline's runs."""
        self._runs.carry_over(baseline)
        self._learned = Learned()
        if self._resuming:
            self._resuming.forget_all_but(baseline)

    def check_first_steps(
        self, baseline: Version, candidate: Version, claim: Claim, locates: bool = False
    ) -> Equivalence:
        found = self._checks.first_steps(baseline, candidate, claim, locates)
        return with_sentences(with_cells(found, candidate.files))

    def start_together(self, baseline: Version, candidate: Version) -> None:
        self._runs.start_together(baseline, candidate)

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
            return self.launcher.run(activity, {name: version}, plan, seed)[name].result.losses

        baselines = [losses(BASELINE, baseline, SEED + n) for n in range(validation.SEEDS)]
        curves = validation.validation_of(baselines, losses(CANDIDATE, candidate, SEED))
        sameness = record.equivalence
        result = validation.judge(curves, claim.loss_tolerance(sameness.tolerance_class))
        settles_a_doubt = sameness.status == "unknown" and result.status == "different"
        if sameness.status == "same" or settles_a_doubt:
            sameness = with_sentences(equivalence.extended(sameness, result))
        update = {"validation": curves, "equivalence": sameness}
        return record.model_copy(
            update={**update, "verdict": verdict(record.judged_speedup, sameness)}
        )

    def pairs(
        self,
        comparisons: Sequence[Comparison],
        effort: float = 1.0,
        on: Launcher | None = None,
        may_fork: bool = True,
    ) -> Pairs:
        """Prepare timed pairs. `on` is a like machine, which reuses this one's first steps."""
        short_runs = self.short_runs(comparisons[0])
        resuming = self._resuming if on in (None, self.launcher) else None
        return Pairs(
            on or self.launcher, comparisons, short_runs, self._learned, resuming, effort, may_fork
        )

    def compare(
        self,
        comparison: Comparison,
        claim: Claim,
        deadline: float,
        is_enough: Callable[[Speedup], bool] = is_decided,
        timed: Collection[str] = ("same",),
        only: Half | None = None,
        sharpens: bool = True,
    ) -> BenchmarkRecord:
        """Add pairs of runs until the interval `is_enough`, or one more would end too late.

        `timed` are the results of the check with which the speed is of interest. With `sharpens`,
        a vague interval is narrowed further if pairs are cheap.
        """
        sides = comparison.baseline, comparison.candidate
        if only == "timing":
            first_steps, timed = self._unchecked(comparison, claim), ["unknown"]
        else:
            first_steps = self.check_first_steps(*sides, claim, locates=True)
        if only == "check" or (first_steps.status == "different" and "different" not in timed):
            return self._record(comparison, first_steps)
        pairs, pace = self.pairs([comparison]), Pace.of_run(self.evidence_of(sides[0]).result)
        sameness = first_steps
        for count in range(1, timing.MAX_PAIRS + 1):
            started = time.monotonic()
            share_s = (deadline - started) / max(1, timing.MIN_PAIRS - count + 1) - pace.start_s
            activity = f"Timing both versions: pair {len(comparison.pairs) + 1}"
            pairs.add(activity, share_s, needs_real_starts=True)
            pair_s = pace.next_pair_s(comparison.baseline_runs[-1], time.monotonic() - started)
            wants_more = sharpens and is_worth_sharpening(comparison, pair_s)
            is_settled = not wants_more and _is_settled(comparison, is_enough)
            if count < timing.MIN_PAIRS and not is_settled:
                continue
            if (judged := self._with_timed_losses(comparison, claim, first_steps)) is None:
                continue
            sameness = judged
            if is_settled or sameness.status not in timed or time.monotonic() + pair_s > deadline:
                break
        record, speedup = self._record(comparison, sameness), comparison.speedup
        if timing_verdict(speedup) != "inconclusive" or not (sameness.status == "same" or only):
            return record
        load = self.launcher.other_load(comparison.candidate_runs[0])
        cause = why_undecided(speedup, record.pairs, load, pair_s)
        update = {"undecided_cause": cause, "undecided_reason": sentence(cause)}
        return record.model_copy(update=update)

    def payoff_of(self, comparison: Comparison, is_faster: bool) -> Payoff:
        launcher, starts = self.launcher, self._starts_of(comparison)
        short_run = self.short_runs(comparison)[0]
        if whole_run := comparison.whole_run:
            compiles = any(start.result.compiles for start in starts)
            price = launcher.dollars_per_hour(short_run)
            return payoff_of_whole_run(whole_run, compiles, is_faster, price)
        seen = evidence_in(short_run.result)
        steps = (step for pair in comparison.pairs for step in zip(*pair, strict=True))
        saved_ms = statistics.fmean(before - after for before, after in steps)
        seems_sorted = self._learned.is_uneven
        if self._learned.epoch_factor is None:
            seems_sorted = is_sorted_by_size(seen.input_sizes, comparison.pairs[0].baseline_ms)
        return payoff(
            starts[1].startup_ms - starts[0].startup_ms,
            were_real_starts=not starts[0].result.was_resumed,
            compiles=any(start.result.compiles for start in starts),
            saved_ms=saved_ms if is_faster else None,
            total_steps=launcher.settings.total_steps or seen.planned_steps,
            dollars_per_hour=launcher.dollars_per_hour(short_run),
            is_sorted=seems_sorted and not comparison.is_spread,
        )

    def memory_ratio(self, comparison: Comparison) -> float | None:
        before, after = self._peak_memory(comparison)
        return after / before if before and after else None

    def evidence_of(self, version: Version) -> Results:
        """Return the run of the version's first steps as written."""
        return self._runs.as_written(version)

    def short_runs(self, comparison: Comparison) -> list[Results]:
        """Return each side's first steps. Another version stands in for one that has not run."""
        known = [self._runs.known(side) for side in (comparison.baseline, comparison.candidate)]
        stand_in = next(filter(None, [*known, self._runs.latest]), None)
        stand_in = stand_in or self.evidence_of(comparison.baseline)
        return [outcome or stand_in for outcome in known]

    def _unchecked(self, comparison: Comparison, claim: Claim) -> Equivalence:
        self.evidence_of(comparison.baseline)
        if self._resuming and self._resuming.has_resumable_runs:  # It saves the baseline a start.
            self._runs.of(comparison.baseline, comparison.candidate)
        return with_sentences(concluded(claim, Result("unknown", because("not_checked"))))

    def _with_timed_losses(
        self, comparison: Comparison, claim: Claim, first_steps: Equivalence
    ) -> Equivalence | None:
        """Add what the timed runs' losses show, or return None if only fresh runs can tell."""
        if first_steps.status != "same":
            return first_steps
        short_runs = [run.result for run in self.short_runs(comparison)]
        precision, edit_class = rounding.precision_in_use(short_runs), first_steps.tolerance_class
        if precision is FLOAT32 and edit_class not in _FULL_PRECISION:
            precision = BFLOAT16  # The short runs did not show which reduced precision is used.
        first, second = map(evidence_in, short_runs)
        draws_may_differ = (
            edit_class is EditClass.CHANGES_TRAINING
            or bool(first_steps.other_draws)
            or first.random_states != second.random_states
            or any(seen.draws_depend_on_format or seen.shared_queue for seen in (first, second))
        )
        both = list(zip(comparison.baseline_runs, comparison.candidate_runs, strict=True))
        fresh = [pair for pair in both if not pair[0].was_resumed]
        tolerance = claim.loss_tolerance(edit_class)
        result = timed_losses.judge(
            [baseline for baseline, _ in fresh or both],
            (fresh or both)[0][1],
            # Controls start afresh, and so explain nothing about runs that the check began.
            tolerance if fresh else replace(tolerance, is_fixed=True),
            precision,
            draws_may_differ,
            lambda plan: self._runs.outcome(BASELINE, comparison.baseline, plan).result,
        )
        if result.status != "same" and not fresh:
            return None
        return with_sentences(equivalence.extended(first_steps, result))

    def _record(self, comparison: Comparison, sameness: Equivalence) -> BenchmarkRecord:
        pairs, baseline, candidate = comparison.pairs, comparison.baseline, comparison.candidate
        times = [[ms for pair in pairs for ms in pair[side]] for side in (0, 1)]
        runs = [*comparison.baseline_runs[:1], *comparison.candidate_runs[:1]]
        runs = runs or [run.result for run in self.short_runs(comparison)]
        sides = zip((baseline, candidate), times, runs, self._peak_memory(comparison), strict=True)
        before, after = (
            Side(
                name=version.name,
                step_ms=step_time(ms) if ms else None,
                losses=run.losses if self._runs.known(version) or pairs else [],
                peak_memory_bytes=peak,
            )
            for version, ms, run, peak in sides
        )
        result = verdict(comparison.speedup if pairs else None, sameness)
        return BenchmarkRecord(
            **self.launcher.record_fields(),
            verdict=result,
            speedup=comparison.step_speedup if pairs else None,
            whole_run=comparison.whole_run,
            equivalence=sameness,
            confidence=timing.CONFIDENCE,
            pairs=len(pairs),
            timed_steps=round(len(times[0]) / len(pairs)) if pairs else 0,
            timed_across_the_epoch=comparison.is_spread,
            interleaving=("blocks" if comparison.took_turns else "runs") if pairs else None,
            baseline=before,
            candidate=after,
            memory_ratio=self.memory_ratio(comparison),
            payoff=self.payoff_of(comparison, is_faster=result == "faster") if pairs else None,
            environment=runs[1].environment,
            diff=candidate.diff_from(baseline),
        )

    def _starts_of(self, comparison: Comparison) -> list[RealStart]:
        """Return both sides' real starts, or else those of the runs that were resumed."""
        keys = comparison.baseline.key, comparison.candidate.key
        if all(key in self._learned.real_starts for key in keys):
            return [self._learned.real_starts[key] for key in keys]
        runs = *comparison.baseline_runs[:1], *comparison.candidate_runs[:1]
        return [RealStart(run, run.startup_ms) for run in runs]

    def _peak_memory(self, comparison: Comparison) -> list[int | None]:
        runs = [start.result for start in self._starts_of(comparison)]
        # The host's peak cannot be counted anew, and would hold what the check took.
        if not runs or (runs[0].was_resumed and runs[0].reserved_memory_bytes is None):
            return [None, None]
        if any(run.replays_graphs for run in runs):  # A CUDA graph's memory shows only as reserved.
            return [run.reserved_memory_bytes for run in runs]
        return [run.peak_memory_bytes for run in runs]


def is_worth_sharpening(comparison: Comparison, next_pair_s: float) -> bool:
    is_vague = margin(comparison.speedup) > _VAGUE_MARGIN
    return is_vague and len(comparison.pairs) < _PAIRS_FOR_A_FIGURE and next_pair_s < _CHEAP_PAIR_S


def _is_settled(comparison: Comparison, is_enough: Callable[[Speedup], bool]) -> bool:
    count, speedup = len(comparison.pairs), comparison.speedup
    is_a_look = timing.is_a_look(count) or (count == 1 and timing.is_large(speedup))
    return is_a_look and is_enough(speedup)
