"""The questions that a search asks, each answered by runs within the budget."""

import math
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from itertools import islice

from profine_ls.comparison.equivalence import Claim
from profine_ls.comparison.speed import timing
from profine_ls.comparison.speed.verdict import NOTICEABLE
from profine_ls.edits.stack import Stack
from profine_ls.measure.claims import claim_for
from profine_ls.measure.comparer import Comparer, is_decided
from profine_ls.measure.launcher import Launcher
from profine_ls.measure.pairs import Pairs
from profine_ls.measure.profiling import measure
from profine_ls.records.changes import Equivalence, Speedup
from profine_ls.records.reasons import Reason, because
from profine_ls.records.search import Trial
from profine_ls.runners.failures import ScriptFailed
from profine_ls.search.journal import Journal
from profine_ls.search.options import SearchOptions
from profine_ls.source.versions import Version

MIN_GAIN = 1.02  # for an edit to earn its place in the diff

# After each pair, how far from MIN_GAIN an estimate must be to settle a screening.
_CLEAR_MARGINS = (0.12, 0.05, math.inf)
# A run that takes this much longer than the baseline's first steps is taken to hang.
_HANG_FACTOR, _HANG_ALLOWANCE_S, _COMPILE_FACTOR = 10, 45.0, 10
# The candidate as written and in float64. The baseline's runs are shared between checks.
_RUNS_IN_A_CHECK = 2


class OutOfBudget(Exception):
    """There is no time for another trial and the confirmation after it."""


