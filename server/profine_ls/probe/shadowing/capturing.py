"""Captures real calls of the units while the script trains."""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import os
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import CodeType, FrameType, GeneratorType
from typing import Any, Callable

import torch

from ..frames import ProjectPaths, frames_from
from ..hub.tracing import Interest, Listener
from ..queries import autocast_dtypes, is_in_backward
from ..wire.shadows import Unit, first_line_of
from .state import MAX_BYTES, State, size_of

ENOUGH_CALLS = 16
_AT_START_UP, _WITHOUT_GRADIENTS = 3, 4
_MAX_OBJECTS, _MAX_KEPT_BYTES = 512, 1 << 20
_MAX_SEEN = 100_000


@dataclass(eq=False)
class Call:
    state: State
    code: CodeType
    namespace: dict[str, Any]
    step: int
    has_gradients: bool
    autocast: dict[str, Any]
    iterators: set[str]  # These variables were generators of a module's tensors, and are lists.
    items: int | None = None  # If its result is an iterator, this many items are compared.
    # These outcomes of the original serve all edits. The key tells whether their rows are sorted.
    outcomes: dict[bool, tuple[Any, float]] = field(default_factory=dict)  # Each has its seconds.
    draws: dict[bool, list[Any]] = field(default_factory=dict)


@dataclass
class Construction:
    code: CodeType
    variables: dict[str, Any]  # These are the constructor's, at its end.


class Captured:
    """Chooses and holds the calls of one unit."""

    def __init__(self, unit: Unit) -> None:
        self.unit, self.calls = unit, list[Call]()
        self._in_step, self._seen = Counter[int](), set[int]()
        self._repeats = 0
        self.callers: set[frozenset[Unit]] = set()  # Each holds the units under way at one call.

    @property
    def repeated(self) -> float:
        return self._repeats / max(1, sum(self._in_step.values()))

    def wants(self, step: int, variables: dict[str, Any]) -> bool:
        """Count a call. Of each step's many, the first is wanted, and one that moves about."""
        self._in_step[step] += 1
        self._note_repeat(variables)
        if self.calls and sum(call.state.bytes for call in self.calls) > 4 * MAX_BYTES:
            return False
        number, mode = self._in_step[step], torch.is_grad_enabled()
        alike = [call for call in self.calls if call.has_gradients == mode]
        if step == 0:
            return len(alike) < _AT_START_UP
        is_rare = len(alike) < _WITHOUT_GRADIENTS and (len(alike) < len(self.calls) or not alike)
        is_chosen = number in (1, 1 + 7 * step % max(1, self._in_step[step - 1]))
        return is_rare or (is_chosen and len(self.calls) < ENOUGH_CALLS)

    def _note_repeat(self, variables: dict[str, Any]) -> None:
        if all(map(is_constant, variables.values())) and len(self._seen) < _MAX_SEEN:
            key = hash(tuple(variables.values()))
            self._repeats += key in self._seen
            self._seen.add(key)


