"""Reports the failures that the user can put right by describing the target differently."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterator

from ..imports import ProjectFiles

_MAX_CAUSE_CHARACTERS = 300


class Problem(Exception):
    """Stops a target, with a message that says what the user should supply."""


@contextlib.contextmanager
def blamed_on(what: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except Problem:
        raise
    except Exception as error:
        raise Problem(f"{what} ({cause_of(error)}). {advice}".strip()) from error


def cause_of(error: BaseException) -> str:
    lines = (line.strip() for line in str(error).splitlines())
    said = next(filter(None, lines), "").rstrip(".")[:_MAX_CAUSE_CHARACTERS]
    return f"{type(error).__name__}: {said}" if said else type(error).__name__


def place_of(problem: Problem, files: ProjectFiles) -> tuple[str, int] | None:
    """Return the innermost line of the project in the traceback of the problem's cause."""
    frames = traceback.extract_tb((problem.__cause__ or problem).__traceback__)
    places = ((files.relative(frame.filename), frame.lineno) for frame in reversed(frames))
    return next(((file, line) for file, line in places if file and line), None)
