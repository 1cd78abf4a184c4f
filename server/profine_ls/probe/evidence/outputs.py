"""Records what the script saves, and what it prints after an evaluation."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any, Callable

import torch

from ..hub.patching import Function, wrap
from ..hub.torch_hooks import hook
from ..imports import ImportWatcher
from ..wire.evidence import MAX_PRINTED_LINES, Save
from .sketches import Sketcher, describe_format, is_readable

_MAX_SAVES_OF_A_NAME, _MAX_SAVES, _MAX_TENSORS = 6, 24, 4000
_MAX_LINE_LENGTH = 400


class SaveRecorder:
    def __init__(self, sketcher: Sketcher, steps: Callable[[], int]) -> None:
        self.saves: list[Save] = []
        self._sketcher, self._steps = sketcher, steps

    def install(self, imports: ImportWatcher) -> None:
        hook("torch.save", self._save)
        imports.after("safetensors.torch", lambda module: wrap(module, "save_file", self._save))
        imports.after("numpy", lambda module: wrap(module, "save", self._save_array))

    def _save_array(self, original: Function, file: Any, arr: Any, *a: Any, **k: Any) -> Any:
        if self._steps() and getattr(getattr(arr, "dtype", None), "kind", "") == "f":
            self._note(torch.from_numpy(arr.astype("float64")), file)
        return original(file, arr, *a, **k)

    def _save(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        # torch and safetensors each have their own names for the two arguments.
        named = (kwargs[name] for name in ("obj", "tensors", "f", "filename") if name in kwargs)
        self._note(*[*args, *named][:2])
        return result

    def _note(self, saved: Any, target: Any) -> None:
        path = target if isinstance(target, (str, os.PathLike)) else getattr(target, "name", "")
        name = re.sub(r"\d+", "#", os.path.basename(str(path))) or "a checkpoint"
        earlier = sum(save.name == name for save in self.saves)
        tensors = dict(list(_tensors_in("", saved))[:_MAX_TENSORS])
        if tensors and earlier < _MAX_SAVES_OF_A_NAME and len(self.saves) < _MAX_SAVES:
            # Integers are counts and the states of generators.
            numbers = {
                k: self._sketcher.sketch(t) for k, t in tensors.items() if t.is_floating_point()
            }
            formats = {key: describe_format(tensor) for key, tensor in tensors.items()}
            self.saves.append(Save(self._steps(), name, numbers, formats))


class PrintRecorder:
    def __init__(self, evaluated_after: Callable[[], int | None]) -> None:
        """Take a function that returns the current step if an evaluation has followed it."""
        self.lines: list[tuple[int, str]] = []
        self._evaluated_after = evaluated_after
        self._unfinished = ""

    def install(self) -> None:
        for stream in (sys.stdout, sys.stderr):
            wrap(stream, "write", self._write)

    def _write(self, original: Function, text: str) -> Any:
        step = self._evaluated_after()
        if step is not None and len(self.lines) < MAX_PRINTED_LINES:
            *lines, self._unfinished = (self._unfinished[-_MAX_LINE_LENGTH:] + text).split("\n")
            # A progress bar redraws itself by the clock.
            self.lines += [(step, line[:_MAX_LINE_LENGTH]) for line in lines if "\r" not in line]
        return original(text)


def _tensors_in(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, torch.nn.Module):
        value = value.state_dict()
    if is_readable(value):
        yield path or "the tensor", value
    elif isinstance(value, (Mapping, list, tuple)) and len(value) <= _MAX_TENSORS:
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if key != "param_groups":  # These are settings, which may or may not be tensors.
                yield from _tensors_in(f"{path}/{key}" if path else str(key), item)
