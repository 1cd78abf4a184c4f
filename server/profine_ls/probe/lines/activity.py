"""Tells from a sampled stack what kind of work is running, and at which of the project's lines."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Collection, Iterable
from types import FrameType
from typing import Literal, NamedTuple

from ..frames import ProjectPaths, frames_from
from ..wire.training import WorkKind

Kind = Literal["imports", "compiling", "saving", "model", "backward", "ranks", "loading", "other"]

# If a stack holds several of these, the first counts.
_PRECEDENCE: tuple[Kind, ...] = ("compiling", "saving", "model", "backward", "ranks", "loading")
_FILES: dict[Kind, tuple[str, ...]] = {
    "compiling": ("torch/_dynamo/convert_frame.py", "torch/_inductor/compile_fx.py"),
    "backward": ("torch/autograd/__init__.py",),
    "ranks": ("torch/distributed/distributed_c10d.py",),
    "loading": ("torch/utils/data/dataloader.py",),
}


class Activity(NamedTuple):
    place: tuple[str, int]  # This is the project's innermost line.
    kind: Kind
    model_call: tuple[str, int] | None  # This line called the outermost module.
    is_in_eval_mode: bool
    callers: frozenset[int]  # These are the ids of the running code, up to the outermost module.


def activity_of(frame: FrameType | None, paths: ProjectPaths) -> Activity:
    stack = list(frames_from(frame))
    kinds = [_kind_of(each.f_code.co_filename, each.f_code.co_name) for each in stack]
    own = next((n for n, each in enumerate(stack) if paths[each.f_code.co_filename]), len(stack))
    kind: Kind = next((each for each in _PRECEDENCE if each in kinds), "other")
    if "imports" in kinds[:own]:  # The project's own modules pay for their own lines.
        kind = "imports"
    outside = len(kinds) - kinds[::-1].index("model") if "model" in kinds else 0
    model_call = paths.running_line(stack[outside - 1]) if outside else None
    model = stack[outside - 1].f_locals.get("self") if outside else None
    is_in_eval_mode = getattr(model, "training", True) is False
    callers = frozenset(id(each.f_code) for each in stack[outside:])
    return Activity(paths.running_line(frame), kind, model_call, is_in_eval_mode, callers)


def running_code() -> set[int]:
    return {id(frame.f_code) for frame in frames_from(sys._getframe())}


def evaluating_functions(activities: Iterable[Activity], training: Collection[int]) -> set[int]:
    """Return the functions that evaluate a model. `training` are those around a step."""
    callers = (each.callers for each in activities if each.is_in_eval_mode)
    return {code for codes in callers for code in codes if code not in training}


def work_between_steps(
    activity: Activity, evaluating: set[int]
) -> tuple[tuple[str, int], WorkKind]:
    """Return the line and the kind of work. All that an evaluating function does is evaluation."""
    kind = activity.kind
    if kind == "imports" or kind == "compiling" or kind == "saving":
        return activity.place, kind
    if activity.is_in_eval_mode or not evaluating.isdisjoint(activity.callers):
        return activity.model_call or activity.place, "evaluation"
    # A model in training mode may be collecting data, as in a rollout.
    return activity.model_call or activity.place, "loading" if kind == "loading" else "other"


@functools.lru_cache(maxsize=4096)
def _kind_of(filename: str, function: str) -> Kind:
    file = filename.replace(os.sep, "/")
    if file.startswith("<frozen importlib"):
        return "imports"
    if function == "_call_impl" and file.endswith("torch/nn/modules/module.py"):
        return "model"
    if function.lstrip("_").startswith(("save", "dump")):
        return "saving"
    return next((kind for kind, files in _FILES.items() if file.endswith(files)), "other")
