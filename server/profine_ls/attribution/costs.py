"""Computes each line's share of the step."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from profine_ls.attribution import host_time, parts
from profine_ls.attribution.attribute import (
    BLOCKED,
    COMMUNICATION,
    INPUT_REGIONS,
    Amounts,
    Attribution,
    Charge,
)
from profine_ls.attribution.spikes import steady_mean
from profine_ls.attribution.trace.chrome import Line
from profine_ls.probe.wire.results import ProbeResult, WorkerResult
from profine_ls.probe.wire.training import LineTime, Transform, Wait
from profine_ls.records.profile import (
    Arithmetic,
    Bound,
    Breakdown,
    DeviceUse,
    Growth,
    LineCost,
    OperatorCost,
    Part,
    Precision,
)

Key = TypeVar("Key")
Entry = tuple[Charge, Amounts]
Peaks = Mapping[Precision, float]  # The peak rates are in TFLOP/s.

_PHASES = ("data", "transfer", "forward", "backward", "optimizer", "communication", "other")
_TOP_OPERATORS = 3
_LEAST_DIVIDED_SHARE = 0.05


def traced_costs(attribution: Attribution, peaks: Peaks) -> Breakdown:
    """Compute the costs from a trace alone, whose host times include the profiler's overhead."""
    step_ms = sum(attribution.step_ms) / len(attribution.step_ms)
    return _Ledger(attribution, attribution.charges, step_ms, {}).breakdown(peaks)


def measured_costs(
    attribution: Attribution,
    clean_ms: Sequence[float],
    result: ProbeResult,
    workers: Sequence[WorkerResult],
    peaks: Peaks,
    helper_lines: Sequence[LineTime] = (),
    transforms: Sequence[Transform] = (),
) -> Breakdown:
    step_ms = steady_mean(clean_ms)
    merged = {Line(*place) for place in result.merged_lines}
    times = host_time.line_times(result.line_steps, clean_ms, result.sampled_steps)
    in_workers = host_time.worker_times(workers)
    charges = host_time.rescale(attribution.charges, times, merged)
    charges = host_time.pass_on_to_workers(charges, in_workers, result.worker_contention)
    charges = host_time.pass_on_to_helpers(charges, result.waits, helper_lines, result.contention)
    return _Ledger(attribution, charges, step_ms, in_workers, transforms).breakdown(peaks)


def untraced_costs(
    clean_ms: Sequence[float],
    steps: host_time.Steps,
    sampled: host_time.Steps = (),
    waits: Sequence[Wait] = (),
    helper_lines: Sequence[LineTime] = (),
    contention: float = 0.0,
) -> Breakdown:
    """Compute the costs without a trace. Backward work stays on the line that starts it."""
    times = host_time.line_times(steps, clean_ms, sampled) if steps else {}
    own = {Charge(place, place, None): Amounts(host=ms) for place, ms in times.items()}
    charges = host_time.pass_on_to_helpers(own, waits, helper_lines, contention)
    in_helpers = {charge.owner for charge in charges if charge.region == "helpers"}
    times = _totals((charge.owner, amounts.host) for charge, amounts in charges.items())
    step_ms = steady_mean(clean_ms)
    lines = [
        LineCost(
            file=place.file,
            line=place.line,
            share=ms / step_ms,
            cost_ms=ms,
            host_ms=ms,
            device_ms=None,
            backward_ms=None,
            runs_in_helper=place in in_helpers,
        )
        for place, ms in times.items()
        if place is not None
    ]
    return Breakdown(
        granularity="line" if steps else "step",
        traced_steps=0,
        device=None,
        phases_ms={},
        categories_ms={},
        category_bounds={},
        arithmetic=None,
        communication=None,
        growth=[],
        unattributed_share=max(0.0, 1 - sum(line.share for line in lines)),
        lines=sorted(lines, key=lambda line: (-line.share, line.file, line.line)),
    )


def without_device_bounds(costs: Breakdown) -> Breakdown:
    """Drop the bounds that need a GPU's kernels to tell launching from waiting."""
    lines = [
        line.model_copy(
            update={"bounds_ms": {b: ms for b, ms in line.bounds_ms.items() if b == "input"}}
        )
        for line in costs.lines
    ]
    return costs.model_copy(update={"lines": lines, "categories_ms": {}, "category_bounds": {}})


