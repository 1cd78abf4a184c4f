"""Builds a target and its inputs, and runs its steps."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import re
import sys
from typing import Any, Callable

import torch
from torch.utils._pytree import tree_map_only

from ..facts.arguments import type_name
from ..wire.targets import BuiltTarget, Target, TargetKind, TensorSpec, Value
from .loading import Loader
from .losses import Objective
from .problems import Problem, blamed_on
from .values import Call, Maker, batch_of, shown, tensors_in, with_batch

_MAX_SAMPLES = 1000
_INPUT_EXAMPLE = "--input 8,128,64 or --input 8,128:int64:0..999"


class RunnableTarget:
    def __init__(self, target: Target, root: str, device: Any) -> None:
        self.device, self.name = device, target.name
        self._target = target
        loader = Loader(root, target.script)
        file = loader.load(target.file, _names_read(target), target.import_name)
        dims = {"batch": target.first_batch} if target.first_batch else {}
        self._maker = Maker(vars(file), loader, {**dims, **target.dims}, device)
        self._construction: str | None = None
        with blamed_on(f"{target.file} does not define {self.name}"):
            self._found = functools.reduce(getattr, self.name.split("."), file)
        self.is_autocast = target.autocast is not None
        self._names_batch = "batch" in _words(target) and "batch" in self._maker.dims
        self._is_built_for_a_batch = "batch" in _words(target.init)
        self._copies_inputs = False
        self._build()
        self._make_inputs(target.dims.get("batch"))
        self.backward = self._has_backward()
        self._prepare_module()

    def use_batch(self, size: int | None) -> None:
        """Give every later step one input with this batch size. None leaves the size as it is."""
        if size is not None and self._is_built_for_a_batch:
            self._maker.dims["batch"] = size
            self._build()
            self._prepare_module()
        self._make_inputs(size, count=1)

    def first_step(self) -> None:
        """Run the first step, and blame a failure on the target's description."""
        what = f"{self.name} failed on the inputs ({shown(self.calls[0])})"
        advice = "Give the shapes and types that it expects with --input."
        if self.kind == "steppable":
            what, advice = f"{self.name} failed", ""
        with blamed_on(what, advice):
            try:
                self.step()
            except RuntimeError as error:
                if not re.search("leaf Variable .* in-place", str(error)):
                    raise
                # In a model, the inputs would be another layer's outputs.
                self._copies_inputs = True
                self.step()
        if _has_queued_work():
            raise Problem(
                "The target uses XLA or MPS, whose work it only queues. Profile a script."
            )

    def inputs(self, call: Call) -> Call:
        if not self._copies_inputs:
            return call
        return tree_map_only(torch.Tensor, torch.clone, call)  # type: ignore[no-any-return]

    def step(self, function: Callable[..., Any] | None = None) -> None:
        """Run one step, with `function` in place of the target if it is given."""
        function = self.function if function is None else function
        if self.kind == "steppable":
            function()
            return
        call, inputs = next(self._turns)
        args, kwargs = self.inputs(call)
        with torch.set_grad_enabled(self.backward), self.precision():
            output = function(*args, **kwargs)
            loss = self._objective.loss(output)
        if self.backward:
            self._objective.backward(output, loss)
            if self._optimizer is not None:
                self._optimizer.step()
            for tensor in itertools.chain(self._parameters, inputs):
                tensor.grad = None

    def device_tensor(self) -> Any:
        """Return an empty tensor on the device that does the work, which a step() picks itself."""
        if self.kind != "steppable" and (self._parameters or tensors_in(self.calls[0])):
            return torch.empty(0, device=self.device)
        on_gpu = torch.cuda.is_initialized() and torch.cuda.max_memory_allocated() > 0
        return torch.empty(0, device=torch.cuda.current_device() if on_gpu else "cpu")

    def precision(self) -> Any:
        if self._target.autocast is None:
            return contextlib.nullcontext()
        return torch.autocast(self.device.type, getattr(torch, self._target.autocast))

    def summary(self) -> BuiltTarget:
        parameters = self._parameters
        counted = self.module is not None
        return BuiltTarget(
            label=str(self._target),
            kind=self.kind,
            construction=self._construction,
            inputs=shown(self.calls[0]),
            batch=self.batch,
            batch_is_named=self._names_batch,
            parameters=sum(p.numel() for p in parameters) if counted else None,
            trainable=sum(p.numel() for p in parameters if p.requires_grad) if counted else None,
            backward=None if self.kind == "steppable" else self.backward,
        )

    def _build(self) -> None:
        self.function, self.kind = self._built(self._found)
        self.module = self.function if self.kind == "module" else None
        self._parameters = [] if self.module is None else list(self.module.parameters())

    def _prepare_module(self) -> None:
        self._optimizer, training = self._new_optimizer(), self._target.training
        if self.module is not None:
            self.module.train(self.backward if training is None else training)

    def _make_inputs(self, size: int | None, count: int = _MAX_SAMPLES) -> None:
        maker, target = self._maker, self._target
        if size is not None:
            maker.dims["batch"] = size
        self.calls = self._new_calls(count)
        labels = None if target.labels is None else maker.value(target.labels, "labels")
        self.batch = maker.dims["batch"] if self._names_batch else batch_of(self.calls[0])
        if size is not None and not self._names_batch:
            if not self.batch:
                raise Problem("Nothing has a batch dimension. Use `batch` in --input or --init.")
            labels = with_batch(labels, self.batch, size)
            self.calls = [_resized(call, size) for call in self.calls]
            self.batch = size
        self._turns = itertools.cycle([(call, tensors_in(call)) for call in self.calls])
        self._objective = Objective(target.loss, labels, maker.scope())

    def _built(self, found: Any) -> tuple[Any, TargetKind]:
        target = self._target
        is_instance = isinstance(found, torch.nn.Module) or _can_step(found)
        has_init = target.init.positional or target.init.named
        if inspect.isclass(found) or (
            not is_instance and callable(found) and (has_init or not _unfilled(found, ((), {})))
        ):
            made = self._constructed(found)
            if inspect.isclass(found) or callable(made) or _can_step(made):
                found = made
        is_module = isinstance(found, torch.nn.Module)
        if is_module:
            _cast(found.to(self.device), target.dtype)
        has_inputs = target.inputs is not None or target.samples is not None
        if _can_step(found) and not has_inputs and not _unfilled(found.step, ((), {})):
            return found.step, "steppable"
        if not callable(found):
            raise Problem(
                f"{self.name} gives a {type(found).__name__}. Name a module, a function, "
                "or something with a step() method that takes no arguments."
            )
        if is_module:
            return found, "module"
        takes_inputs = has_inputs or _unfilled(found, ((), {}))
        return found, "function" if takes_inputs else "steppable"

    def _constructed(self, factory: Any) -> Any:
        call = self._maker.call(self._target.init, "--init")
        if missing := _unfilled(factory, call):
            flags = " ".join(f"--init {name}=..." for name in missing)
            raise Problem(
                f"{self.name} needs the arguments {', '.join(missing)}. Profile a script that "
                f"uses it, or give {flags}"
            )
        self._construction = f"{self.name}({shown(call)})"
        with blamed_on(f"{self._construction} failed", "Check the values of --init."):
            return factory(*call[0], **call[1])

    def _new_calls(self, count: int) -> list[Call]:
        target = self._target
        if target.samples is not None:
            given = self._maker.value(target.samples, "--samples")
            with blamed_on("--samples must give a list of inputs"):
                samples = itertools.islice(given() if callable(given) else given, count)
                calls = [self._on_device(_as_call(sample)) for sample in samples]
            if not calls:
                raise Problem("--samples gave no input.")
            return calls
        if target.inputs is not None:
            return [self._on_device(self._maker.call(target.inputs, "--input"))]
        forward = self.function if self.module is None else self.module.forward
        missing = _unfilled(forward, ((), {}))
        if self.kind != "steppable" and _parameters_of(forward):
            wanted = f"the inputs {', '.join(missing)}" if missing else "inputs"
            raise Problem(
                f"{self.name} needs {wanted}. Profile a script that uses it, or describe each "
                f"tensor, as in {_INPUT_EXAMPLE}."
            )
        return [((), {})]

    def _on_device(self, call: Call) -> Call:
        def moved(leaf: Any) -> Any:
            return leaf.detach().to(self.device).requires_grad_(leaf.requires_grad)

        return tree_map_only(torch.Tensor, moved, call)  # type: ignore[no-any-return]

    def _has_backward(self) -> bool:
        if self._target.backward is not None:
            return bool(self._target.backward)
        return any(
            tensor.requires_grad for tensor in (*self._parameters, *tensors_in(self.calls[0]))
        )

    def _new_optimizer(self) -> Any:
        name = self._target.optimizer
        if name is None:
            return None
        if self.module is None or not self.backward:
            raise Problem("An optimizer needs a module with a backward pass.")
        known = {key.lower(): kind for key, kind in vars(torch.optim).items() if key[0].isupper()}
        if name.lower() not in known:
            raise Problem(f"torch.optim has no {name}. Give a name such as AdamW or SGD.")
        with blamed_on(f"{name} could not be set up"):
            # Random gradients would otherwise drive the weights to extremes.
            return known[name.lower()](self.module.parameters(), lr=1e-9)


