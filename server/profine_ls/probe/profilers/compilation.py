"""Reads torch.compile's compilation time, graph breaks and recompilations."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from ..imports import ProjectFiles
from ..wire.results import Compilation, CompilerEvent


def compile_report(files: ProjectFiles) -> Compilation | None:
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
        if (path := files.relative(code.co_filename)) and failures:
            caused = [
                found
                for found in compilations
                if (found.co_filename, found.co_name) == (code.co_filename, code.co_name)
                if found.co_firstlineno == code.co_firstlineno and found.cache_size
            ]
            # The text names the failed guard, and then as comments its code and its place.
            text = str(getattr(failures[-1], "reason", failures[-1])).strip().partition("\n")[0]
            guard, _, origin = text.partition("  # ")
            named = re.search(rf"{re.escape(os.path.basename(path))}:(\d+) in ", origin)
            place = path, int(named[1]) if named else code.co_firstlineno
            events.append(_event(place, "recompile", re.sub(r"^\d+/\d+: ", "", guard), caused))
    return Compilation(seconds * 1000, list(dict.fromkeys(events)))


def _event(place: tuple[str, int], kind: Any, reason: object, caused: list[Any]) -> CompilerEvent:
    seconds = sum(getattr(found, "entire_frame_compile_time_s", None) or 0 for found in caused)
    first_line = str(reason).strip().partition("\n")[0][:200]
    return CompilerEvent(*place, kind, first_line, len(caused) or 1, seconds * 1000 or None)
