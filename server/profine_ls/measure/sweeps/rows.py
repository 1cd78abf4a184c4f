"""Summarizes a sweep's latencies, and marks its best row."""

import math
import statistics
from collections.abc import Sequence

from profine_ls.records.sweep import Latency, SweepRow


def latency_of(latencies_ms: Sequence[float]) -> Latency:
    """Return the mean and the percentiles. These are by nearest rank, so each was measured."""
    ordered = sorted(latencies_ms)
    p50, p95, p99 = (ordered[math.ceil(len(ordered) * rank / 100) - 1] for rank in (50, 95, 99))
    return Latency(mean=statistics.fmean(ordered), p50=p50, p95=p95, p99=p99)


def with_best_marked(rows: Sequence[SweepRow]) -> list[SweepRow]:
    """Mark the highest throughput. Checked outputs come first, and wrong ones never win."""
    usable = [row for row in rows if row.throughput and _outputs(row) == "same"]
    if not any(row.runtime not in (None, "eager") for row in usable):
        usable += [row for row in rows if row.throughput and _outputs(row) == "unknown"]
    best = max(usable, key=lambda row: row.throughput or 0.0, default=None)
    return [row.model_copy(update={"best": row is best}) for row in rows]


def _outputs(row: SweepRow) -> str:
    return "same" if row.outputs is None else row.outputs.status
