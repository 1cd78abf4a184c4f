"""The release of torch, or of a framework, to which a project holds itself."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Program
from profine_ls.errors import ProfineError

TORCH, LIGHTNING = "(?:py)?torch", "(?:pytorch[-_])?lightning"

_REQUIRED = r"^[\s\"'-]*{}\s*(?:==?|<=)\s*(\d+)\.(\d+)"
# "PyTorch 1.6" and "torch==1.6.0", but not "PyTorch 1.6+" or "1.6 or later".
_NAMED = r"\b{}[ =:v]+([012])\.(\d+)(?!\d|[\d.]*(?:\+| or | and (?:above|later)))"
_LISTS = ("requirements.txt", "environment.yml", "environment.yaml", "pyproject.toml", "setup.py")
_PATTERNS = {**dict.fromkeys(_LISTS, _REQUIRED), "README.md": _NAMED}


class Pin(NamedTuple):
    file: str
    release: tuple[int, int]

    @property
    def is_binding(self) -> bool:
        """A README may only say what its author once used."""
        return self.file.endswith(_LISTS)


class Pins:
    def __init__(self, program: Program) -> None:
        self._project = program.project
        self._known: dict[tuple[PurePosixPath, str], Pin | None] = {}

    def nearest_to(self, module: Module, package: str = TORCH) -> Pin | None:
        question = PurePosixPath(module.path).parent, package
        if question not in self._known:
            self._known[question] = next(self._in_and_above(*question), None)
        return self._known[question]

    def is_older(self, module: Module, package: str, release: tuple[int, int]) -> bool:
        pin = self.nearest_to(module, package)
        return pin is not None and pin.release < release

    def _in_and_above(self, start: PurePosixPath, package: str) -> Iterator[Pin]:
        for folder in (start, *start.parents):
            for name, pattern in _PATTERNS.items():
                path = str(folder / name)
                with contextlib.suppress(ProfineError):
                    text = self._project.read(path).text if self._project.exists(path) else ""
                    found = re.findall(pattern.format(package), text, re.MULTILINE | re.IGNORECASE)
                    if found:
                        yield Pin(path, max((int(major), int(minor)) for major, minor in found))
