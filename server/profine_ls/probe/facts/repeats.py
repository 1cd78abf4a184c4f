"""Finds the calls that get the same plain arguments and return the same tensors in every step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from types import FrameType
from typing import Any

import torch

from .operators import tensors_in

_PLAIN = (int, float, bool, str, type(None), torch.device, torch.dtype, torch.Size)
_TAKES_MORE = 0x04 | 0x08 | 0x20  # These are the code flags of *args, **kwargs and generators.


class Repeats:
    def __init__(self) -> None:
        self._arguments: dict[FrameType, tuple[Any, ...]] = {}
        self._results: dict[Hashable, dict[tuple[Any, ...], list[Any]]] = defaultdict(dict)
        self._steps: dict[Hashable, dict[int, set[Any]]] = defaultdict(lambda: defaultdict(set))
        self._varying: set[Hashable] = set()

    def see_call(self, frame: FrameType) -> None:
        code = frame.f_code
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        given = tuple(map(frame.f_locals.get, names))
        if not code.co_flags & _TAKES_MORE and all(type(value) in _PLAIN for value in given):
            self._arguments[frame] = given

    def see_return(self, frame: FrameType, place: Hashable, step: int, result: Any) -> None:
        given = self._arguments.pop(frame, None)
        tensors = [] if given is None else tensors_in(result)
        if given is None or not tensors or any(tensor.requires_grad for tensor in tensors):
            self._varying.add(place)
        elif place not in self._varying:
            first = self._results[place].setdefault(given, [tensor.clone() for tensor in tensors])
            if not all(map(torch.equal, first, tensors)):
                self._varying.add(place)
            self._steps[place][step].add(given)

    def places(self) -> Iterator[Any]:
        for place, by_step in self._steps.items():
            is_steady = len(set(map(frozenset, by_step.values()))) == 1
            if place not in self._varying and len(by_step) > 1 and is_steady:
                yield place