class _Ledger:
    """A line costs the device time it launched, plus the time the device sat idle under it.

    Without a device, all host time is such idle time.
    """

    def __init__(
        self,
        attribution: Attribution,
        charges: dict[Charge, Amounts],
        step_ms: float,
        in_workers: host_time.LineTimes,
        transforms: Sequence[Transform] = (),
    ) -> None:
        self._charges, self._transforms = charges, transforms
        self._attribution, self._entries = attribution, list(charges.items())
        self._step_ms, self._in_workers = step_ms, in_workers
        self._has_device = attribution.has_device
        self._busy_ms = min(attribution.busy_ms, step_ms)
        self._device_ms = sum(amounts.device for amounts in charges.values())
        idle = sum(self._raw_idle(amounts) for amounts in charges.values())
        self._idle_scale = (step_ms - self._busy_ms) / idle if idle else 0.0
        # Communication that overlaps computation costs nothing.
        talk = attribution.communication
        self._exposed_part = talk.exposed_ms / talk.total_ms if talk else 1.0
        device = sum(self._raw_device(entry) for entry in self._entries)
        self._device_scale = self._busy_ms / device if device else 0.0
        self._operators = self._top_operators()

    def breakdown(self, peaks: Peaks) -> Breakdown:
        by_line: dict[Line, list[Entry]] = defaultdict(list)
        for entry in self._entries:
            if entry[0].owner is not None:
                by_line[entry[0].owner].append(entry)
        lines = [self._line_cost(place, entries) for place, entries in by_line.items()]
        lines.sort(key=lambda line: (-line.share, line.file, line.line))
        memory = self._attribution.memory
        growth = [
            Growth(file=place.file, line=place.line, bytes_per_step=size)
            for place, size in (memory.growth.items() if memory else ())
            if place is not None
        ]
        phases = _totals((_phase(entry[0]), self._cost(entry)) for entry in self._entries)
        categories = self._categories()
        return Breakdown(
            granularity=self._attribution.granularity,
            traced_steps=len(self._attribution.step_ms),
            device=self._device_use(),
            phases_ms=dict.fromkeys(_PHASES, 0.0) | phases,
            categories_ms=categories,
            category_bounds={
                name: self._attribution.categories.bound_of(name) for name in categories
            },
            arithmetic=self._arithmetic(peaks),
            communication=self._attribution.communication,
            growth=sorted(growth, key=lambda found: -found.bytes_per_step),
            unattributed_share=max(0.0, 1 - sum(line.share for line in lines)),
            lines=lines,
            parts=self._parts(self._entries),
        )

    def _parts(self, entries: list[Entry]) -> list[Part]:
        def data_ms(own: list[Entry]) -> float:
            return sum(self._cost(entry) for entry in own if _phase(entry[0]) == "data")

        costs = [(_phase(entry[0]), entry[0].module, self._cost(entry)) for entry in entries]
        # The transforms were timed over whole batches, so they divide only the whole of loading.
        loads_all = data_ms(entries) > 0.9 * data_ms(self._entries)
        return parts.tree(costs, self._transforms if loads_all else ())

    def _line_cost(self, place: Line, entries: list[Entry]) -> LineCost:
        def on_device(values: Iterable[float]) -> float | None:
            return round(sum(values), 6) if self._has_device else None

        cost, memory = sum(map(self._cost, entries)), self._attribution.memory
        amounts = [own for _, own in entries]
        allocated = memory.allocated.get(place, 0) if memory else None
        moved = self._attribution.line_bytes.get(place, 0.0) + (allocated or 0)
        flops = _totals(self._attribution.line_flops.get(place, {}).items())
        is_divided = cost >= _LEAST_DIVIDED_SHARE * self._step_ms
        divided = self._parts(entries) if is_divided else []
        return LineCost(
            file=place.file,
            line=place.line,
            share=cost / self._step_ms,
            cost_ms=cost,
            host_ms=sum(own.host for own in amounts),
            device_ms=on_device(own.device for own in amounts),
            backward_ms=sum(
                self._cost(entry) for entry in entries if entry[0].region == "backward"
            ),
            idle_ms=on_device(map(self._idle, amounts)),
            wait_ms=on_device(own.wait for own in amounts),
            kernels=on_device(own.kernels for own in amounts),
            worker_ms=self._in_workers.get(place),
            bounds_ms=_totals(part for entry in entries for part in self._bounds(entry)),
            operators=self._operators.get(place, []),
            allocated_bytes=allocated,
            saved_bytes=memory.saved.get(place, 0) if memory else None,
            runs_in_helper=any(charge.region == "helpers" for charge, _ in entries),
            fused_ms=sum(self._cost(entry) for entry in entries if entry[0].is_fused) or None,
            flops=sum(flops.values()) or None,
            precision=next(iter(flops), None),
            moved_bytes=None if math.isnan(moved) or not memory else moved,
            parts=divided if parts.has_branches(divided) else [],
        )

    def _bounds(self, entry: Entry) -> Iterator[tuple[Bound, float]]:
        charge, amounts = entry
        if charge.region == "recomputation":
            yield "mode", self._cost(entry)
            return
        of_category = self._attribution.categories.bound_of(charge.category)
        yield of_category, self._raw_device(entry) * self._device_scale
        if charge.region in INPUT_REGIONS:
            yield "input", self._idle(amounts)
        elif self._has_device:
            yield "synchronization" if charge.category == BLOCKED else "launch", self._idle(amounts)
        else:
            yield "host" if charge.category is None else of_category, self._idle(amounts)

    def _categories(self) -> dict[str, float]:
        return _totals(
            (charge.category, amounts.device if self._has_device else self._idle(amounts))
            for charge, amounts in self._entries
            if charge.category is not None
        )

    def _top_operators(self) -> dict[Line | None, list[OperatorCost]]:
        top: dict[Line | None, list[OperatorCost]] = defaultdict(list)
        uses = [
            (sum(ms * self._scale_of(charge) for charge, ms in use.ms.items()), key, use.calls)
            for key, use in self._attribution.operators.items()
        ]
        for ms, (place, name, shapes), calls in sorted(uses, key=lambda use: -use[0]):
            if ms and len(top[place]) < _TOP_OPERATORS:
                top[place].append(
                    OperatorCost(name=name, shapes=shapes, ms=ms, calls=round(calls, 3))
                )
        return top

    def _scale_of(self, charge: Charge) -> float:
        """Return what a traced millisecond of the charge's operators costs in the clean step."""
        traced, entry = self._attribution.charges[charge], (charge, self._charges[charge])
        if self._has_device:
            return self._raw_device(entry) * self._device_scale / (traced.device or 1.0)
        return self._cost(entry) / (traced.host or 1.0)

    def _arithmetic(self, peaks: Peaks) -> Arithmetic | None:
        lines = self._attribution.line_flops.values()
        if not (by_precision := _totals(item for line in lines for item in line.items())):
            return None
        flops, precision = sum(by_precision.values()), next(iter(by_precision))
        return Arithmetic(
            flops_per_step=flops,
            flops_per_second=flops / self._step_ms * 1000,
            precision=precision,
            peak_flops_per_second=peaks[precision] * 1e12 if precision in peaks else None,
        )

    def _device_use(self) -> DeviceUse | None:
        if not self._has_device:
            return None
        return DeviceUse(
            device_ms=self._device_ms,
            busy_ms=self._busy_ms,
            idle_ms=self._step_ms - self._busy_ms,
            kernels=round(sum(amounts.kernels for _, amounts in self._entries), 3),
        )

    def _cost(self, entry: Entry) -> float:
        return self._raw_device(entry) * self._device_scale + self._idle(entry[1])

    def _raw_device(self, entry: Entry) -> float:
        return entry[1].device * (self._exposed_part if entry[0].category == COMMUNICATION else 1.0)

    def _idle(self, amounts: Amounts) -> float:
        return self._raw_idle(amounts) * self._idle_scale

    def _raw_idle(self, amounts: Amounts) -> float:
        return amounts.idle if self._has_device else amounts.host


def _phase(charge: Charge) -> str:
    if charge.category in ("transfer", COMMUNICATION):
        return charge.category
    if charge.region in INPUT_REGIONS:
        return "data"
    return charge.region or ("forward" if charge.module else "other")


def _totals(parts: Iterable[tuple[Key, float]]) -> dict[Key, float]:
    """Sum the values by key, and return the positive totals with the largest first."""
    totals: dict[Key, float] = defaultdict(float)
    for key, value in parts:
        totals[key] += value
    return {key: value for key, value in sorted(totals.items(), key=lambda i: -i[1]) if value > 0}
