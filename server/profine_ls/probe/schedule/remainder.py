"""Finds what the script will do once the running training has ended."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType
from typing import Any

from ..evidence.loops import Loop, all_frames, called_name, parsed, running_loops
from ..frames import PROBE_FOLDER
from ..imports import ProjectFiles
from ..wire.training import Unseen

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LOOPS = (ast.For, ast.While)
_BLOCKS = ("body", "orelse", "finalbody")


def what_follows(files: ProjectFiles) -> list[Unseen]:
    """Return the first later statement that trains again, or else the first that may take long."""
    frames = [each for each in all_frames() if not each.f_code.co_filename.startswith(PROBE_FOLDER)]
    running, loops = {frame.f_code for frame in frames}, running_loops(files)
    # What lies inside the outermost loop is part of this training.
    outside = frames[frames.index(loops[-1].frame) :] if loops else frames
    found = []
    for frame in outside:
        if (file := files.relative(frame.f_code.co_filename)) is None:
            continue
        for statement in _statements_after(frame):
            if _is_switched_off(here := Loop(frame, file, statement)):
                continue
            calls = [node for node in ast.walk(statement) if isinstance(node, ast.Call)]
            if any(_trains(here, call, running, files) for call in calls):
                return [Unseen(file, statement.lineno, "another_training")]
            has_loop = any(isinstance(node, _LOOPS) for node in ast.walk(statement))
            if has_loop or any(_is_own(_callee(here, call), files) for call in calls):
                found.append(Unseen(file, statement.lineno, "after_training"))
    return found[:1]


def _statements_after(frame: FrameType) -> list[ast.stmt]:
    """Return the statements of a frame's function that follow its running loops, in order."""
    found: list[ast.stmt] = []
    is_in_a_loop = False
    node: Any = parsed(frame.f_code.co_filename)
    while holders := list(_holders(node, frame.f_lineno)):
        block, index = holders[0]
        node = block[index]
        if isinstance(node, _DEFINITIONS):
            found, is_in_a_loop = [], False
        elif not is_in_a_loop:
            found, is_in_a_loop = [*block[index + 1 :], *found], isinstance(node, _LOOPS)
    return [statement for statement in found if not isinstance(statement, _DEFINITIONS)]


def _is_switched_off(here: Loop) -> bool:
    """Return whether a statement is under a flag that is off, such as `args.upload`."""
    node = here.node
    is_flag = isinstance(node, ast.If) and isinstance(node.test, ast.Attribute) and not node.orelse
    return is_flag and here.value(node.test) is False


def _holders(node: ast.AST, line: int) -> Iterator[tuple[list[ast.stmt], int]]:
    for block in (getattr(node, name, []) for name in _BLOCKS):
        for index, statement in enumerate(block):
            if statement.lineno <= line <= (statement.end_lineno or 0):
                yield block, index


def _trains(here: Loop, call: ast.Call, running: set[CodeType], files: ProjectFiles) -> bool:
    if called_name(call) == "backward":
        return True
    if (callee := _callee(here, call)) is not None:
        return _leads_to_training(callee, running, files, set())
    # The object may not exist yet, as with a second trainer.
    is_method = isinstance(call.func, ast.Attribute) and here.value(call.func.value) is None
    is_of_a_trainer = any(
        code.co_name == called_name(call) and code.co_varnames[:1] == ("self",)
        for code in running
        if code.co_name != "step" and not code.co_name.startswith("_")
    )
    return is_method and is_of_a_trainer


def _leads_to_training(
    function: FunctionType, running: set[CodeType], files: ProjectFiles, seen: set[CodeType]
) -> bool:
    code = function.__code__
    if not _is_own(function, files):
        return code in running and code.co_varnames[:1] == ("self",)
    if code in running or "backward" in code.co_names:
        return True
    seen.add(code)
    named = (_function(function.__globals__.get(name)) for name in code.co_names)
    return any(
        each and each.__code__ not in seen and _leads_to_training(each, running, files, seen)
        for each in named
    )


def _callee(here: Loop, call: ast.Call) -> FunctionType | None:
    return _function(here.value(call.func))


def _function(value: Any) -> FunctionType | None:
    value = getattr(value, "__func__", None) if type(value).__name__ == "method" else value
    while isinstance(value, FunctionType) and hasattr(value, "__wrapped__"):
        value = value.__wrapped__
    return value if isinstance(value, FunctionType) else None


def _is_own(function: FunctionType | None, files: ProjectFiles) -> bool:
    return function is not None and files.relative(function.__code__.co_filename) is not None
