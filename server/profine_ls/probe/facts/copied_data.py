"""Finds the Python objects of a dataset that forked workers copy just by reading them."""

from __future__ import annotations

import ast
import gc
import itertools
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from torch.utils.data import dataloader

from ..evidence.loops import parsed
from ..imports import ProjectFiles
from .sizes import bytes_beyond

_LEAST_MEMBERS, _SAMPLED, _MAX_DEPTH = 1000, 20, 3


class Table(NamedTuple):
    name: str
    place: tuple[str, int]  # The dataset's attribute is set here. The file's name may be empty.
    bytes: int


def largest_table(files: ProjectFiles) -> Table | None:
    """Return the largest list or dict in the datasets that workers are reading."""
    kind = dataloader._MultiProcessingDataLoaderIter
    datasets = [found._dataset for found in gc.get_objects() if issubclass(type(found), kind)]
    tables = (table for each in datasets for table in _tables_in(each, files, _MAX_DEPTH))
    return max(tables, key=lambda table: table.bytes, default=None)


def _tables_in(owner: Any, files: ProjectFiles, depth: int) -> Iterator[Table]:
    for name, value in getattr(owner, "__dict__", {}).items() if depth else ():
        if type(value) not in (list, tuple, dict):
            yield from _tables_in(value, files, depth - 1)
        elif len(value) >= _LEAST_MEMBERS:
            members = list(itertools.islice(_members(value), _SAMPLED + 1))
            each = sum(map(bytes_beyond, members[1:], members)) // _SAMPLED
            place = _assignment(type(owner), name, files)
            yield Table(f"{type(owner).__name__}.{name}", place, each * len(value))
        else:
            for member in itertools.islice(_members(value), _SAMPLED):
                yield from _tables_in(member, files, depth - 1)


def _members(container: Any) -> Any:
    return container.values() if isinstance(container, dict) else container


def _assignment(kind: type, attribute: str, files: ProjectFiles) -> tuple[str, int]:
    for base in kind.__mro__:
        filename = getattr(sys.modules.get(base.__module__), "__file__", None) or "<unknown>"
        nodes = ast.walk(parsed(filename)) if (file := files.relative(filename)) else ()
        own = (n for n in nodes if isinstance(n, ast.ClassDef) and n.name == base.__name__)
        for node in (node for definition in own for node in ast.walk(definition)):
            is_stored = isinstance(getattr(node, "ctx", None), ast.Store)
            if file and is_stored and isinstance(node, ast.Attribute) and node.attr == attribute:
                return file, node.lineno
    return "", 0
