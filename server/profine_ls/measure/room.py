"""How many runs of a script the machine has room for, going by its short runs."""

from collections.abc import Sequence

from profine_ls.measure.launcher import Results

_MAX_SHARED_MEMORY = 0.8
_MAX_RUNS = 8


def runs_that_fit(short_runs: Sequence[Results], growth: float = 1.0) -> int:
    """In memory, if each takes `growth` times as much as these. Ranks need their ports alone."""
    if any(len(short_run.ranks) > 1 for short_run in short_runs):
        return 1
    share = growth * max(short_run.result.memory_share or 1.0 for short_run in short_runs)
    return max(1, min(_MAX_RUNS, int(_MAX_SHARED_MEMORY / share)))


def runs_that_can_work_at_once(short_run: Results, growth: float = 1.0) -> int:
    result = short_run.result
    threads = result.environment.threads if result.environment.device == "cpu" else 1
    workers = result.evidence.loader_workers if result.evidence else 0
    by_cores = result.cores // ((threads or result.cores) + workers)
    return max(1, min(by_cores, runs_that_fit([short_run], growth)))
