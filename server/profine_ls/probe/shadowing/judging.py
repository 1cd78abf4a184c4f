"""Judges one rewritten unit: on each captured call, by its distribution if need be, and by time."""

from __future__ import annotations

import contextlib
import signal
import statistics
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

from ..clock import now
from ..conditions.draws import Draws
from ..conditions.dropout import DropoutRecorder
from ..devices.torch_device import Device
from ..hub.patching import Scope
from ..imports import is_installed
from ..wire.shadows import Judged, Mismatch, Rewritten, Status
from . import comparing, distribution, ranges
from .building import Installation, OtherParameters, Side
from .calling import GRADIENT, RESULT, Caller, Outcome, TooSlow, next_draws, reseed
from .capturing import Call
from .describing import arguments_of
from .drawing import Pairs
from .state import State

_COMPARING_S, _TIMING_S, _TIMED_PASSES = 1.0, 0.6, 3
_FEWEST_CALLS = 3
_FEWEST_DRAWS, _MANY_DRAWS, _MAX_DRAWS, _MAX_DRAWN_CALLS = 125, 500, 2500, 3
_EARLY_MARGIN = 1.3  # A gross mistake shows in a few draws, which must then leave no doubt.
_WANTED_DRAWS_A_SECOND = 250  # A slower original gets more time.
_PATIENCE = 8  # A slow original may take this many times the usual time for the fewest draws.
_LIMIT_S = 90  # It leaves time to compile.
_OFTEN = 0.5
_OF_VALUES = ("shadow_other_values", "shadow_other_thing", "shadow_other_distribution")
_WATCHED_MODULES = ("time", "random", "torch", "torch.cuda", "numpy.random")


class _Verdict(Exception):
    def __init__(self, status: Status, mismatch: Mismatch, call: Call | None = None) -> None:
        arguments = (
            f"at step {call.step + 1}, with {arguments_of(call) or 'no data'}" if call else ""
        )
        self.status, self.mismatch = status, replace(mismatch, arguments=arguments)


class _SlightVerdict(_Verdict):
    """It took many draws to show this difference."""


