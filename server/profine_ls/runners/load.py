"""Measures how busy this machine's cores are, and sees who uses its GPUs."""

import os
import subprocess
from functools import partial
from typing import NamedTuple

import psutil

from profine_ls.probe.wire.results import ProbeResult

_SAMPLE_S = 0.3
_BUSY = 0.7  # A core counts as busy from this share on.


class Load(NamedTuple):
    by_core: dict[int, float]  # Each core is busy for this share of the time.
    busy_cores: float  # This counts only the cores that this process may use.
    fitting_threads: int | None  # It is None if torch's default of one per physical core fits.

    def competing_with(self, run: ProbeResult) -> float:
        """Return the load on a run's own cores, less the cores that it could do without."""
        threads = run.environment.threads if run.environment.device == "cpu" else 1
        spare = max(0, len(run.core_numbers) - (threads or 1) - run.loader_workers)
        return max(0.0, _sum_over(run.core_numbers, self.by_core) - spare)


def usable_cores() -> list[int]:
    process = psutil.Process()
    has_affinity = hasattr(process, "cpu_affinity")
    return list(process.cpu_affinity() if has_affinity else range(os.cpu_count() or 1))


def current_load() -> Load:
    cores, by_core = usable_cores(), _busy_shares()
    if _sum_over(cores, by_core) >= _BUSY:  # The load may be a brief spike, so measure again.
        by_core = min(by_core, _busy_shares(), key=partial(_sum_over, cores))
    busy = _sum_over(cores, by_core)
    free = max(1, len(cores) - int(busy + 1 - _BUSY))
    usual = min(len(cores), psutil.cpu_count(logical=False) or len(cores))
    return Load(by_core, busy, free if free < usual else None)


def gpu_processes() -> set[str]:
    """Return the ids of the processes on any NVIDIA GPU, or none if they cannot be listed."""
    query = ["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"]
    try:
        return set(subprocess.run(query, capture_output=True, text=True, timeout=10).stdout.split())
    except (OSError, subprocess.TimeoutExpired):
        return set()


def _busy_shares() -> dict[int, float]:
    percents = psutil.cpu_percent(_SAMPLE_S, percpu=True)
    return {core: percent / 100 for core, percent in enumerate(percents)}


def _sum_over(cores: list[int], by_core: dict[int, float]) -> float:
    return sum(by_core.get(core, 0.0) for core in cores)
