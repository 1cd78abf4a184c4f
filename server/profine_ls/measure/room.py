"""Estimates from a script's short runs how many of its runs the machine has room for."""

from collections.abc import Sequence

from profine_ls.measure.launching.results import Results
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.profile import ProfileRecord

_MAX_SHARED_MEMORY = 0.8
_MAX_RUNS = 8
# Each process also has a context on the GPU, which torch does not count.
_CONTEXT_BYTES = 500e6


def runs_that_fit(short_runs: Sequence[Results], growth: float = 1.0) -> int:
    """Return how many runs fit in memory, if each takes `growth` times as much as these.

    A distributed run needs its ports to itself, so only one fits.
    """
    results = [short_run.result for short_run in short_runs]
    was_cut = any(result.evidence and result.evidence.cut_from for result in results)
    if was_cut or any(len(short_run.ranks) > 1 for short_run in short_runs):
        return 1
    of_host = growth * max(result.host_memory_share or 1.0 for result in results)
    share = max(of_host, _share_of_free_gpu(results, growth))
    return max(1, min(_MAX_RUNS, int(_MAX_SHARED_MEMORY / share)))


def runs_that_can_work_at_once(short_run: Results, growth: float = 1.0) -> int:
    result = short_run.result
    threads = result.environment.threads if result.environment.device == "cpu" else 1
    workers = result.evidence.loader_workers if result.evidence else 0
    cores = len(result.core_numbers) or 1
    by_cores = cores // ((threads or cores) + workers)
    return max(1, min(by_cores, runs_that_fit([short_run], growth)))


def fits_twice(profile: ProfileRecord) -> bool:
    """Return whether two runs of a profiled script fit in memory together."""
    memory = profile.memory
    if memory is None or memory.headroom_bytes is None or len(profile.ranks) > 1:
        return False
    needed = (memory.reserved_bytes or memory.peak_bytes) + _CONTEXT_BYTES
    return 2 * needed <= _MAX_SHARED_MEMORY * (needed + memory.headroom_bytes)


def _share_of_free_gpu(results: Sequence[ProbeResult], growth: float) -> float:
    """Return the share of the GPU's free memory that one run needs.

    The most that any run saw available counts, since a run beside others saw less.
    """
    needed = max(result.reserved_memory_bytes or 0 for result in results)
    available = max(result.available_memory_bytes or 0 for result in results)
    if not needed:
        return 0.0
    return (growth * needed + _CONTEXT_BYTES) / (available + _CONTEXT_BYTES)