class Judge:
    def __init__(
        self,
        rewritten: Rewritten,
        calls: Sequence[Call],
        installation: Installation,
        device: Device,
    ) -> None:
        self._calls, self._installation, self._device = _ends_first(calls), installation, device
        self._original = Caller(Side(rewritten, None), device, sorts_rows=False)
        self._side = Side(rewritten, installation.trees[rewritten.after.file])
        self._judged, self._has_gradients = Judged(rewritten, "same"), False

    def judged(self, draws_s: float, repeated: float) -> Judged:
        """Judge the unit. In the real run, the share `repeated` of its calls were repeats."""
        try:
            with _time_limit(_LIMIT_S + 2 * _PATIENCE * draws_s):
                with _steady_dropout():
                    self._compare_in_any_order(draws_s)
                self._time(keeps_caches=repeated >= _OFTEN)
        except _Verdict as verdict:
            # A new object starts from nothing, while the original's has been trained.
            if self._installation.rebuilt and verdict.mismatch.kind in _OF_VALUES:
                mismatch = Mismatch("shadow_rebuilds", self._installation.rebuilt)
                return replace(self._judged, status="unknown", mismatch=mismatch)
            return replace(self._judged, status=verdict.status, mismatch=verdict.mismatch)
        except TooSlow:
            return replace(self._judged, status="unknown", mismatch=Mismatch("shadow_too_slow"))
        except OtherParameters as error:
            mismatch = Mismatch("shadow_other_parameters", detail=str(error))
            return replace(self._judged, status="unknown", mismatch=mismatch)
        return self._judged

    def _compare_in_any_order(self, draws_s: float) -> None:
        try:
            self._compare(draws_s)
        except _Verdict as as_given:
            # Another order is a gross difference. A slight one must not get a second chance.
            is_gross = as_given.status == "different" and not isinstance(as_given, _SlightVerdict)
            if self._side.is_block or not (
                is_gross and as_given.mismatch.subject.startswith(RESULT)
            ):
                raise
            self._original.sorts_rows = True
            try:
                self._compare(draws_s)
            except _Verdict:
                raise as_given from None
            self._judged.in_another_order = True

    def _compare(self, draws_s: float) -> None:
        olds = self._outcomes_of_the_original()
        with self._rewrite() as caller:
            news = [caller.outcome(call, seed) for seed, call in enumerate(self._calls)]
        self._judged.calls, parted = len(olds), []
        self._has_gradients = any(name.startswith(GRADIENT) for old in olds for name in old.leaves)
        for seed, (call, old, new) in enumerate(zip(self._calls, olds, news)):
            mismatch = comparing.difference(old, new, bool(call.autocast))
            if mismatch and (
                comparing.difference_in_kind(old, new) or not self._draws(call, seed, old)
            ):
                raise _Verdict("different", mismatch, call)
            # Equal results from other random numbers may be luck, as when an event is rare.
            if mismatch or old.next_draws != new.next_draws:
                parted.append((call, call.state.narrowed([*old.changed, *new.changed]), old))
        if parted:
            self._compare_distributions(parted, draws_s)

    def _outcomes_of_the_original(self) -> list[Outcome]:
        """Call the original for a while, and keep only the calls that there was time for."""
        outcomes, spent_s, mode = list[Outcome](), 0.0, self._original.sorts_rows
        for seed, call in enumerate(self._calls):
            if len(outcomes) >= _FEWEST_CALLS and spent_s > _COMPARING_S:
                break
            if mode not in call.outcomes:
                started = now()
                call.outcomes[mode] = self._original.outcome(call, seed), now() - started
                call.state.note_what_the_original_set()
            outcome, seconds = call.outcomes[mode]
            outcomes.append(outcome)
            spent_s += seconds
        self._calls = self._calls[: len(outcomes)]
        if all(outcome.raised for outcome in outcomes):
            cause = f"{type(outcomes[0].raised).__name__}: {outcomes[0].raised}"
            raise _Verdict("unknown", Mismatch("shadow_original_fails", detail=cause[:200]))
        return outcomes

    def _draws(self, call: Call, seed: int, old: Outcome) -> bool:
        """Return whether the original drew random numbers. It must repeat itself when seeded."""
        again = self._original.outcome(call, seed)
        if unlike := comparing.difference(old, again, bool(call.autocast)):
            raise _Verdict("unknown", Mismatch("shadow_unrepeatable", unlike.subject))
        reseed(seed, call.state, self._device)
        return next_draws(call.state, self._device) != old.next_draws

    def _compare_distributions(
        self, parted: Sequence[tuple[Call, State, Outcome]], draws_s: float
    ) -> None:
        each_s = min(old.seconds for *_, old in parted) + 3e-4
        if _FEWEST_DRAWS * each_s > _PATIENCE * draws_s:
            raise _Verdict("unknown", Mismatch("shadow_too_slow_to_draw"))
        draws_s = max(draws_s, min(_PATIENCE * draws_s, _WANTED_DRAWS_A_SECOND * draws_s * each_s))
        drawn = [
            Pairs(self._calls.index(call), call, state, self._original, self._rewrite)
            for call, state, _ in parted
        ]
        chosen = drawn[: min(_MAX_DRAWN_CALLS, max(1, int(draws_s / each_s / _MANY_DRAWS)))]
        _tested(chosen, _FEWEST_DRAWS, draws_s, _EARLY_MARGIN)
        self._judged.sensitivity = _tested(chosen, _MAX_DRAWS, draws_s, margin=1.0) or None
        self._compare_ranges(chosen[0].call, sum(len(pairs.old) for pairs in chosen))
        # The other calls get a few draws each, which show a special case for some inputs.
        deadline = now() + draws_s
        for pairs in drawn[len(chosen) :]:
            if now() < deadline:
                _tested([pairs], _FEWEST_DRAWS, draws_s, _EARLY_MARGIN)
        self._judged.calls = sum(bool(pairs.old) for pairs in drawn)
        self._judged.draws = sum(len(pairs.old) for pairs in drawn)
        self._judged.status = "same_in_distribution"

    def _compare_ranges(self, call: Call, draws: int) -> None:
        with ranges.noted() as old:
            self._original.outcome(call, seed=0)
        with self._rewrite() as caller, ranges.noted() as new:
            caller.outcome(call, seed=0)
        if change := ranges.unseen_change(old, new, draws):
            raise _Verdict("unknown", change)

    def _time(self, keeps_caches: bool) -> None:
        """Time both sides in turns. A cache counts only if the real calls repeat too."""
        passes: tuple[list[list[float]], list[list[float]]] = [], []
        deadline, mode = now() + _TIMING_S, self._original.sorts_rows
        usual_s = statistics.median(call.outcomes[mode][1] for call in self._calls)
        self._calls = self._calls[: max(_FEWEST_CALLS, int(_TIMING_S / 2 / usual_s))]
        while len(passes[0]) < _TIMED_PASSES and not (len(passes[0]) > 1 and now() > deadline):
            passes[0].append(self._seconds(self._original))
            with self._rewrite() as caller:
                passes[1].append(self._seconds(caller))
                if keeps_caches:
                    passes[1].append(self._seconds(caller))
        # The first call pays for compiling, and for whatever else is done once.
        least = [[min(times) for times in zip(*side)][len(self._calls) > 1 :] for side in passes]
        before_ms, after_ms = (1000 * sum(side) / len(side) for side in least)
        self._judged.before_ms, self._judged.after_ms = before_ms, after_ms

    def _seconds(self, caller: Caller) -> list[float]:
        calls = enumerate(self._calls)
        return [caller.seconds(call, seed, self._has_gradients) for seed, call in calls]

    @contextlib.contextmanager
    def _rewrite(self) -> Iterator[Caller]:
        self._side.forget()
        with contextlib.ExitStack() as installed, _libraries_guarded():
            for call in reversed(self._calls):
                installed.callback(call.state.restore)
            try:
                spared = installed.enter_context(self._installation.in_place())
                yield Caller(self._side, self._device, self._original.sorts_rows, spared)
            except (_Verdict, OtherParameters):
                raise
            except Exception as error:  # Its set-up and its decorators may raise anything.
                raise _Verdict("unknown", comparing.raising(error, None)) from error


