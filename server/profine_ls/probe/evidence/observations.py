"""Each module's input and output in one step, with the lines that ran in between."""

from __future__ import annotations

from dataclasses import replace
from types import FrameType
from typing import Any, Callable

import torch

from ..hooks.patching import wrap
from ..hooks.queries import is_in_backward
from ..imports import ProjectFiles
from ..lines.hook import LineHook
from ..wire.evidence import Observation
from .calls import Progress
from .sketches import Sketcher, first_tensor

_MAX_OBSERVATIONS = 5000


class ModuleObserver(LineHook):
    def __init__(self, files: ProjectFiles, recorder: Progress, sketcher: Sketcher) -> None:
        super().__init__(files)
        self.lines: dict[tuple[str, int], None] = {}  # in order, since the last observation
        self._recorder, self._sketcher = recorder, sketcher
        self._seen: list[tuple[Any, Observation]] = []

    def start(self) -> None:
        self._attach(self._on_call, self._on_line)
        wrap(torch.nn.Module, "__call__", self._call)

    def observations(self, names: dict[int, str]) -> list[Observation]:
        self._detach()
        return [
            replace(seen, module=names.get(id(module), seen.module)) for module, seen in self._seen
        ]

    def _on_call(self, frame: FrameType, event: str, _: object) -> Any:
        return self._on_line if self._paths[frame.f_code.co_filename] else None

    def _on_line(self, frame: FrameType, event: str, _: object) -> None:
        if event == "line":
            place = self._place_of(frame)
            self.lines.pop(place, None)
            self.lines[place] = None

    def _call(self, original: Callable[..., Any], module: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._observe(module, (args, kwargs), is_input=True)
        output = original(module, *args, **kwargs)
        self._observe(module, output, is_input=False)
        return output

    def _observe(self, module: Any, values: Any, is_input: bool) -> None:
        is_hidden = self._recorder.is_capturing or is_in_backward() or not self._active
        tensor = None if is_hidden or len(self._seen) == _MAX_OBSERVATIONS else first_tensor(values)
        if tensor is not None:
            place = next(map(self._place_of, self.running_frames()[::-1]), None)
            sketch, lines, self.lines = self._sketcher.sketch(tensor), list(self.lines), {}
            self._seen.append(
                (module, Observation(type(module).__name__, is_input, sketch, place, lines))
            )

    def _place_of(self, frame: FrameType) -> tuple[str, int]:
        return self._paths[frame.f_code.co_filename], frame.f_lineno
