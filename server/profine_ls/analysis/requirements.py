"""The release of torch, or of a framework, to which a project holds itself."""

import ast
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
_NAMED = r"\b{}[ <=:v]+([012])\.(\d+)(?!\d|[\d.]*(?:\+| or | and (?:above|later)))"
_README = "README.md"
_LISTS = "requirements.txt *require*.txt *env*.y*ml env*/*.y*ml pyproject.toml setup.py".split()


class Pin(NamedTuple):
    file: str
    release: tuple[int, int]

    @property
    def is_binding(self) -> bool:
        """A README may only say what its author once used."""
        return not self.file.endswith(_README)


class Pins:
    def __init__(self, program: Program) -> None:
        self._project = program.project
        self._program = program
        self._known: dict[tuple[PurePosixPath, str], Pin | None] = {}

    def nearest_to(self, module: Module, package: str = TORCH) -> Pin | None:
        question = PurePosixPath(module.path).parent, package
        if question not in self._known:
            self._known[question] = next(self._in_and_above(*question), None)
        if package == TORCH and self._known[question] is None:
            for where, _ in self._program.gather(_imports_of_six, near=module):
                return Pin(where.path, (1, 13))
        return self._known[question]

    def is_older(self, module: Module, package: str, release: tuple[int, int]) -> bool:
        pin = self.nearest_to(module, package)
        return pin is not None and pin.release < release

    def _in_and_above(self, start: PurePosixPath, package: str) -> Iterator[Pin]:
        for folder in (start, *start.parents):
            for path in (path for name in (*_LISTS, _README) for path in self._named(folder, name)):
                pattern = (_NAMED if path.endswith(_README) else _REQUIRED).format(package)
                with contextlib.suppress(ProfineError):
                    text = self._project.read(path).text
                    if found := re.findall(pattern, text, re.MULTILINE | re.IGNORECASE):
                        yield Pin(path, max((int(major), int(minor)) for major, minor in found))

    def _named(self, folder: PurePosixPath, name: str) -> list[str]:
        if "*" not in name:
            return list(filter(self._project.exists, [str(folder / name)]))
        root = self._project.root
        return sorted(found.relative_to(root).as_posix() for found in (root / folder).glob(name))


def _imports_of_six(module: Module) -> list[ast.ImportFrom]:
    """Torch 2 has no such module. A script that can do without it imports it under a condition."""
    found = (node for node in module.nodes(ast.ImportFrom) if node.module == "torch._six")
    return [node for node in found if module.parent(node) is module.tree]
