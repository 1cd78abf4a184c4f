"""Seeds the random generators for scripts that set no seed. A script's own seed wins."""

from __future__ import annotations

import contextlib
import os
import random
import sys
from collections.abc import Iterator
from typing import Any, Callable

from .hub.patching import wrap
from .hub.torch_hooks import hook
from .imports import ImportWatcher


def install(seed: int, imports: ImportWatcher) -> None:
    """Seed Python, NumPy and torch.

    A seed other than 0 is also added to the script's own, which then trains another model.
    """
    shift = seed
    seed += int(os.environ.get("RANK", "0"))

    def seed_numpy(module: Any) -> None:
        module.seed(seed)
        # default_rng() without a seed takes its entropy from here.
        module.bit_generator.randbits = random.Random(seed).getrandbits

    random.seed(seed)
    imports.after("numpy.random", seed_numpy)
    imports.after("torch", lambda torch: torch.manual_seed(seed))

    def moved(value: Any) -> Any:
        return value + shift if type(value) is int else value

    def shifted(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        named = {name: moved(value) for name, value in kwargs.items() if name in ("seed", "a")}
        return original(*map(moved, args), **{**kwargs, **named})

    if shift:
        wrap(random, "seed", shifted)
        imports.after("numpy.random", lambda module: wrap(module, "seed", shifted))
        imports.after("torch", lambda _: hook("torch.manual_seed", shifted))


def reseed(seed: int) -> None:
    """Seed all generators again in the middle of a run, whatever the script has seeded."""
    seed += int(os.environ.get("RANK", "0"))
    random.seed(seed)
    sys.modules["torch"].manual_seed(seed)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(seed)


@contextlib.contextmanager
def random_states_kept() -> Iterator[None]:
    """Put the generators of Python, NumPy and torch back afterwards."""
    numpy, torch = sys.modules.get("numpy.random"), sys.modules["torch"]
    states = random.getstate(), torch.get_rng_state(), numpy.get_state() if numpy else None
    try:
        yield
    finally:
        random.setstate(states[0])
        torch.set_rng_state(states[1])
        if numpy:
            numpy.set_state(states[2])
