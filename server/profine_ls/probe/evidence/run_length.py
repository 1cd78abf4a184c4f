"""How many steps the whole training would take, read from the loops that are running."""

from __future__ import annotations

import ast
import linecache
import math
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ..imports import ProjectFiles

_PASS_THROUGH = ("enumerate", "tqdm")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def planned_steps(files: ProjectFiles, backward_passes: int) -> int | None:
    """None unless every loop around the step has a known length and no early exit."""
    frames = list(all_frames())
    try:
        for frame in frames:
            if steps := _trainer_steps(frame.f_locals.get("self")):
                return steps
        own = [frame for frame in frames if files.relative(frame.f_code.co_filename)]
        loops = [(frame, loop) for frame in own for loop in _loops_around(frame)]
        if backward_passes != 1 or not loops or any(_may_skip(*each) for each in loops):
            return None
        return math.prod(_length(frame, loop) for frame, loop in loops)
    except Exception:  # the user's objects, asked for their length
        return None


def all_frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def _trainer_steps(owner: Any) -> int | None:
    origins = {
        f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(owner).__mro__
    }
    if "transformers.Trainer" in origins:
        return int(owner.state.max_steps)
    if origins & {"lightning.Trainer", "pytorch_lightning.Trainer"}:
        return int(owner.estimated_stepping_batches)
    return None


def _loops_around(frame: FrameType) -> list[Any]:
    source = "".join(linecache.getlines(frame.f_code.co_filename))
    loops: list[Any] = []
    for node in ast.walk(ast.parse(source)):
        if (
            getattr(node, "lineno", math.inf)
            <= frame.f_lineno
            <= (getattr(node, "end_lineno", 0) or 0)
        ):
            if isinstance(node, _SCOPES):
                loops = []
            elif isinstance(node, (ast.For, ast.While)):
                loops.append(node)
    return loops


def _may_skip(frame: FrameType, loop: Any) -> bool:
    return any(
        isinstance(node, (ast.Break, ast.Continue, ast.Return))
        or (isinstance(node, ast.If) and node.lineno <= frame.f_lineno <= (node.end_lineno or 0))
        for node in ast.walk(loop)
    )


def _length(frame: FrameType, loop: Any) -> int:
    source = loop.iter
    while isinstance(source, ast.Call) and ast.unparse(source.func).endswith(_PASS_THROUGH):
        source = source.args[0]
    calls = (node for node in ast.walk(source) if isinstance(node, ast.Call))
    if any(ast.unparse(call.func) not in ("range", "len") for call in calls):
        raise ValueError("evaluating it could have an effect")
    return len(eval(ast.unparse(source), frame.f_globals, dict(frame.f_locals)))
