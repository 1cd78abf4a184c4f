"""Ends the passes over a DataLoader early, for the profile and for the check."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ..hub.compiler import is_compiling
from ..hub.patching import Function
from ..hub.torch_hooks import BATCHES, GRAPH, LOADER, hook
from .seal import Seal


@dataclass
class Pass:
    """Tracks one iteration over a loader."""

    batches: int = 0
    has_ended: bool = False


P = TypeVar("P", bound=Pass)


class EpochCutter(Generic[P]):
    """Cuts a pass short when a subclass finds it long enough, but only if the seal is tight."""

    def __init__(self, seal: Seal) -> None:
        self.backward_passes = 0
        self._seal = seal
        self._passes: weakref.WeakKeyDictionary[Any, P] = weakref.WeakKeyDictionary()

    def install(self) -> None:
        hook(f"{LOADER}.__iter__", self._begin)
        hook(f"{BATCHES}.__next__", self._next)
        hook("torch.autograd.backward", self._differentiate)
        hook(f"{GRAPH}.replay", self._differentiate)

    def new_pass(self, loader: Any) -> P:
        """Return a new pass. The loader is None if the pass began before this was installed."""
        raise NotImplementedError

    def is_long_enough(self, current: P, iterator: Any) -> bool:
        """Return whether the pass may end, now that the script asks for another batch."""
        raise NotImplementedError

    def batch_came(self, current: P) -> None:
        """Handle a batch, which has already been counted."""

    def pass_ended(self, current: P, was_cut: bool) -> None:
        """Handle the end of a pass. This is called once for each pass."""

    def backward_began(self) -> None:
        """Handle the start of a backward pass, which has already been counted."""

    def _begin(self, original: Function, loader: Any) -> Any:
        begun = self.new_pass(loader)
        iterator = original(loader)
        self._passes[iterator] = begun
        return iterator

    def _next(self, original: Function, iterator: Any) -> Any:
        if (current := self._passes.get(iterator)) is None:
            current = self._passes[iterator] = self.new_pass(None)
        is_cut = self.is_long_enough(current, iterator) and self._seal.is_tight
        try:
            if is_cut:
                self._seal.close()
                raise StopIteration
            batch = original(iterator)
        except StopIteration:
            if not current.has_ended:
                current.has_ended = True
                self.pass_ended(current, is_cut)
            raise
        current.batches += 1
        self.batch_came(current)
        return batch

    def _differentiate(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        if not is_compiling():
            self.backward_passes += 1
            self.backward_began()
        return original(*args, **kwargs)
