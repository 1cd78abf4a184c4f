"""Watches a few steps closely to record their facts. It slows the script, so it comes late."""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
import weakref
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import CodeType, FrameType
from typing import Any, Callable, NamedTuple

import torch
import torch.utils.checkpoint
from torch.distributions import Distribution
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten

from ..frames import PROBE_FOLDER, Instruction, ProjectPaths, first_argument, frames_from, site_of
from ..hub.compiler import has_compiled
from ..hub.torch_hooks import around_updates
from ..hub.tracing import Interest, Listener
from ..imports import ProjectFiles
from ..inventory import Inventory
from ..wire.facts import Event, EventKind, Facts, Frame, LoaderFacts, Variable
from . import operators
from .objects import Loaders, can_be_pickled, describe_framework, describe_model, describe_optimizer
from .repeats import Repeats
from .samples import describe_samples
from .usage import MODULE_CALL, NEXT_BATCH, autocast_types
from .variables import WatchedVariable, values_in

_ENTER_AUTOCAST = torch.autocast.__enter__.__code__
_REPLAY = inspect.unwrap(torch.cuda.CUDAGraph.replay).__code__
_CHECKPOINT = inspect.unwrap(torch.utils.checkpoint.checkpoint).__code__
_WATCHED_CALLS = set(map(id, (MODULE_CALL, NEXT_BATCH, _ENTER_AUTOCAST, _REPLAY, _CHECKPOINT)))
_VALIDATORS = (Distribution.__init__.__code__, Distribution._validate_sample.__code__)
_OPTIMIZERS = os.path.dirname(inspect.getfile(torch.optim))
_TORCH = os.path.dirname(inspect.getfile(torch))
_STEPPING = (_OPTIMIZERS, os.path.join(_TORCH, "_compile.py"), os.path.join(_TORCH, "_dynamo"))
_DISPATCH = (PROBE_FOLDER, inspect.getfile(torch.overrides), inspect.getfile(torch._tensor))


class _Frame:
    def __init__(self, number: int, file: str, code: CodeType, caller: _Place | None) -> None:
        self.number, self.file, self.code, self.caller = number, file, code, caller
        self.in_loader = False
        self.steps_of_lines: dict[int, set[int]] = defaultdict(set)
        self.variables: dict[str, WatchedVariable] = defaultdict(WatchedVariable)


class _Place(NamedTuple):
    frame: _Frame
    site: Instruction
    direct: bool


class _Calls(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, on_call: Callable[..., Any]) -> None:
        super().__init__()
        self._on_call = on_call

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._on_call(function, args, kwargs or {})


