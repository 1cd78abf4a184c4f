"""Reads torch.compile's compilation time, graph breaks and recompilations."""

from __future__ import annotations

import os
import re
import sys
from types import CodeType
from typing import Any, Callable

from ..clock import now
from ..frames import ProjectPaths
from ..hub.patching import Function
from ..hub.torch_hooks import hook
from ..imports import ImportWatcher, ProjectFiles
from ..wire.results import Compilation, CompilerEvent
from ..wire.training import Pause


class Compilations:
    """Notes the line that sets off each compilation, which may be of a library's function."""

    def __init__(self, files: ProjectFiles, steps: Callable[[], int]) -> None:
        self._files, self._paths, self._steps = files, ProjectPaths(files), steps
        self._places: dict[CodeType, tuple[str, int]] = {}
        self.late: list[Pause] = []  # These came after the first step.

    def install(self, imports: ImportWatcher) -> None:
        compiler = "torch._dynamo.convert_frame"
        imports.after(compiler, lambda _: hook(f"{compiler}._compile", self._compile))

    def report(self) -> Compilation | None:
        return _report(self._files, self._places)

    def _compile(self, original: Function, code: CodeType, *args: Any, **kwargs: Any) -> Any:
        began = now()
        place = self._places[code] = self._paths.running_line(sys._getframe())
        try:
            return original(code, *args, **kwargs)
        finally:
            if steps := self._steps():
                self.late.append(Pause(*place, steps + 1, (now() - began) * 1000))


def _report(files: ProjectFiles, callers: dict[CodeType, tuple[str, int]]) -> Compilation | None:
    """Return what compilation cost and what caused it, or None if nothing was compiled."""
    utils = sys.modules.get("torch._dynamo.utils")
    times = getattr(utils, "compilation_time_metrics", {})
    seconds = sum(
        sum(times[name]) for name in times if name.endswith("compile_inner") and "fx" not in name
    )
    if not seconds:
        return None
    compilations = list(getattr(utils, "get_compilation_metrics", list)())
    events = []
    for graph_break in getattr(utils, "graph_break_reasons", []):
        frames = [frame for frame in graph_break.user_stack if files.relative(frame.filename)]
        for frame in frames[-1:]:
            # The code after a break is compiled as a function of its own.
            ends = tuple(f"_at_{caller.lineno}" for caller in frames)
            sources = {caller.filename for caller in frames}
            caused = [
                found
                for found in compilations
                if found.co_filename in sources and (found.co_name or "").endswith(ends)
            ]
            place = files.relative(frame.filename) or "", frame.lineno
            events.append(_event(place, "graph_break", graph_break.reason, caused))
    for code, failures in getattr(utils, "guard_failures", {}).items():
        path, caller = files.relative(code.co_filename), callers.get(code, ("", 0))
        if (path or caller[0]) and failures:
            caused = [
                found
                for found in compilations
                if (found.co_filename, found.co_name) == (code.co_filename, code.co_name)
                if found.co_firstlineno == code.co_firstlineno and found.cache_size
            ]
            # The text names the failed guard, and then as comments its code and its place.
            text = str(getattr(failures[-1], "reason", failures[-1])).strip().partition("\n")[0]
            guard, _, origin = text.partition("  # ")
            place = caller
            if path:
                named = re.search(rf"{re.escape(os.path.basename(path))}:(\d+) in ", origin)
                place = path, int(named[1]) if named else code.co_firstlineno
            events.append(_event(place, "recompile", re.sub(r"^\d+/\d+: ", "", guard), caused))
    return Compilation(seconds * 1000, list(dict.fromkeys(events)))


def _event(place: tuple[str, int], kind: Any, reason: object, caused: list[Any]) -> CompilerEvent:
    seconds = sum(getattr(found, "entire_frame_compile_time_s", None) or 0 for found in caused)
    first_line = str(reason).strip().partition("\n")[0][:200]
    return CompilerEvent(*place, kind, first_line, len(caused) or 1, seconds * 1000 or None)