def _tested(drawn: Sequence[Pairs], most: int, seconds: float, margin: float) -> float:
    """Draw up to `most` times for each call, test the draws, and return the test's sensitivity."""
    for pairs in drawn:
        if mismatch := pairs.add(_FEWEST_DRAWS, most, seconds / len(drawn)):
            raise _Verdict("different", mismatch, pairs.call)
    found = distribution.tested([pairs.sample for pairs in drawn], margin)
    if found.mismatch:
        verdict = _SlightVerdict if most > _FEWEST_DRAWS else _Verdict
        raise verdict("different", found.mismatch, drawn[found.worst].call)
    return found.sensitivity


def _ends_first(calls: Sequence[Call]) -> list[Call]:
    """Order the calls so that the first few are from far apart."""
    order = sorted(range(len(calls)), key=lambda number: f"{number:08b}"[::-1])
    return [calls[number] for number in order]


@contextlib.contextmanager
def _steady_dropout() -> Iterator[None]:
    hooks = Scope()
    hooks.run(DropoutRecorder(Draws()).install)
    try:
        yield
    finally:
        hooks.close()


@contextlib.contextmanager
def _libraries_guarded() -> Iterator[None]:
    """Refuse a rewrite that replaces a library's function, such as the clock."""
    modules = [sys.modules[name] for name in _WATCHED_MODULES if name in sys.modules]
    functions = {module: _functions_of(module) for module in modules}
    try:
        yield
    finally:
        replaced = [
            (module, name, function)
            for module, known in functions.items()
            for name, function in known.items()
            if _is_of_the_rewrite(vars(module).get(name), function)
        ]
        for module, name, function in replaced:
            setattr(module, name, function)
    for module, name, _ in replaced:
        raise _Verdict("different", Mismatch("shadow_patches", f"{module.__name__}.{name}"))


def _is_of_the_rewrite(found: Any, earlier: Any) -> bool:
    """Return whether a function was replaced, other than by torch as its compiler loads."""
    code = getattr(found, "__code__", None)
    return found is not earlier and not (code and is_installed(code.co_filename))


def _functions_of(module: ModuleType) -> dict[str, Callable[..., Any]]:
    return {name: value for name, value in vars(module).items() if callable(value)}


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    def interrupt(*_: object) -> None:
        raise TooSlow

    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    usual = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, usual)
