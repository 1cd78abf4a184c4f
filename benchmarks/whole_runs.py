"""The truth about an edit, without Profine: both scripts train to their end, in float64."""

import contextlib
import io
import multiprocessing
import random
import re
import signal
import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
import torch._dynamo  # optimizers import it, which each forked run would otherwise pay for

_MAX_SECONDS = 60
_ROUNDING = 1e-7

# The numbers that a run saved, and those that it printed.
Outcome = dict[str, list[float]]


def outcome_of(text: str, seed: int) -> Outcome | None:
    """None if the script crashes."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        try:
            return process.submit(_run, text, seed).result()
        except BrokenExecutor:
            return None


def differ(first: Outcome, second: Outcome) -> bool:
    if first.keys() != second.keys():
        return True
    pairs = (
        [torch.tensor(side[key], dtype=torch.float64) for side in (first, second)] for key in first
    )
    return not all(a.shape == b.shape and a.allclose(b, _ROUNDING, _ROUNDING) for a, b in pairs)


def _run(text: str, seed: int) -> Outcome | None:
    signal.alarm(_MAX_SECONDS)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(seed)
    random.seed(seed)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        try:
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(text, {"__name__": "__main__"})
        except Exception:
            return None
        saved = dict(_numbers_in("", {path.name: torch.load(path) for path in Path().iterdir()}))
    numbers = re.findall(r"-?[\d.]+|nan|inf", printed.getvalue())
    return {**saved, "printed": [*map(float, numbers)]}


def _numbers_in(name: str, value: Any) -> Iterator[tuple[str, list[float]]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _numbers_in(f"{name}/{key}", inner)
    else:
        yield name, value.flatten().tolist()