class Trials:
    def __init__(
        self,
        launcher: Launcher,
        journal: Journal,
        original: Stack,
        options: SearchOptions,
        deadline: float,
        step_ms: float = 0.0,
    ) -> None:
        self._chosen_steps_s = (launcher.settings.steps or 0) * step_ms / 1000
        self.launcher, self._journal, self._comparer = launcher, journal, Comparer(launcher)
        self._original, self._options, self._deadline = original, options, deadline
        self._first_steps_s = 0.0
        self._pair_s = 0.0
        self._launchers = [launcher]

    @property
    def spent_dollars(self) -> float | None:
        amounts = [launcher.spent_dollars for launcher in self._launchers]
        return None if amounts[0] is None else sum(filter(None, amounts))

    @property
    def seconds_left(self) -> float:
        """For trials, with the time for a confirmation set aside."""
        pair_s = self._pair_s or 2 * self._first_steps_s
        return self._deadline - time.monotonic() - timing.MIN_PAIRS * pair_s

    def extend_deadline(self, seconds: float) -> None:
        """Takes a wait for the user out of the budget, unless the machine is rented by the hour."""
        if self.spent_dollars is None:
            self._deadline += seconds

    def baseline(self) -> Trial:
        """The original against itself. Its failure is the user's to hear, not an edit's."""

        def run() -> Trial:
            version = self._original.version
            self._require_time(0.0)
            claim = self._claim(self._original)
            equivalence = self._comparer.check_first_steps(version, version, claim)
            result = self._comparer.evidence_of(version).result
            run_s = (result.startup_ms + sum(filter(None, result.step_ms))) / 1000
            seen = {"lines_run": result.lines_run, "run_seconds": run_s}
            return _judged(equivalence).model_copy(update=seen)

        trial = self._journal.answer("baseline", run)
        self._first_steps_s = trial.run_seconds or trial.seconds / _RUNS_IN_A_CHECK
        return trial

    def check(self, stack: Stack) -> Trial:
        return self._check(f"check {stack.version.key}", stack, stack)

    def check_last(self, stack: Stack, last: Stack) -> Trial:
        """`last` is the stack's last edit alone, with the rest as its original."""
        return self._check(f"check {last.original.key} {stack.version.key}", stack, last)

    def screen(self, without: Stack, stack: Stack, machine: int = 0) -> Trial:
        """A quick estimate, good for choosing but not for reporting."""
        launcher = self._launchers[machine]
        run = partial(self._screen, self._comparer.on(launcher), without.version, stack)
        return self._ask(_screening(without, stack), stack, run, self._pair_s, launcher)

    def screen_ahead(self, questions: Iterable[tuple[Stack, Stack]]) -> None:
        """Answers the next few at once, each with both its sides on a machine of its own."""
        unanswered = (sides for sides in questions if _screening(*sides) not in self._journal)
        machines = self._options.parallel
        batch = list(islice(unanswered, machines)) if machines > 1 else []
        if len(batch) < 2 or self.launcher.another is None:
            return
        self._require_time(self._pair_s)
        while len(self._launchers) < len(batch):
            self._launchers.append(self.launcher.another())
        with ThreadPoolExecutor(len(batch)) as threads:
            answers = [threads.submit(self.screen, *sides, n) for n, sides in enumerate(batch)]
            try:
                wait(answers)
            except KeyboardInterrupt:
                self.launcher.context.cancel.set()
                raise
        for answer in answers:
            answer.result()

    def profile(self, stack: Stack) -> Trial:
        def run() -> Trial:
            return Trial(profile=measure(self.launcher, stack.version)[0])

        return self._ask(f"profile {stack.version.key}", stack, run, 2 * self._pair_s)

    def confirm(self, stack: Stack) -> Trial:
        """Fresh runs against the original, which took no part in choosing the stack."""
        is_speed = self._options.goal == "speed"

        def run() -> Trial:
            sides = self._original.version, stack.version
            is_enough = _is_hopeless_or_decided if is_speed else bool
            record = self._comparer.compare(*sides, self._claim(stack), self._deadline, is_enough)
            trial = _judged(record.equivalence)
            speedup, memory = record.speedup, record.memory_ratio or 1.0
            if trial.failure is None and is_speed and record.verdict != "faster":
                trial = Trial(failure=because("not_faster", **dict(speedup)))
            elif trial.failure is None and not is_speed and memory > 1 - NOTICEABLE:
                trial = Trial(failure=because("not_smaller", ratio=memory))
            facts = {"benchmark": record, "verdict": record.verdict, "speedup": speedup}
            gain = speedup.estimate if is_speed else 1 / memory
            return trial.model_copy(update={**facts, "gain": gain})

        return self._ask(f"confirm {stack.version.key}", stack, run, None)

    def _check(self, question: str, stack: Stack, tested: Stack) -> Trial:
        def run() -> Trial:
            versions = tested.original, tested.version
            return _judged(self._comparer.check_first_steps(*versions, self._claim(tested)))

        return self._ask(question, stack, run, _RUNS_IN_A_CHECK * self._first_steps_s)

    def _screen(self, comparer: Comparer, without: Version, stack: Stack) -> Trial:
        is_speed = self._options.goal == "speed"
        pairs = comparer.pairs(without, stack.version, cold=not is_speed)
        for margin in _CLEAR_MARGINS:
            started = time.monotonic()
            pairs.add()
            self._pair_s = time.monotonic() - started
            gain = timing.ratio(pairs.totals) if is_speed else 1 / (pairs.memory_ratio or 1.0)
            is_clear = not is_speed or abs(math.log(gain / MIN_GAIN)) > margin
            if is_clear or self.seconds_left < self._pair_s:
                break
        self._pair_s = min(self._pair_s, pairs.warm_pair_s)
        trial = _judged(comparer.check_losses(pairs, self._claim(stack)))
        speedup = timing.speedup(pairs.totals) if len(pairs.totals) >= timing.MIN_PAIRS else None
        failure = trial.failure or (self._never_pays_off(pairs) if is_speed and gain > 1 else None)
        return trial.model_copy(update={"gain": gain, "speedup": speedup, "failure": failure})

    def _never_pays_off(self, pairs: Pairs) -> Reason | None:
        if pairs.baseline.runs[0].compiles or not pairs.candidate.runs[0].compiles:
            return None
        payoff = self._comparer.payoff_of(pairs, is_faster=True)
        if payoff.hours_saved is None or payoff.hours_saved > 0:
            return None
        return because("never_pays_off", step=payoff.break_even_step, steps=payoff.total_steps)

    def _ask(
        self,
        question: str,
        stack: Stack,
        run: Callable[[], Trial],
        expected_s: float | None,
        launcher: Launcher | None = None,
    ) -> Trial:
        """A question without an expected time is asked whatever the budget."""

        def guarded() -> Trial:
            catalog = self.launcher.context.catalog
            entries = (catalog[rule] for rule in stack.rules if rule in catalog)
            compiling_s = max((entry.startup_s for entry in entries), default=0)
            usual_s = self._first_steps_s + self._chosen_steps_s
            limit = _HANG_FACTOR * usual_s + _HANG_ALLOWANCE_S + _COMPILE_FACTOR * compiling_s
            allowed = math.inf if expected_s is None else self._require_time(expected_s)
            try:
                with (launcher or self.launcher).limited_to(min(limit, allowed)) as seconds:
                    return run()
            except ScriptFailed as error:
                if not error.timed_out:
                    crash = because("crashed", error=error, file=error.file, line=error.line)
                    return Trial(failure=crash)
                if seconds == allowed:
                    raise OutOfBudget from error
                return Trial(failure=because("hung", seconds=seconds))

        return self._journal.answer(question, guarded)

    def _require_time(self, expected_s: float) -> float:
        if (left := self.seconds_left) <= expected_s:
            raise OutOfBudget
        return left

    def _claim(self, stack: Stack) -> Claim:
        sides = stack.original, stack.version
        return claim_for(self.launcher.script, *sides, stack.edit_class, stack.edits)


def _screening(without: Stack, stack: Stack) -> str:
    return f"screen {without.version.key} {stack.version.key}"


def _judged(equivalence: Equivalence) -> Trial:
    if equivalence.status == "different":
        failure = because("trains_differently", difference=equivalence.causes[0])
        return Trial(failure=failure, verdict="incorrect")
    if equivalence.status == "unknown":
        failure = because("unverified", doubt=equivalence.causes[0])
        return Trial(failure=failure, verdict="inconclusive", unverified=True)
    return Trial()


def _is_hopeless_or_decided(speedup: Speedup) -> bool:
    """More runs are wasted on a stack that shows no sign of a gain."""
    return is_decided(speedup) or speedup.estimate < 1 or speedup.high < 1 + NOTICEABLE
