"""Makes one shadow call, and reads all that it did."""

from __future__ import annotations

import contextlib
import itertools
import random
import sys
import threading
import traceback
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, Callable

import torch

from ..clock import now
from ..devices.torch_device import Device
from ..evidence.updates import leaves_of
from ..frames import frames_from
from .building import REWRITE, Side
from .capturing import Call
from .rows import with_sorted_rows
from .state import MISSING, Part, Slot, State
from .values import Leaves, leaves_in

RESULT, GRADIENT = "the result", "the gradient of "
_MAX_ITEMS, _ITERATING_S = 256, 0.05


class TooSlow(BaseException):
    """It is raised inside a rewrite that does not end, which must not be able to catch it."""


@dataclass
class Outcome:
    seconds: float = 0.0
    leaves: Leaves = field(default_factory=dict)  # These are results, changes and gradients.
    earlier: Leaves = field(default_factory=dict)  # What has changed had these leaves before.
    changed: list[Part] = field(default_factory=list)
    new_variables: set[str] = field(default_factory=set)
    next_draws: tuple[float, ...] = ()  # They tell how far the call took each random generator.
    is_lazy: bool = False
    leaves_a_thread: bool = False
    raised: Exception | None = None
    line: int | None = None  # The rewrite raised here.


class Caller:
    def __init__(
        self, side: Side, device: Device, sorts_rows: bool, spared: Collection[Slot] = ()
    ) -> None:
        self._side, self._device, self._spared = side, device, spared
        self.sorts_rows = sorts_rows

    def outcome(self, call: Call, seed: int, state: State | None = None) -> Outcome:
        state, outcome = state or call.state, Outcome()
        result = self._run(call, state, seed, outcome)
        if outcome.raised is not None:
            return outcome
        outcome.next_draws = next_draws(state, self._device)
        with torch.enable_grad():
            outcome.leaves = self._leaves(result, state)
            for part, name, before, after in state.changes():
                outcome.changed.append(part)
                outcome.leaves.update(leaves := leaves_in(name, after, state.names))
                outcome.earlier.update(leaves_in(name, before, state.names))
                if before is MISSING and getattr(part, "holds_variables", False):
                    outcome.new_variables.update(leaves)
            outcome.leaves.update(self._gradients(outcome, state))
        for leaves in (outcome.leaves, outcome.earlier):
            leaves.update({name: _copied(leaf) for name, leaf in leaves.items()})
        return outcome

    def seconds(self, call: Call, seed: int, with_backward: bool) -> float:
        """Time a call. Reading a large result is slow, and only a backward pass needs it."""
        if with_backward:
            return self.outcome(call, seed).seconds
        self._run(call, call.state, seed, outcome := Outcome())
        return outcome.seconds

    def _leaves(self, result: Any, state: State) -> Leaves:
        if not self._side.is_block:
            result = with_sorted_rows(result) if self.sorts_rows else result
            return leaves_in(RESULT, result, state.names)
        each = (leaves_in(name, value, state.names) for name, value in result.items())
        return {name: leaf for leaves in each for name, leaf in leaves.items()}

    def _run(self, call: Call, state: State, seed: int, outcome: Outcome) -> Any:
        state.restore(self._spared)
        given = {name: state.given(value) for name, value in state.variables.items()}
        given.update({name: iter(given[name]) for name in call.iterators})
        run = self._side.bound(call, given)
        reseed(seed, state, self._device)
        threads = set(threading.enumerate())
        with _as_it_was_called(call), self._timed(outcome):
            try:
                result = run()
                outcome.is_lazy = isinstance(result, Iterator)
                outcome.leaves_a_thread = any(map(_works, set(threading.enumerate()) - threads))
                is_listed = outcome.is_lazy or (call.items and isinstance(result, (list, tuple)))
                return _first_items(result, call) if is_listed else result
            except Exception as error:  # The code under test may raise anything.
                frames = traceback.extract_tb(error.__traceback__)
                lines = [frame.lineno for frame in frames if frame.filename == REWRITE]
                outcome.raised, outcome.line = error.with_traceback(None), (lines or [None])[-1]
        return None

    def _gradients(self, outcome: Outcome, state: State) -> Leaves:
        """Return the gradients of a fixed mix of all that the call gave."""
        tensors = [leaf for _, leaf in sorted(outcome.leaves.items()) if torch.is_tensor(leaf)]
        ends = [tensor for tensor in tensors if tensor.grad_fn is not None]
        inputs = list({id(leaf): leaf for end in ends for leaf in leaves_of(end)}.values())
        if not inputs:
            return {}
        mixes = [_mix(end) for end in ends]
        try:
            with self._timed(outcome):
                gradients = torch.autograd.grad(ends, inputs, mixes, allow_unused=True)
        except RuntimeError as error:  # The call may have made its own backward pass.
            return {"the backward pass": str(error)[:40]}
        # A leaf that the call itself made has nothing to be compared with.
        return {
            GRADIENT + state.name_of_leaf(leaf): gradient
            for leaf, gradient in zip(inputs, gradients)
            if gradient is not None and state.name_of_leaf(leaf)
        }

    @contextlib.contextmanager
    def _timed(self, outcome: Outcome) -> Iterator[None]:
        """Time work until every stream of the device has done its part."""
        self._device.synchronize()
        started = now()
        yield
        self._device.synchronize()
        outcome.seconds += now() - started


