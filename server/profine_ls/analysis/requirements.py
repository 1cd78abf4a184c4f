"""The release of torch to which a project holds itself."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Program
from profine_ls.errors import ProfineError

_REQUIRED = re.compile(r"^[\s\"'-]*(?:py)?torch\s*(?:==?|<=)\s*(\d+)\.(\d+)", re.MULTILINE)
# "PyTorch 1.6" and "torch==1.6.0", but not "PyTorch 1.6+" or "1.6 or later".
_NAMED = re.compile(
    r"\b(?:py)?torch[ =:v]+([012])\.(\d+)(?!\d|[\d.]*(?:\+| or | and (?:above|later)))",
    re.IGNORECASE,
)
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
        self._by_folder: dict[PurePosixPath, Pin | None] = {}

    def nearest_to(self, module: Module) -> Pin | None:
        folder = PurePosixPath(module.path).parent
        if folder not in self._by_folder:
            self._by_folder[folder] = next(self._in_and_above(folder), None)
        return self._by_folder[folder]

    def _in_and_above(self, start: PurePosixPath) -> Iterator[Pin]:
        for folder in (start, *start.parents):
            for name, pattern in _PATTERNS.items():
                path = str(folder / name)
                with contextlib.suppress(ProfineError):
                    text = self._project.read(path).text if self._project.exists(path) else ""
                    if releases := [(int(a), int(b)) for a, b in pattern.findall(text)]:
                        yield Pin(path, max(releases))
