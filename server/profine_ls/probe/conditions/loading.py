"""Gives two sides the same batches although their loader workers draw other random numbers."""

from __future__ import annotations

import random
import sys
from dataclasses import dataclass
from typing import Any

import torch

from ..hub.patching import Function
from ..hub.torch_hooks import BATCHES, FETCHERS, LOADER, hook
from ..seeding import random_states_kept


@dataclass
class SeededIndex:
    """Carries a batch's index and seed from the sampler to whichever process loads the batch."""

    index: Any
    seed: int


def install(loading: str) -> None:
    if loading == "seeded":
        for fetcher in FETCHERS:
            hook(f"{fetcher}.fetch", _fetch_with_seed)
        hook(f"{BATCHES}.__init__", _start_without_drawing)
    elif loading == "without_workers":
        hook(f"{LOADER}.__iter__", _iterate_in_this_process)


def _fetch_with_seed(original: Function, fetcher: Any, seeded: SeededIndex) -> Any:
    numpy = sys.modules.get("numpy.random")
    with random_states_kept():
        random.seed(seeded.seed)
        torch.default_generator.manual_seed(seeded.seed)
        if numpy:
            numpy.seed(seeded.seed % 2**32)
        return original(fetcher, seeded.index)


def _start_without_drawing(original: Function, iterator: Any, loader: Any) -> None:
    """Start an epoch without advancing the generator.

    A loader draws a seed for each epoch, but with persistent workers only for the first.
    """
    generator = loader.generator or torch.default_generator
    state = generator.get_state()
    original(iterator, loader)
    generator.set_state(state)


def _iterate_in_this_process(original: Function, loader: Any) -> Any:
    vars(loader).update(num_workers=0, persistent_workers=False, timeout=0, prefetch_factor=None)
    return original(loader)
