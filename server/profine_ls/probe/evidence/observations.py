"""Records each module's input and output in one step, with the lines that ran in between."""

from __future__ import annotations

from dataclasses import replace
from types import CodeType, FrameType
from typing import Any, Callable

from ..frames import ProjectPaths
from ..hub.torch_hooks import MODULE, hook
from ..hub.tracing import Interest, Listener
from ..imports import ProjectFiles
from ..queries import is_in_backward
from ..wire.evidence import Observation
from .calls import Progress
from .sketches import Sketcher, first_tensor

_MAX_OBSERVATIONS = 5000


class ModuleObserver(Listener):
    def __init__(self, files: ProjectFiles, recorder: Progress, sketcher: Sketcher) -> None:
        self._paths = ProjectPaths(files)
        self.lines: dict[tuple[str, int], None] = {}  # These ran since the last observation.
        self._recorder, self._sketcher = recorder, sketcher
        self._seen: list[tuple[Any, Observation]] = []

    def start(self) -> None:
        self.listen()
        hook(f"{MODULE}.__call__", self._call)

    def observations(self, names: dict[int, str]) -> list[Observation]:
        self.stop_listening()
        return [
            replace(seen, module=names.get(id(module), seen.module)) for module, seen in self._seen
        ]

    def interest_in(self, code: CodeType) -> Interest:
        return "lines" if self._paths[code.co_filename] else None

    def on_line(self, frame: FrameType) -> None:
        place = self._place_of(frame)
        self.lines.pop(place, None)
        self.lines[place] = None

    def _call(self, original: Callable[..., Any], module: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._observe(module, (args, kwargs), is_input=True)
        output = original(module, *args, **kwargs)
        self._observe(module, output, is_input=False)
        return output

    def _observe(self, module: Any, values: Any, is_input: bool) -> None:
        is_hidden = self._recorder.is_capturing or is_in_backward() or not self.is_listening
        tensor = None if is_hidden or len(self._seen) == _MAX_OBSERVATIONS else first_tensor(values)
        if tensor is not None:
            place = next(map(self._place_of, self._paths.running_frames()[::-1]), None)
            sketch, lines, self.lines = self._sketcher.sketch(tensor), list(self.lines), {}
            self._seen.append(
                (module, Observation(type(module).__name__, is_input, sketch, place, lines))
            )

    def _place_of(self, frame: FrameType) -> tuple[str, int]:
        return self._paths[frame.f_code.co_filename], frame.f_lineno
