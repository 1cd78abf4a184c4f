"""Gives the next steps batches from across the epoch, since the first may be unlike the others.

The loop keeps its own position, and only what it yields is exchanged. So the epoch ends no sooner.
"""

from __future__ import annotations

import ast
import itertools
import math
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType
from typing import Any

import torch
from torch.utils import data

from ..evidence.loops import Loop, running_loops, suspended_loops
from ..evidence.samplers import pass_over
from ..frames import assign
from ..hub.patching import Function
from ..hub.torch_hooks import BATCHES, hook
from ..hub.tracing import Interest, Listener
from ..imports import ProjectFiles

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_LAST_PART = 0.98  # A loop's last item often makes the script evaluate and save.
_MAX_LISTED, _MAX_LISTING_S = 512, 2.0
_SHUFFLERS = (data.RandomSampler, data.SubsetRandomSampler, data.WeightedRandomSampler)


def across_the_epoch() -> Iterator[float]:
    """Yield places between 0 and 1, of which any first few are evenly spread."""
    return ((0.5 + number * _GOLDEN_RATIO) % 1 for number in itertools.count())


class Feed:
    """Stands for whatever gives the training its batches."""

    length: int  # An epoch has this many.
    lag = 0  # This many are already on their way.

    def start(self, places: Iterator[float]) -> None:
        """Take each further batch from the next of these places in the epoch."""
        raise NotImplementedError

    def step_ended(self) -> None:
        """Prepare the next step."""

    def stop(self) -> None:
        raise NotImplementedError


class FeedFinder:
    """Watches the steps between its creation and `find`."""

    def __init__(self, files: ProjectFiles) -> None:
        self._files, self._batches = files, list[Any]()
        self._undo = hook(f"{BATCHES}.__next__", self._next)

    def find(self, backward_passes: int) -> Feed | None:
        """Return the feed, or None if it is shuffled or cannot be steered."""
        self._undo()
        if self._batches:
            return _of_loader(self._batches[-1])
        loops = running_loops(self._files)
        if backward_passes != 1 or not loops:
            return None
        innermost = [loop for loop in loops if loop.frame is loops[0].frame][-1]
        return _of_loop(innermost) or next(filter(None, map(_of_loop, self._yielding())), None)

    def _yielding(self) -> list[Loop]:
        return suspended_loops(self._files)[::-1]

    def _next(self, original: Function, batches: Any) -> Any:
        self._batches.append(batches)
        return original(batches)


class _LoaderFeed(Feed):
    def __init__(self, batches: Any, listed: Sequence[Any], length: int) -> None:
        self._batches, self._listed, self.length = batches, listed, length
        self.lag = getattr(batches, "_tasks_outstanding", 0)

    def start(self, places: Iterator[float]) -> None:
        self._own, later = self._batches._sampler_iter, itertools.islice(places, self.lag, None)
        self._batches._sampler_iter = (
            self._listed[int(place * len(self._listed))] for place, _ in zip(later, self._own)
        )

    def stop(self) -> None:
        if self._batches._num_yielded < self.length:
            self._batches._sampler_iter = self._own


def _of_loader(batches: Any) -> Feed | None:
    sampler = batches._index_sampler
    inner = getattr(sampler, "sampler", sampler)
    is_shuffled = isinstance(inner, _SHUFFLERS) or (
        isinstance(inner, data.DistributedSampler) and inner.shuffle
    )
    if is_shuffled or isinstance(sampler, Iterator) or not hasattr(inner, "__len__"):
        return None
    stride = math.ceil(len(sampler) / _MAX_LISTED) or 1
    length, listed = pass_over(sampler, batches._dataset, _MAX_LISTING_S, stride)
    return _LoaderFeed(batches, listed, length) if listed else None


class _LoopFeed(Feed, Listener):
    def __init__(self, loop: Loop, sequences: dict[str, Any]) -> None:
        self._loop, self._sequences = loop, sequences
        self.length = min(map(len, sequences.values()))

    def start(self, places: Iterator[float]) -> None:
        self._places = places
        self.step_ended()

    def step_ended(self) -> None:
        self._has_come_round = False
        if not self.is_listening:
            self.listen()

    def stop(self) -> None:
        self.stop_listening()

    def interest_in(self, code: CodeType) -> Interest:
        return "lines" if code is self._loop.frame.f_code else None

    def on_line(self, frame: FrameType) -> None:
        node = self._loop.node
        if frame.f_lineno == node.lineno:
            self._has_come_round = True
        elif self._has_come_round and node.body[0].lineno <= frame.f_lineno <= node.end_lineno:
            index, values = self._index_at(next(self._places)), dict[str, Any]()
            for target, sequence in self._sequences.items():
                exec(f"{target} = item", {"item": sequence[index]}, values)
            self.stop_listening()
            assign(frame, values)

    def _index_at(self, place: float) -> int:
        index = int(place * _LAST_PART * self.length)
        # Work that comes every so many steps is due at round numbers, or just before them.
        return index - (index % 10 - 3) % 10 if index > 100 and index % 10 in (0, 9) else index


def _of_loop(loop: Loop) -> Feed | None:
    if not isinstance(loop.node, ast.For):
        return None
    found = loop.sequences((range, list, tuple, torch.Tensor))
    used = {ast.unparse(target): items for target, items in found if loop.computes_with(target)}
    return _LoopFeed(loop, used) if used else None
