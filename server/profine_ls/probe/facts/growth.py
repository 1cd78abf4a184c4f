"""Finds what keeps tensors alive from step to step, whatever object holds it.

Either a container gains tensors, or each step's graph is tied to the one before.
"""

from __future__ import annotations

import contextlib
import gc
import itertools
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType, ModuleType
from typing import Any

import torch

from ..frames import ProjectPaths
from ..imports import ProjectFiles
from ..wire.training import GraphLink, GrowingContainer
from .sizes import bytes_beyond

_CONTAINERS = (list, dict, deque)
_MAX_MEMBERS, _MAX_DEPTH, _MAX_WATCHED = 50, 3, 8
_MAX_NODES = 200_000
# Other objects than arrays count if one of this size is added in about every step.
_STEADY_RATE, _LEAST_HOST_BYTES = 0.5, 10_000


@dataclass
class _Watched:
    container: Any
    length: int
    bytes_per_step: float
    holds_graph: bool
    host_bytes_per_step: float
    additions: Counter[tuple[str, int]] = field(default_factory=Counter)

    def importance(self) -> tuple[bool, float]:
        return self.holds_graph, max(self.bytes_per_step, self.host_bytes_per_step)


class GrowingContainers:
    """Finds containers that gain members by two looks at the heap, and the lines that add them."""

    def __init__(self, files: ProjectFiles) -> None:
        self._paths = ProjectPaths(files)
        self._lengths: dict[int, int] = {}
        self._first_step = 0
        self._watched: list[_Watched] = []
        self._place = ("", 0)

    def note_lengths(self, step: int) -> None:
        self._first_step = step
        self._lengths = {id(found): length for found, length in _containers()}

    def find(self, step: int) -> None:
        lengths, self._lengths = self._lengths, {}
        for container, length in _containers():
            rate = (length - lengths.get(id(container), length)) / max(1, step - self._first_step)
            # Any of the script's objects may object to being looked at, or change meanwhile.
            with contextlib.suppress(Exception):
                if rate > 0:
                    self._watch(container, length, rate)
        self._watched.sort(key=_Watched.importance, reverse=True)
        del self._watched[_MAX_WATCHED:]

    def _watch(self, container: Any, length: int, rate: float) -> None:
        newest, before = itertools.islice(_newest_first(container), 2)
        arrays = list(_arrays_in(newest, _MAX_DEPTH))
        on_host = rate * bytes_beyond(newest, before) if rate >= _STEADY_RATE else 0.0
        if arrays or on_host >= _LEAST_HOST_BYTES:
            has_graph = any(getattr(array, "grad_fn", None) for array in arrays)
            size = rate * sum(map(_bytes_of, arrays))
            self._watched.append(_Watched(container, length, size, has_graph, on_host))

    def see(self, frame: FrameType, event: str) -> None:
        """Blame any growth on the previous line, when a line begins or a call returns to one."""
        if not self._watched:
            return
        for watched in self._watched:
            length = len(watched.container)
            watched.additions[self._place] += max(0, length - watched.length)
            watched.length = length
        self._place = self._paths.running_line(frame.f_back if event == "return" else frame)

    def take(self) -> list[GrowingContainer]:
        watched, self._watched = self._watched, []
        return [
            GrowingContainer(
                *place,
                found.bytes_per_step,
                found.holds_graph,
                _holder_of(found.container),
                found.host_bytes_per_step,
            )
            for found in watched
            for place, added in found.additions.most_common(1)
            if added and place[0]
        ]


class ChainedGraphs:
    """Finds autograd graphs that span steps. A node's sequence number tells its step."""

    def __init__(self) -> None:
        self._step_starts: list[int] = []

    def step_begins(self) -> None:
        if next_number := getattr(torch._C._autograd, "_get_sequence_nr", None):
            self._step_starts.append(next_number())

    def links(self) -> list[GraphLink]:
        """Return nodes that lead to an earlier step's graph, which leads to one earlier still."""
        inputs = self._live_nodes()
        earliest: dict[int, int] = {}
        links = []
        for node in sorted(inputs):
            step = self._step_of(node)
            reached = {given: earliest.get(given, self._step_of(given)) for given in inputs[node]}
            earliest[node] = min([step, *reached.values()])
            if any(first < self._step_of(given) < step for given, first in reached.items()):
                links.append(node)
        last = max(map(self._step_of, links), default=None)
        newest = [node for node in links if self._step_of(node) == last]
        return [GraphLink(node, self._kept_by(node, inputs)) for node in newest[-_MAX_WATCHED:]]

    def _step_of(self, node: int) -> int:
        return bisect_right(self._step_starts, node)

    def _live_nodes(self) -> dict[int, list[int]]:
        """Return the inputs of each node that these steps made and that a tensor still holds."""
        if not self._step_starts:
            return {}
        tensors = (found for found in gc.get_objects() if issubclass(type(found), torch.Tensor))
        waiting = [node for tensor in tensors if (node := _maker_of(tensor)) is not None]
        inputs: dict[int, list[int]] = {}
        while waiting and len(inputs) < _MAX_NODES:
            node = waiting.pop()
            number = node._sequence_nr()
            if number not in inputs and self._step_of(number):
                # A leaf's node has no inputs, and no number of its own.
                given = [n for n, _ in node.next_functions if n is not None and n.next_functions]
                inputs[number] = [n._sequence_nr() for n in given]
                waiting.extend(given)
        return inputs

    def _kept_by(self, link: int, inputs: dict[int, list[int]]) -> list[int]:
        kept, waiting = set(), [link]
        while waiting:
            node = waiting.pop()
            if node not in kept and self._step_of(node) >= self._step_of(link) - 1:
                kept.add(node)
                waiting.extend(inputs.get(node, ()))
        return sorted(kept)


def _maker_of(tensor: Any) -> Any:
    with contextlib.suppress(Exception):
        # A subclass may raise, as may a view whose base has changed.
        node = tensor.grad_fn
        return node if hasattr(node, "_sequence_nr") else None
    return None


def _containers() -> Iterator[tuple[Any, int]]:
    for found in gc.get_objects():
        if issubclass(type(found), _CONTAINERS):
            # A subclass's own `__len__` could do anything.
            base = next(kind for kind in _CONTAINERS if issubclass(type(found), kind))
            if (length := base.__len__(found)) > 1:
                yield found, length


def _newest_first(container: Any) -> Iterator[Any]:
    return reversed(dict.values(container) if isinstance(container, dict) else container)


def _holder_of(container: Any) -> str | None:
    """Name the iterator that holds a container, since nothing in the script's text shows one."""
    kinds = (type(found) for found in gc.get_referrers(container))
    return next((f"itertools.{k.__name__}" for k in kinds if k.__module__ == "itertools"), None)


def _arrays_in(value: Any, depth: int) -> Iterator[Any]:
    """Yield the tensors in a value, and the NumPy arrays that may share their memory."""
    kind = type(value)
    if issubclass(kind, torch.Tensor) or kind.__name__ == "ndarray":
        yield value
    elif depth and not issubclass(kind, (ModuleType, type, FrameType)):
        if issubclass(kind, dict):
            members: Any = dict.values(value)
        elif issubclass(kind, (list, tuple)):
            members = value
        else:
            members = vars(value).values() if kind.__dictoffset__ else ()
        for member in itertools.islice(members, _MAX_MEMBERS):
            yield from _arrays_in(member, depth - 1)


def _bytes_of(array: Any) -> int:
    """Return the size of a NumPy array, or of a tensor's storage, all of which a view keeps."""
    return int(array.untyped_storage().nbytes() if torch.is_tensor(array) else array.nbytes)
