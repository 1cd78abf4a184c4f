"""Resolves lines as users name them: FILE:LINE, and in a notebook FILE:CELL:LINE."""

import posixpath
import re

from profine_ls.errors import ProfineError
from profine_ls.source.notebooks.notebook import Notebook
from profine_ls.source.project import Project
from profine_ls.source.text import FileLine

_PLACE = re.compile(r"(?:(?P<file>.+?):)??(?:(?P<cell>\d{1,9}):)?(?P<line>\d{1,9})")


def file_named(place: str) -> str | None:
    found = _PLACE.fullmatch(place)
    return found["file"] if found else None


def line_named(project: Project, place: str, default_file: str) -> FileLine:
    """Return the file that a place names, and the line's number in that file's text."""
    found = _PLACE.fullmatch(place)
    if found is None:
        raise ProfineError(f"Expected FILE:LINE, such as train.py:12, and not {place!r}.")
    path, line = posixpath.normpath(found["file"] or default_file), int(found["line"])
    source = project.read(path)
    if not isinstance(source, Notebook):
        if found["cell"]:
            raise ProfineError("Only a notebook has cells. Name the line alone.", path)
        return path, line
    if not found["cell"]:
        raise ProfineError(f"Name a cell and its line, as in {path}:4:2.", path)
    lines = source.cell_lines(int(found["cell"]))
    if not 1 <= line <= len(lines):
        raise ProfineError(f"Cell {found['cell']} has no line {line} of Python.", path)
    return path, lines[line - 1]