def reseed(seed: int, state: State, device: Device) -> None:
    # Each gets another seed, or Python and NumPy would give the same numbers.
    for number, generator in enumerate(_generators(state, device)):
        _seeder(generator)(1009 * seed + number)


def next_draws(state: State, device: Device) -> tuple[float, ...]:
    return tuple(
        float(torch.rand((), generator=generator, device=generator.device))
        if isinstance(generator, torch.Generator)
        else generator.random()
        for generator in _generators(state, device)
    )


def _generators(state: State, device: Device) -> list[Any]:
    found = [random, torch.default_generator, *filter(None, [sys.modules.get("numpy.random")])]
    if device.device.type == "cuda":
        found.append(torch.cuda.default_generators[device.device.index or 0])
    return [*found, *state.generators]


def _seeder(generator: Any) -> Callable[[int], object]:
    if isinstance(generator, torch.Generator):
        return generator.manual_seed  # type: ignore[no-any-return]
    if hasattr(generator, "seed"):
        return generator.seed  # type: ignore[no-any-return]
    bits = generator.bit_generator
    return lambda seed: setattr(bits, "state", type(bits)(seed).state)


@contextlib.contextmanager
def _as_it_was_called(call: Call) -> Iterator[None]:
    with contextlib.ExitStack() as modes:
        modes.enter_context(torch.set_grad_enabled(call.has_gradients))
        for device_type, dtype in call.autocast.items():
            modes.enter_context(torch.autocast(device_type, dtype))
        yield


def _works(thread: threading.Thread) -> bool:
    """Return whether a thread runs the rewrite's code. An idle thread of a pool does not."""
    frames = frames_from(sys._current_frames().get(thread.ident or 0))
    codes = [
        getattr(getattr(thread, "_target", None), "__code__", None),
        *(f.f_code for f in frames),
    ]
    return any(code and code.co_filename == REWRITE for code in codes)


def _first_items(result: Any, call: Call) -> list[Any]:
    """List the first items. The original's first call decides how many."""
    items, deadline = [], now() + _ITERATING_S
    for item in itertools.islice(result, call.items or _MAX_ITEMS):
        items.append(item)
        if call.items is None and now() > deadline:
            call.items = len(items)
            break
    call.items = call.items or _MAX_ITEMS
    return items


def _mix(end: Any) -> Any:
    generator = torch.Generator().manual_seed(end.numel())
    mix = torch.rand(end.shape, generator=generator, dtype=torch.float32, device="cpu") + 0.5
    signs = torch.randint(2, end.shape, generator=generator, device="cpu") * 2 - 1
    return (mix * signs).to(end)


def _copied(leaf: Any) -> Any:
    return leaf.detach().to("cpu", copy=True) if torch.is_tensor(leaf) else leaf
