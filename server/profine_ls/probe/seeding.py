"""Seeds from outside, for scripts that set none. A script's own seeds come later and win."""

from __future__ import annotations

import os
import random
import sys
from typing import Any

from .imports import ImportWatcher


def install(seed: int, imports: ImportWatcher) -> None:
    seed += int(os.environ.get("RANK", "0"))

    def seed_numpy(module: Any) -> None:
        module.seed(seed)
        # default_rng() without a seed takes its entropy from here.
        module.bit_generator.randbits = random.Random(seed).getrandbits

    random.seed(seed)
    imports.after("numpy.random", seed_numpy)
    imports.after("torch", lambda torch: torch.manual_seed(seed))


def reseed(seed: int) -> None:
    """In the middle of a run, whatever the script has seeded."""
    seed += int(os.environ.get("RANK", "0"))
    random.seed(seed)
    sys.modules["torch"].manual_seed(seed)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(seed)
