"""Measures how busy this machine's cores are."""

import os
from typing import NamedTuple

import psutil

_SAMPLE_S = 0.3
_BUSY = 0.7  # A core counts as busy from this share on.


class Load(NamedTuple):
    busy_cores: float
    fitting_threads: int | None  # It is None if torch's default of one per physical core fits.


def usable_cores() -> list[int]:
    process = psutil.Process()
    has_affinity = hasattr(process, "cpu_affinity")
    return list(process.cpu_affinity() if has_affinity else range(os.cpu_count() or 1))


def current_load() -> Load:
    cores = usable_cores()
    if (busy := _busy(cores)) >= _BUSY:  # The load may be a brief spike, so measure again.
        busy = min(busy, _busy(cores))
    free = max(1, len(cores) - int(busy + 1 - _BUSY))
    usual = min(len(cores), psutil.cpu_count(logical=False) or len(cores))
    return Load(busy, free if free < usual else None)


def _busy(cores: list[int]) -> float:
    percents = psutil.cpu_percent(_SAMPLE_S, percpu=True)
    return float(sum(percent for core, percent in enumerate(percents) if core in cores)) / 100