def _cast(module: Any, dtype: str | None) -> None:
    """Cast a module with `half` and the like, which unlike `to` leave complex buffers complex."""
    methods = {"float16": "half", "bfloat16": "bfloat16", "float32": "float", "float64": "double"}
    own = {type_name(p.dtype) for p in module.parameters() if p.is_floating_point()}
    if dtype in methods and own - {dtype}:
        getattr(module, methods[dtype])()


def _has_queued_work() -> bool:
    metrics = sys.modules.get("torch_xla.debug.metrics")
    on_xla = metrics is not None and metrics.counter_value("CreateXlaTensor")
    return bool(
        on_xla or (torch.backends.mps.is_available() and torch.mps.current_allocated_memory())
    )


def _can_step(found: Any) -> bool:
    return not inspect.isclass(found) and callable(getattr(found, "step", None))


def _as_call(sample: Any) -> Call:
    if hasattr(sample, "keys"):
        return (), dict(sample)
    return (sample if isinstance(sample, tuple) else (sample,)), {}


def _resized(call: Call, size: int) -> Call:
    old = batch_of(call) or 1
    named = {name: with_batch(value, old, size) for name, value in call[1].items()}
    return tuple(with_batch(value, old, size) for value in call[0]), named


def _parameters_of(function: Any) -> list[inspect.Parameter]:
    try:
        # A class's own signature may be that of its metaclass.
        has_init = inspect.isclass(function) and inspect.isfunction(function.__init__)
        parameters = inspect.signature(function.__init__ if has_init else function).parameters
    except (TypeError, ValueError):  # A built-in may have no signature.
        return []
    listed = list(parameters.values())
    return listed[1:] if has_init else listed


def _unfilled(function: Any, call: Call) -> list[str]:
    return [
        p.name
        for p in _parameters_of(function)[len(call[0]) :]
        if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        if p.name not in call[1]
    ]


def _words(described: Any) -> set[str]:
    """Return the names that the shapes and expressions in a description may read."""
    if isinstance(described, TensorSpec):
        return {size for size in described.shape if isinstance(size, str)}
    if isinstance(described, Value) and described.kind in ("python", "word"):
        return set(re.findall(r"(?<![\w.])\w+\b(?!\s*=[^=])", described.text))
    parts = getattr(described, "__dict__", described)
    parts = list(parts.values()) if isinstance(parts, dict) else parts
    return set().union(*map(_words, parts)) if isinstance(parts, list) else set()


def _names_read(target: Target) -> list[str]:
    in_loss = re.findall(r"\w+", target.loss or "")
    own = set(in_loss) - {"output", "labels"}
    return [
        target.name.partition(".")[0],
        *sorted((_words(target) | own) - {"batch", *target.dims}),
    ]
