"""Provides what a notebook's cells expect of IPython, for the script made from them."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import runpy
import shlex
import sys
from typing import Any

from .wire.jobs import ProfilePlan

# A cell with fewer steps only tries something out.
_MIN_TRAINING_STEPS = 4
_VARIABLE = re.compile(r"\{([^{}]+)\}|\$([A-Za-z_][\w.]*)")
_variables: dict[str, Any] = {}
_earlier_steps = 0


class Shell:
    """Stands in for the shell of `get_ipython()`. Libraries still see that there is no kernel."""

    def system(self, command: str) -> None:
        print(f"Profine skipped !{command}", file=sys.stderr)

    def run_line_magic(self, name: str, line: str) -> None:
        print(f"Profine skipped %{name} {line}", file=sys.stderr)


def start(variables: dict[str, Any]) -> None:
    global _variables
    _variables = variables
    variables.update(display=display, get_ipython=Shell)
    if variables["__name__"] == "__main__":
        # A kernel has none, and that keeps spawned loader workers from running the cells again.
        variables.pop("__file__", None)
        sys.path.insert(1, "")  # This lets imports follow `%cd`.


def next_cell() -> None:
    """End a profile after the first cell that trains, so that it does not mix several models."""
    global _earlier_steps
    attached = sys.modules.get(f"{__package__}.attach")
    for recorder in attached.recorders if attached else ():
        has_trained = recorder.steps - _earlier_steps >= _MIN_TRAINING_STEPS
        if has_trained and isinstance(recorder.plan, ProfilePlan):
            sys.exit()
        _earlier_steps = recorder.steps


def display(*values: object, **_: object) -> None:
    for value in values:
        print(value)


def run(command: str, body: str = "") -> str | None:
    """Carry out one of the few magics that `source/notebooks/magics.py` passes on."""
    name, line = (*command.split(None, 1), "")[:2]
    line = _VARIABLE.sub(_value_of, line).strip()
    if name in ("%env", "%set_env"):
        variable, *value = re.split(r"\s*=\s*" if "=" in line else r"\s+", line, maxsplit=1)
        if not value:
            return os.environ.get(variable)
        os.environ[variable] = value[0]
    elif name == "%cd":
        _change_folder(line.removeprefix("-q ").strip("'\" "))
    elif name == "%run":
        _run_script(shlex.split(line, posix=os.name == "posix"))
    else:
        *flags, path = shlex.split(line, posix=os.name == "posix")
        with open(os.path.expanduser(path), "a" if flags else "w", encoding="utf-8") as file:
            file.write(body)
    importlib.invalidate_caches()
    return None


def _value_of(found: re.Match[str]) -> str:
    with contextlib.suppress(Exception):  # IPython also leaves what it cannot evaluate.
        return str(eval(found[1] or found[2], _variables))
    return found[0]


def _change_folder(folder: str) -> None:
    try:
        os.chdir(os.path.expanduser(folder))
    except OSError as error:  # IPython also prints the error and goes on.
        print(error, file=sys.stderr)


def _run_script(words: list[str]) -> None:
    shares_variables = words[0] == "-i"
    usual, sys.argv = sys.argv, words[1:] if shares_variables else words
    path = os.path.abspath(sys.argv[0])
    sys.path.insert(0, os.path.dirname(path))
    try:
        defined = runpy.run_path(path, _variables if shares_variables else None, "__main__")
    finally:
        sys.argv = usual
    _variables.update({name: value for name, value in defined.items() if name[:2] != "__"})
