"""Finds what limits the step, which lines are to blame, and the most that a fix could save."""

from collections import Counter
from collections.abc import Iterator

from profine_ls.records.analysis import Bottleneck, BottleneckReport, Limit
from profine_ls.records.base import Location
from profine_ls.records.profile import STEPS, Bound, LineCost, ProfileRecord, hot_lines
from profine_ls.source.text import FileLine

PARTS = {"other": "work between steps", "loading": "starting loaders"}

_MIN_SHARE = 0.05
_MAX_LINES = 5
_MEANINGS: dict[Bound, str] = {
    "input": "loading and moving data",
    "launch": "the GPU waiting for the host to launch work",
    "synchronization": "the GPU running dry because the host waits for it",
    "compute": "arithmetic in matrix products, convolutions and attention",
    "memory_bandwidth": "elementwise operations, normalization and copies",
    "communication": "communication that computation does not hide",
    "host": "Python and operator dispatch",
    "mode": "the cost of a mode that the script switches on",
}


def interpret(profile: ProfileRecord) -> BottleneckReport:
    step_ms = sum(profile.phases_ms.values())
    limits = [
        Limit(
            bound=bound,
            share=sum(costs.values()) / step_ms,
            max_saving_ms=_max_saving(profile, bound, sum(costs.values())),
            evidence=list(_evidence(profile, bound)),
            lines=[
                Location(file=file, line=line)
                for (file, line), ms in Counter(costs).most_common(_MAX_LINES)
                if ms >= _MIN_SHARE * sum(costs.values())
            ],
        )
        for bound, costs in _costs_by_bound(profile).items()
        if step_ms and sum(costs.values()) >= _MIN_SHARE * step_ms
    ]
    limits.sort(key=lambda limit: -limit.share)
    summary = "No time could be traced to your code."
    if not profile.shows_bounds:
        summary = "This profile has no trace of the device, so what bounds it is unknown."
    if limits:
        summary = f"{limits[0].share:.0%} of the step is {_MEANINGS[limits[0].bound]}."
    if profile.training and profile.share_of_the_steps < 0.5:
        part, ms = Counter(profile.training.parts_ms).most_common(1)[0]
        if part != STEPS:
            share = ms / profile.training.ms
            summary = f"{share:.0%} of the {profile.whole} is {PARTS.get(part, part)}. {summary}"
    return BottleneckReport(
        script=profile.script,
        project_root=profile.project_root,
        run_id=profile.run_id,
        bound=limits[0].bound if limits else None,
        summary=summary,
        limits=limits,
        bottlenecks=[
            Bottleneck(
                file=c.file, line=c.line, share=c.share, cost_ms=c.cost_ms, reason=explain(c)
            )
            for c in hot_lines(profile.lines)
        ],
    )


def explain(line: LineCost) -> str:
    if line.worker_ms is not None:
        return "It runs in data loader workers; its cost is the time that training waits for it."
    if line.runs_in_helper:
        return "It runs in another thread or process; its cost is the time that training waits."
    if (line.wait_ms or 0.0) > 2 * line.cost_ms:
        return "It mostly waits for the GPU to finish earlier lines, which is their cost."
    if not line.cost_ms:
        return "It takes no measurable time."
    if not line.bounds_ms:
        return "This is its time on the host; there is no trace of the device to divide it."
    meaning = _MEANINGS[max(line.bounds_ms, key=lambda bound: line.bounds_ms[bound])]
    backward = (line.backward_ms or 0.0) / line.cost_ms
    fused = (line.fused_ms or 0.0) / line.cost_ms
    text = f"Its time is mostly {meaning}."
    if backward >= _MIN_SHARE:
        text += f" The backward pass is {backward:.0%} of that."
    if fused >= _MIN_SHARE:
        text += f" {fused:.0%} is its part of kernels fused with other lines."
    return text


def _costs_by_bound(profile: ProfileRecord) -> dict[Bound, dict[FileLine, float]]:
    costs: dict[Bound, dict[FileLine, float]] = {bound: {} for bound in _MEANINGS}
    for line in profile.lines:
        for bound, ms in line.bounds_ms.items():
            costs[bound][line.file, line.line] = ms
    # While the host waited, it could have launched the work that the GPU later had to wait for.
    waits = {(line.file, line.line): line.wait_ms for line in profile.lines if line.wait_ms}
    launching, waiting = sum(costs["launch"].values()), sum(waits.values())
    if hidden := min(launching, waiting):
        kept = 1 - hidden / launching
        costs["launch"] = {place: ms * kept for place, ms in costs["launch"].items()}
        for place, ms in waits.items():
            blocked = costs["synchronization"].get(place, 0.0)
            costs["synchronization"][place] = blocked + hidden * ms / waiting
    return costs


def _max_saving(profile: ProfileRecord, bound: Bound, ms: float) -> float:
    arithmetic = profile.arithmetic
    if bound == "compute" and arithmetic and arithmetic.peak_flops_per_second:
        # Only lower precision could beat the time that the arithmetic takes at the peak rate.
        at_peak = 1000 * arithmetic.flops_per_step / arithmetic.peak_flops_per_second
        return max(0.0, ms - at_peak) if arithmetic.precision == "half" else ms
    return ms


def _evidence(profile: ProfileRecord, bound: Bound) -> Iterator[str]:
    device, arithmetic, talk = profile.device, profile.arithmetic, profile.communication
    if bound == "input":
        yield f"loading takes {profile.phases_ms['data']:.3g} ms a step"
        if transfer := profile.phases_ms["transfer"]:
            yield f"copies between host and GPU take {transfer:.3g} ms"
    elif bound == "synchronization":
        waiting = sum(line.wait_ms or 0.0 for line in profile.lines)
        blocked = sum(line.bounds_ms.get(bound, 0.0) for line in profile.lines)
        yield f"the host spends {waiting + blocked:.3g} ms a step in calls that block"
    elif bound == "launch" and device and device.kernels:
        average_us = device.device_ms / device.kernels * 1000
        yield f"{device.kernels:g} kernels a step average {average_us:.0f} µs"
    elif bound == "communication" and talk:
        yield f"{talk.exposed_ms:.3g} of {talk.total_ms:.3g} traced ms of communication are exposed"
        yield from (f"rank {r.rank} keeps the others waiting" for r in profile.ranks if r.straggler)
    elif bound == "mode":
        for mode in profile.modes:
            if mode.ms:
                yield f"{mode.name.replace('_', ' ')} takes {mode.ms:.3g} ms a step"
    elif bound == "host":
        yield f"tensor operators take only {sum(profile.categories_ms.values()):.3g} ms a step"
    else:
        for name, ms in profile.categories_ms.items():
            if profile.category_bounds[name] == bound:
                yield f"{name} takes {ms:.3g} ms"
        if bound == "compute" and arithmetic and arithmetic.peak_flops_per_second:
            reached = arithmetic.flops_per_second / arithmetic.peak_flops_per_second
            yield f"the step reaches about {reached:.0%} of the {arithmetic.precision} peak"
    if device and bound in ("input", "launch", "synchronization"):
        yield f"the GPU is idle for {device.idle_ms:.3g} ms a step"