class Capturer(Listener):
    hears_everywhere = True

    def __init__(
        self, units: Sequence[Unit], paths: ProjectPaths, steps: Callable[[], int]
    ) -> None:
        self.captured = {unit: Captured(unit) for unit in units}
        self.constructions: list[Construction] = []
        self._paths, self._steps, self._pid = paths, steps, os.getpid()
        self._open: dict[tuple[int, Unit], Call | None] = {}  # The number is the frame's id.
        self._lock = threading.RLock()

    def interest_in(self, code: CodeType) -> Interest:
        if self._paths[code.co_filename] is None:
            return None
        if any(not unit.is_function for unit in self._units_in(code)):
            return "lines"
        return "calls" if code.co_name == "__init__" or self._units_in(code) else None

    def on_call(self, frame: FrameType) -> None:
        for unit in self._units_in(frame.f_code):
            if unit.is_function and _has_just_begun(frame):
                self._begin(unit, frame, dict(frame.f_locals))

    def on_line(self, frame: FrameType) -> None:
        for unit in (unit for unit in self._units_in(frame.f_code) if not unit.is_function):
            if not unit.first_line <= frame.f_lineno <= unit.last_line:
                self._end(unit, frame)
            elif (id(frame), unit) not in self._open:
                variables, names = frame.f_locals, _names_in(frame.f_code.co_filename, unit)
                self._begin(unit, frame, {n: variables[n] for n in names if n in variables})

    def on_return(self, frame: FrameType, result: Any) -> None:
        for unit in self._units_in(frame.f_code):
            self._end(unit, frame)
        if frame.f_code.co_name == "__init__" and len(self.constructions) < _MAX_OBJECTS:
            kept = {name: value for name, value in frame.f_locals.items() if not _is_large(value)}
            self.constructions.append(Construction(frame.f_code, kept))

    @functools.cache  # noqa: B019 (There is one capturer, which lasts as long as the process.)
    def _units_in(self, code: CodeType) -> list[Unit]:
        path = self._paths[code.co_filename]
        return [
            unit
            for unit in self.captured
            if unit.file == path and _scope_of(code.co_filename, unit) == _identity(code)
        ]

    def _begin(self, unit: Unit, frame: FrameType, variables: dict[str, Any]) -> None:
        self._open[id(frame), unit] = None
        if os.getpid() != self._pid or is_in_backward():
            return
        with self._lock:
            captured, stack = self.captured[unit], set(map(id, frames_from(frame)))
            captured.callers.add(frozenset(u for own, u in list(self._open) if own in stack))
            if not captured.wants(self._steps(), variables):
                return
            iterators = {name for name, value in variables.items() if _lists_tensors(value)}
            variables.update({name: _listed(variables[name]) for name in iterators})
            earlier = captured.calls[-1].state if captured.calls else None
            code = frame.f_code if unit.is_function else _code_of(frame.f_code.co_filename, unit)
            state = State(variables, code, frame.f_globals, self._is_own, earlier)
            modes = torch.is_grad_enabled(), autocast_dtypes()
            call = Call(state, frame.f_code, frame.f_globals, self._steps(), *modes, iterators)
            self._open[id(frame), unit] = call

    def _end(self, unit: Unit, frame: FrameType) -> None:
        call = self._open.pop((id(frame), unit), None)
        if call and self._steps() <= call.step + 1:  # A longer one is the training itself.
            self.captured[unit].calls.append(call)

    def _is_own(self, code: CodeType) -> bool:
        return self._paths[code.co_filename] is not None


def is_constant(value: Any) -> bool:
    if type(value) is tuple:
        return len(value) < 100 and all(map(is_constant, value))
    return isinstance(value, (type(None), bool, int, float, str, torch.dtype, torch.device))


@functools.cache
def parsed(filename: str) -> ast.Module:
    return ast.parse("".join(linecache.getlines(filename)))


def _identity(code: CodeType) -> tuple[str, int]:
    return code.co_name, 0 if code.co_name == "<module>" else code.co_firstlineno


@functools.cache
def _scope_of(filename: str, unit: Unit) -> tuple[str, int]:
    """Return the name and the first line of the code that runs a unit's statements."""
    functions = [node for node in ast.walk(parsed(filename)) if isinstance(node, ast.FunctionDef)]
    around = [
        (function.name, first_line_of(function))
        for function in functions
        if first_line_of(function) <= unit.first_line <= (function.end_lineno or 0)
        if (first_line_of(function) == unit.first_line) == unit.is_function
    ]
    return around[-1] if around else ("<module>", 0)


@functools.cache
def _names_in(filename: str, unit: Unit) -> list[str]:
    nodes = (node for each in unit.statements_in(parsed(filename)) for node in ast.walk(each))
    return sorted({node.id for node in nodes if isinstance(node, ast.Name)})


@functools.cache
def _code_of(filename: str, unit: Unit) -> CodeType:
    return compile(ast.Module(unit.statements_in(parsed(filename)), []), filename, "exec")


def _has_just_begun(frame: FrameType) -> bool:
    """Return False for a generator that resumes."""
    code = frame.f_code
    return not code.co_flags & inspect.CO_GENERATOR or frame.f_lineno == code.co_firstlineno


def _lists_tensors(value: Any) -> bool:
    code = value.gi_code if type(value) is GeneratorType and value.gi_frame else None
    return code in (torch.nn.Module.parameters.__code__, torch.nn.Module.buffers.__code__)


def _listed(generator: Any) -> list[Any]:
    """List what a module's generator will yield, without using it up."""
    return list(getattr(torch.nn.Module, generator.__name__)(**generator.gi_frame.f_locals))


def _is_large(value: Any) -> bool:
    is_tensor = isinstance(value, torch.Tensor)
    return is_tensor and value.device.type != "cpu" and size_of(value) > _MAX_KEPT_BYTES
