"""Calls both sides many times with the same arguments, and with the same seeds."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Callable

from ..clock import now
from ..wire.shadows import Mismatch
from . import comparing
from .calling import GRADIENT, Caller, Outcome
from .capturing import Call
from .distribution import Draw, Sample
from .state import State
from .traits import thinned

_ONE_IN = 5  # This part of the original's draws has no partner, and serves as the reference.
_SEEDS = 10_000  # Each call has this many to itself.


class Pairs:
    def __init__(
        self,
        position: int,
        call: Call,
        state: State,
        original: Caller,
        rewrite: Callable[[], AbstractContextManager[Caller]],
    ) -> None:
        self._first_seed = _SEEDS * (position + 1)
        self.old, self.new = list[Draw](), list[Draw]()
        self.call, self._state, self._original, self._rewrite = call, state, original, rewrite
        self._reference, self._taken = list[Draw](), 0
        self._differing: set[str] = set()

    @property
    def sample(self) -> Sample:
        names = sorted(self._differing, key=lambda name: (name.startswith(GRADIENT), name))
        return Sample(self.old, self.new, self._reference, names)

    def add(self, fewest: int, most: int, seconds: float) -> Mismatch | None:
        """Draw until there are `most` pairs or time is up. Return a fault of the rewrite."""
        olds = self.call.draws.setdefault(self._original.sorts_rows, [])
        deadline = now() + seconds
        self.call.state.restore()
        while len(olds) < most and (len(olds) < fewest or now() < deadline):
            olds.append(self._drawn(self._original, len(olds)))
        with self._rewrite() as caller:
            for number in range(self._taken, min(most, len(olds))):
                self._taken = number + 1
                if number % _ONE_IN == 0:
                    self._reference.append(olds[number].leaves)
                    continue
                old, new = olds[number], self._drawn(caller, number)
                if not old.raised and (mismatch := comparing.difference_in_kind(old, new)):
                    return mismatch
                self._pair(old, new)
        return None

    def _drawn(self, caller: Caller, number: int) -> Outcome:
        outcome = caller.outcome(self.call, self._first_seed + number, self._state)
        for leaves in (outcome.leaves, outcome.earlier):
            leaves.update({name: thinned(leaf) for name, leaf in leaves.items()})
        return outcome

    def _pair(self, old: Outcome, new: Outcome) -> None:
        before, after = {**new.earlier, **old.leaves}, {**old.earlier, **new.leaves}
        self.old.append(before)
        self.new.append(after)
        names = {*old.leaves, *(new.leaves.keys() - new.new_variables)} - self._differing
        self._differing.update(name for name in names if self._differ(name, before, after))

    def _differ(self, name: str, before: Draw, after: Draw) -> bool:
        if name not in before or name not in after or before[name].counts != after[name].counts:
            return True
        old, new, is_autocast = before[name], after[name], bool(self.call.autocast)
        parts = (old.values, new.values), (old.items, new.items)
        return any(comparing.leaf_difference(name, *p, is_autocast=is_autocast) for p in parts)
