"""Divides a large project into parts that can be analysed one at a time, in bounded memory."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from profine_ls.errors import ProfineError
from profine_ls.source.imports import find_module, names_loaded_by
from profine_ls.source.project import Project

# Analysis takes about 45 bytes of memory for each byte of source.
MAX_BYTES = 7_000_000
_MAX_OWN_BYTES, _MIN_OWN_BYTES = 5_500_000, 1_000_000
# Parsing every file twice would be too slow, and a match too many does no harm.
_IMPORT = re.compile(r"^[ \t]*(?:from +([\w.]+) +)?import +(\([^)]*\)|.+)", re.MULTILINE)


class Batch(NamedTuple):
    own: list[str]  # the files that it reports on
    neighbours: list[str]  # others that import those or that they import, the nearest first


def batches_of(project: Project, paths: Sequence[str], workers: int) -> list[Batch]:
    """Files that are linked by imports stay together, if they fit in one batch."""
    sizes = {path: project.size(path) for path in paths}
    wanted = min(_MAX_OWN_BYTES, max(_MIN_OWN_BYTES, sum(sizes.values()) / workers))
    if sum(sizes.values()) <= wanted:
        return [Batch(list(paths), [])]
    links, whole, batches = _links(project, sizes), [], []
    for group in _connected(paths, links):
        if sum(sizes[path] for path in group) <= MAX_BYTES:
            whole.append(group)
            continue
        for own in _packed(([path] for path in group), sizes, _MAX_OWN_BYTES):
            batches.append(Batch(own, _by_distance(own, links)[len(own) :]))
    return [*batches, *(Batch(own, []) for own in _packed(whole, sizes, wanted))]


def _links(project: Project, paths: Mapping[str, int]) -> dict[str, set[str]]:
    @cache
    def find(folder: str, name: str) -> str | None:
        return find_module(project, f"{folder}/_.py" if folder else "_.py", name)

    links: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        with contextlib.suppress(ProfineError):  # which its batch reports
            for name in _imported_names(project.read(path).text):
                if (found := find(path.rpartition("/")[0], name)) and found in paths:
                    links[path].add(found)
                    links[found].add(path)
    return links


def _imported_names(text: str) -> set[str]:
    names = set()
    for package, imported in _IMPORT.findall(text):
        prefix = f"{package}." if package.strip(".") else package
        for name in re.findall(r"[\w.]+", imported):
            names.update(names_loaded_by(prefix + name))
    return names


def _connected(paths: Iterable[str], links: Mapping[str, set[str]]) -> Iterator[list[str]]:
    seen: set[str] = set()
    for path in paths:
        if path not in seen:
            group = _by_distance([path], links)
            seen.update(group)
            yield sorted(group)


def _by_distance(start: Sequence[str], links: Mapping[str, set[str]]) -> list[str]:
    reached, seen = list(start), set(start)
    for path in reached:
        new = sorted(links.get(path, set()) - seen)
        seen.update(new)
        reached += new
    return reached


def _packed(
    groups: Iterable[list[str]], sizes: Mapping[str, int], limit: float
) -> Iterator[list[str]]:
    packed: list[str] = []
    total = 0
    for group in groups:
        size = sum(sizes[path] for path in group)
        if packed and total + size > limit:
            yield packed
            packed, total = [], 0
        packed, total = [*packed, *group], total + size
    if packed:
        yield packed