class FactObserver(Listener):
    def __init__(self, files: ProjectFiles, inventory: Inventory, loaders: Loaders) -> None:
        self.steps = 0
        self._files, self._paths = files, ProjectPaths(files)
        self._inventory, self._known_loaders = inventory, loaders
        self._frames: dict[Any, _Frame] = {}
        self._running: dict[FrameType, _Frame] = {}
        # The key is an event's kind, place and subject. The value is the steps that had it.
        self._events: dict[tuple[EventKind, _Place, Any], set[int]] = defaultdict(set)
        # These are the settings that each optimizer has had.
        self._settings: dict[int, set[str]] = defaultdict(set)
        self._loaders: list[LoaderFacts] = []
        # Each loader has its dataset and functions here.
        self._sources: list[tuple[Any, Any, Any]] = []
        # These are each loader's latest tensors.
        self._batches: dict[int, list[weakref.ref[Any]]] = {}
        self._repeats = Repeats()
        self._sigmoids: dict[Any, _Place] = {}
        self._shapes: dict[_Place, dict[int, set[Any]]] = defaultdict(lambda: defaultdict(set))
        self._numbers: dict[_Place, dict[int, set[Any]]] = defaultdict(lambda: defaultdict(set))

    def start(self) -> None:
        self.listen()
        for frame in self._paths.running_frames():
            self._enter(frame)
        around_updates(self._see_update, lambda *_: None)
        _Calls(self._on_operator).__enter__()

    def step_ended(self) -> None:
        self.steps += 1
        self._sigmoids.clear()

    def _see_update(self, optimizer: Any, *_: Any) -> None:
        if self.is_listening:
            groups = optimizer.param_groups
            settings = [[v for k, v in g.items() if k not in ("params", "lr")] for g in groups]
            with _unobserved():
                self._settings[id(optimizer)].add(repr(settings))
            self._note(
                "update", self._place(sys._getframe(), (*_DISPATCH, *_STEPPING)), id(optimizer)
            )

    def summary(self, options: list[str]) -> Facts:
        self.stop_listening()
        # The mode slows every operator. One that is handling a call cannot be left.
        if isinstance(torch.overrides._get_current_function_mode(), _Calls):
            torch.overrides._pop_mode()
        whole_steps = set(range(self.steps))  # What follows the last of them is no step.
        for place in self._places_with_varying_numbers():
            self._events["varying_number", place, None] = whole_steps
        for place in filter(None, self._repeats.places()):
            self._events["repeated", place, None] = whole_steps
        inventory = self._inventory
        models = list(inventory.models.values())
        optimizers = {key: o for key, o in inventory.optimizers.items() if key in self._settings}
        framework, settings = describe_framework(inventory, options)
        owners = {id(part): n for n, model in enumerate(models) for part in model.modules()}
        subjects = {**owners, **{key: n for n, key in enumerate(optimizers)}}
        events: dict[tuple[EventKind, _Place, Any], set[int]] = defaultdict(set)
        for (kind, place, subject), steps in self._events.items():
            number = subject if kind.startswith("batch") else subjects.get(subject)
            is_inner = kind == "update" and number is None  # One optimizer may step another.
            if steps & whole_steps and not is_inner:
                events[kind, place, number] |= steps
        shapes = ({frozenset(s) for s in by_step.values()} for by_step in self._shapes.values())
        return Facts(
            steps=self.steps,
            shapes=max(map(len, shapes), default=0),
            compiled=has_compiled(),
            frames=[_describe_frame(frame, models, whole_steps) for frame in self._frames.values()],
            events=[
                Event(
                    kind,
                    at.frame.number,
                    at.site.describe(),
                    at.direct,
                    subject,
                    not steps >= whole_steps,
                )
                for (kind, at, subject), steps in events.items()
            ],
            models=[describe_model(inventory, model) for model in models],
            optimizers=[
                describe_optimizer(inventory, optimizer, steady=len(self._settings[key]) < 2)
                for key, optimizer in optimizers.items()
            ],
            loaders=list(self._described_loaders()),
            configuration=self._files.configuration(),
            imported=self._files.imported(),
            framework=framework,
            settings=settings,
            cores=len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count(),
        )

    def interest_in(self, code: CodeType) -> Interest:
        if self._paths[code.co_filename] is not None:
            return "lines"
        return "calls" if id(code) in _WATCHED_CALLS else None

    def on_call(self, frame: FrameType) -> None:
        code = frame.f_code
        if self._paths[code.co_filename] is not None:
            self._enter(frame)
            with _unobserved():
                self._see_module(frame, first_argument(frame), frame.f_locals.values())
                self._repeats.see_call(frame)
        elif code is MODULE_CALL:
            with _unobserved():
                given = frame.f_locals
                self._see_module(frame, given["self"], (*given["args"], *given["kwargs"].values()))
        elif code is _CHECKPOINT:
            self._note("checkpoint", self._place(frame))
        elif code is _REPLAY:
            self._note("replay", self._place(frame))
        elif code is _ENTER_AUTOCAST and not getattr(frame.f_locals["self"], "_enabled", True):
            self._note("autocast_off", self._place(frame))

    def on_line(self, frame: FrameType) -> None:
        if frame in self._running:
            self._running[frame].steps_of_lines[frame.f_lineno].add(self.steps)

    def on_return(self, frame: FrameType, result: Any) -> None:
        with _unobserved():
            if ended := self._running.pop(frame, None):
                self._repeats.see_return(frame, ended.caller, self.steps, result)
            elif frame.f_code is NEXT_BATCH and torch.is_grad_enabled():
                self._see_batch(frame, result)

    def _enter(self, frame: FrameType) -> None:
        caller = self._place(frame.f_back)
        key = (caller[:2] if caller else None, frame.f_code)
        if key not in self._frames:
            file = self._paths[frame.f_code.co_filename]
            self._frames[key] = _Frame(len(self._frames), file, frame.f_code, caller)
            self._frames[key].in_loader = any(f.f_code is NEXT_BATCH for f in frames_from(frame))
        self._running[frame] = self._frames[key]

    def _place(
        self,
        start: FrameType | None,
        passing: tuple[str, ...] = _DISPATCH,
        outside_optimizers: bool = False,
    ) -> _Place | None:
        """Return the project's innermost running line. Files in `passing` only hand a call on."""
        direct = True
        for frame in frames_from(start):
            if (known := self._running.get(frame)) is not None:
                return _Place(known, site_of(known.file, frame), direct)
            filename = frame.f_code.co_filename
            if outside_optimizers and filename.startswith(_OPTIMIZERS):
                return None
            direct = direct and filename.startswith(passing)
        return None

    def _note(self, kind: EventKind, place: _Place | None, subject: int | None = None) -> None:
        if place is not None:
            self._events[kind, place, subject].add(self.steps)

    def _see_module(self, frame: FrameType, module: Any, inputs: Any) -> None:
        """Record a call of a module that has parameters, or of one of its methods."""
        is_built = isinstance(module, torch.nn.Module) and "_modules" in vars(module)
        if not is_built or next(module.parameters(), None) is None:
            return
        if (place := self._place(frame.f_back)) is None:
            return
        self._inventory.see_call(module)
        if not (torch.is_grad_enabled() and any(p.requires_grad for p in module.parameters())):
            self._note("inference", place, id(module))
            return
        self._note("forward", place, id(module))
        if autocast_types():
            self._note("autocast", place, id(module))
        tensors = (tensor for given in inputs for tensor in operators.tensors_in(given))
        self._shapes[place][self.steps].add(tuple(tuple(tensor.shape) for tensor in tensors))

    def _see_batch(self, frame: FrameType, batch: Any) -> None:
        iterator = frame.f_locals["self"]
        if (loader := self._known_loaders.behind(iterator)) is None:
            return
        if loader not in self._loaders:
            self._loaders.append(loader)
            starter = getattr(iterator, "_worker_init_fn", None)
            self._sources.append((iterator._dataset, iterator._collate_fn, starter))
        number = self._loaders.index(loader)
        self._note("batch", self._place(frame), number)
        parts = tree_flatten(dict(batch) if isinstance(batch, Mapping) else batch)[0]
        self._batches[number] = [weakref.ref(p) for p in parts if isinstance(p, torch.Tensor)]

    def _described_loaders(self) -> Iterator[LoaderFacts]:
        for loader, (dataset, collate, starter) in zip(self._loaders, self._sources):
            samples = None
            if not (loader.iterable or starter):  # Asking those may not be safe.
                with _unobserved():
                    samples = describe_samples(dataset)
            can_be_spawned = can_be_pickled((dataset, collate, starter))
            yield replace(loader, samples=samples, can_be_spawned=can_be_spawned)

    def _on_operator(self, function: Any, args: Any, kwargs: Any) -> Any:
        name = operators.name_of(function)
        is_backward = name == "backward" or (name == "grad" and not kwargs.get("create_graph"))
        place = None
        if self.is_listening:
            place = self._place(sys._getframe(), outside_optimizers=not is_backward)
        if place is None:
            return function(*args, **kwargs)
        version = None
        with _unobserved():
            self._see_operator(place, name, args, kwargs)
            if is_backward:
                self._see_backward(place)
            if args and isinstance(args[0], torch.Tensor) and args[0].grad_fn is not None:
                version = args[0]._version
        result = function(*args, **kwargs)
        with _unobserved():
            if any(tensor.grad_fn is not None for tensor in operators.tensors_in(result)):
                self._note("differentiable", place)
                if getattr(result, "dtype", None) is torch.float64:
                    self._note("float64", place)
                if name == "sigmoid":
                    self._sigmoids[result.grad_fn] = place
            if version is not None and version != args[0]._version:
                self._note("in_place", place)
        return result

    def _see_operator(self, place: _Place, name: str, args: Any, kwargs: Any) -> None:
        for kind in operators.kinds_of_call(name, args, kwargs):
            self._note("validation" if kind == "read" and _is_validating() else kind, place)
            if kind == "probabilities":
                self._note("sigmoid", self._sigmoids.get(operators.maker_of(args[0])))
        if operators.goes_to_a_device(name, args, kwargs):
            whole = args[0] if args[0]._base is None else args[0]._base
            for number, batch in self._batches.items():
                if any(part() is whole or part() is args[0] for part in batch):
                    self._note("batch_copy", place, number)
        if numbers := operators.numbers_in(args, kwargs):
            self._numbers[place][self.steps].add(numbers)

    def _see_backward(self, place: _Place) -> None:
        self._note("backward", place)
        for frame in frames_from(sys._getframe()):
            if frame in self._running:
                for name, value in values_in(frame):
                    with contextlib.suppress(Exception):  # Any of the user's objects may raise.
                        self._running[frame].variables[name].see(value)

    def _places_with_varying_numbers(self) -> Iterator[_Place]:
        """Yield the places whose Python numbers differ between steps with the same input shapes."""
        shapes = [
            [by_step.get(step) for by_step in self._shapes.values()] for step in range(self.steps)
        ]
        for place, by_step in self._numbers.items():
            steps = [step for step in by_step if step < self.steps]
            pairs = ((a, b) for a in steps for b in steps if a < b and shapes[a] == shapes[b])
            if any(by_step[a] != by_step[b] for a, b in pairs):
                yield place


@contextlib.contextmanager
def _unobserved() -> Iterator[None]:
    """Hide the probe's own use of tensors, and keep its exceptions from reaching the script."""
    with contextlib.suppress(Exception), torch._C.DisableTorchFunction():
        yield


def _is_validating() -> bool:
    return any(frame.f_code in _VALIDATORS for frame in frames_from(sys._getframe()))


def _describe_frame(frame: _Frame, models: list[Any], whole_steps: set[int]) -> Frame:
    return Frame(
        file=frame.file,
        name=frame.code.co_name,
        first_line=frame.code.co_firstlineno,
        caller=frame.caller.frame.number if frame.caller else None,
        called_at=frame.caller.site.describe() if frame.caller else None,
        in_loader=frame.in_loader,
        lines=sorted(n for n, seen in frame.steps_of_lines.items() if seen & whole_steps),
        occasional=[n for n, seen in frame.steps_of_lines.items() if not seen >= whole_steps],
        variables={
            name: Variable(
                kind=variable.kind,
                varies=variable.varies,
                models=[n for n, model in enumerate(models) if id(model) in variable.modules],
                has_parameters=variable.has_parameters,
            )
            for name, variable in frame.variables.items()
        },
    )
