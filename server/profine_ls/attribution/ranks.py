"""Finds the ranks that the others wait for, and the line that holds each of them up."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence

from profine_ls.attribution.attribute import Attribution
from profine_ls.attribution.spikes import clean_steps, step_time
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.base import Location
from profine_ls.records.profile import RankSummary
from profine_ls.source.text import FileLine

# A rank is a straggler if another waits this part of a step longer than it does.
_STRAGGLER_GAP = 0.2


def rank_summaries(
    ranks: Sequence[ProbeResult], traces: Mapping[int, Attribution]
) -> list[RankSummary]:
    waiting = {
        rank: found.communication.exposed_ms / statistics.fmean(found.step_ms)
        for rank, found in traces.items()
        if found.communication
    }

    def summary_of(result: ProbeResult) -> RankSummary:
        summary = RankSummary(
            rank=result.rank,
            node=result.node,
            step_ms=step_time(clean_steps(result)),
            communication=traces[result.rank].communication if result.rank in traces else None,
            straggler=None,
        )
        if len(waiting) < 2 or result.rank not in waiting:
            return summary
        idlest = max(ranks, key=lambda each: waiting.get(each.rank, -1.0))
        gap = waiting[idlest.rank] - waiting[result.rank]
        if gap <= _STRAGGLER_GAP:
            return summary.model_copy(update={"straggler": False})
        slow_line = _slow_line(result, idlest, gap * summary.step_ms.mean)
        return summary.model_copy(update={"straggler": True, **slow_line})

    return [summary_of(result) for result in ranks] if len(ranks) > 1 else []


def _slow_line(straggler: ProbeResult, other: ProbeResult, late_ms: float) -> dict[str, object]:
    """Name the line that explains a good part of the delay. A slower device has no such line."""
    own, usual = _line_ms(straggler), _line_ms(other)
    extra = {place: ms - usual.get(place, 0.0) for place, ms in own.items() if place[0]}
    place = max(extra, key=extra.__getitem__, default=None)
    if place is None or extra[place] < late_ms / 3:
        return {}
    return {"slow_line": Location(file=place[0], line=place[1]), "slow_line_ms": extra[place]}


def _line_ms(result: ProbeResult) -> dict[FileLine, float]:
    times: dict[FileLine, float] = defaultdict(float)
    for sample in (sample for step in result.line_steps for sample in step):
        times[sample.file, sample.line] += sample.ms / len(result.line_steps)
    return times
