"""Records how the project's modules were constructed and called, so that one can run alone."""

from __future__ import annotations

import contextlib
import inspect
import sys
import time
import weakref
from types import FrameType
from typing import Any

import torch

from ..frames import ProjectPaths
from ..hub.compiler import is_compiling
from ..hub.patching import Function, Undo
from ..hub.torch_hooks import MODULE, hook
from ..imports import ProjectFiles
from ..wire.targets import Arguments, SeenModule
from .arguments import describe, type_name
from .private_text import PrivateText
from .usage import autocast_types

_SHARDING = "torch.distributed."  # This package gives a sharded module a subclass of its own.
_MAX_CONSTRUCTOR_DEPTH = 20
# This many instances of a class are kept. A model's first layers are the first to be called.
_MAX_INSTANCES = 50
_MAX_SPENT_S = 5.0


class Constructions:
    def __init__(self, files: ProjectFiles) -> None:
        self.stop_watching: Undo = lambda: None
        self.seen: dict[type, SeenModule] = {}
        self._paths = ProjectPaths(files)
        self._made: dict[int, tuple[Any, Arguments]] = {}
        self._by_class: dict[type, list[Arguments]] = {}
        self._spent_s = 0.0

    def install(self) -> None:
        """Hook `nn.Module.__init__`, from which the calling constructor's arguments are read.

        Wrapping the user's own constructors would upset libraries that inspect their frames.
        """
        self.stop_watching = hook(f"{MODULE}.__init__", self._construct)

    def see_call(self, module: Any, args: Any, kwargs: Any) -> None:
        kind = next(k for k in type(module).__mro__ if not k.__module__.startswith(_SHARDING))
        if is_compiling() or kind in self.seen or (file := self._file_of(kind)) is None:
            return
        parameters = list(module.parameters())
        dtypes = {type_name(p.dtype) for p in parameters if p.is_floating_point()}
        self.seen[kind] = SeenModule(
            file=file,
            name=kind.__qualname__,
            import_name=kind.__module__.replace("__mp_main__", "__main__"),
            init=self._construction_of(module) or self._only_construction_of(kind),
            inputs=self._described(args, kwargs),
            parameters=sum(p.numel() for p in parameters),
            trainable=sum(p.numel() for p in parameters if p.requires_grad),
            dtype=dtypes.pop() if len(dtypes) == 1 else None,
            autocast=next(iter(autocast_types()), None),
            training=bool(module.training),
            backward=torch.is_grad_enabled(),
        )

    def _construct(self, original: Function, module: Any, /, *args: Any, **kwargs: Any) -> None:
        if not is_compiling() and self._spent_s < _MAX_SPENT_S:
            started = time.perf_counter()
            with contextlib.suppress(Exception):  # It would be raised inside the script.
                self._note(module, sys._getframe(1))
            self._spent_s += time.perf_counter() - started
        original(module, *args, **kwargs)

    def _note(self, module: Any, frame: FrameType | None) -> None:
        kind = type(module)
        if self._file_of(kind) is None or len(self._by_class.get(kind, ())) >= _MAX_INSTANCES:
            return
        constructor = inspect.unwrap(kind.__init__)
        code = getattr(constructor, "__code__", None)
        arguments = None
        if kind.__init__ is torch.nn.Module.__init__:
            arguments = self._described([], {})
        for _ in range(_MAX_CONSTRUCTOR_DEPTH):
            if arguments is not None or frame is None:
                break
            if frame.f_code is code:
                arguments = self._described(*_given(constructor, frame))
            frame = frame.f_back
        if arguments is not None:
            self._by_class.setdefault(kind, []).append(arguments)
            self._made[id(module)] = (weakref.ref(module), arguments)

    def _construction_of(self, module: Any) -> Arguments | None:
        reference, arguments = self._made.get(id(module), (lambda: None, None))
        return arguments if reference() is module else None

    def _only_construction_of(self, kind: type) -> Arguments | None:
        """Return the arguments that all instances of a class were constructed with, if they agree.

        Layers are often copies of one that is never called.
        """
        made = self._by_class.get(kind, [])
        return made[0] if made and all(other == made[0] for other in made) else None

    def _described(self, args: Any, kwargs: Any) -> Arguments:
        private = PrivateText()
        private.see_names(dict(kwargs))
        return Arguments(
            positional=[describe(value, self._construction_of, private) for value in args],
            named={name: describe(kwargs[name], self._construction_of, private) for name in kwargs},
        )

    def _file_of(self, kind: type) -> str | None:
        filename = getattr(sys.modules.get(kind.__module__), "__file__", None)
        return self._paths[filename] if isinstance(filename, str) else None


def _given(constructor: Any, frame: FrameType) -> tuple[list[Any], dict[str, Any]]:
    """Return a constructor's arguments without its defaults, so that a change to those counts."""
    variables = frame.f_locals
    parameters = list(inspect.signature(constructor).parameters.values())[1:]
    by_position = any(p.kind is p.VAR_POSITIONAL and variables[p.name] for p in parameters)
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    for parameter in parameters:
        value, kind = variables[parameter.name], parameter.kind
        if kind is parameter.VAR_POSITIONAL:
            args.extend(value)
        elif kind is parameter.VAR_KEYWORD:
            kwargs.update(value)
        elif kind is parameter.POSITIONAL_ONLY or (by_position and kind < parameter.VAR_POSITIONAL):
            args.append(value)
        elif value is not parameter.default:
            kwargs[parameter.name] = value
    return args, kwargs
