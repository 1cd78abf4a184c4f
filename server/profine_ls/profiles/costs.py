"""Each line's share of the step."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from profine_ls.profiles import host_time
from profine_ls.profiles.attribution import Amounts, Attribution, Charge
from profine_ls.profiles.chrome import Place
from profine_ls.profiles.spikes import steady_mean
from profine_ls.records.probe import ProbeResult, WorkerResult
from profine_ls.records.profile import DeviceUse, LineCost

PHASES = ("data", "forward", "backward", "optimizer", "other")


@dataclass(frozen=True)
class StepCosts:
    lines: list[LineCost]
    unattributed_share: float
    phases_ms: dict[str, float]
    device: DeviceUse | None


def traced_costs(attribution: Attribution) -> StepCosts:
    """From a trace alone, whose host times include the profiler's cost."""
    step_ms = sum(attribution.step_ms) / len(attribution.step_ms)
    return _Ledger(attribution, attribution.charges, step_ms, {}).costs()


def measured_costs(
    attribution: Attribution,
    clean_ms: Sequence[float],
    result: ProbeResult,
    workers: Sequence[WorkerResult],
) -> StepCosts:
    step_ms = steady_mean(clean_ms)
    merged = {Place(*place) for place in result.merged_lines}
    times = host_time.line_times(result.line_steps, step_ms)
    in_workers = host_time.worker_times(workers)
    charges = host_time.rescale(attribution.charges, times, merged)
    charges = host_time.pass_on_to_workers(charges, in_workers)
    return _Ledger(attribution, charges, step_ms, in_workers).costs()


@dataclass
class _Line:
    amounts: list[Amounts] = field(default_factory=list)
    backward: list[Amounts] = field(default_factory=list)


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
    ) -> None:
        self._charges, self._step_ms, self._in_workers = charges, step_ms, in_workers
        self._has_device = attribution.has_device
        self._busy_ms = min(attribution.busy_ms, step_ms)
        self._device_ms = sum(amounts.device for amounts in charges.values())
        idle = sum(self._raw_idle(amounts) for amounts in charges.values())
        self._idle_scale = (step_ms - self._busy_ms) / idle if idle else 0.0
        self._device_scale = self._busy_ms / self._device_ms if self._device_ms else 0.0

    def costs(self) -> StepCosts:
        by_line: dict[Place, _Line] = defaultdict(_Line)
        for charge, amounts in self._charges.items():
            if charge.owner is not None:
                by_line[charge.owner].amounts.append(amounts)
                if charge.region == "backward":
                    by_line[charge.owner].backward.append(amounts)
        lines = [self._line_cost(place, line) for place, line in by_line.items()]
        lines.sort(key=lambda line: (-line.share, line.file, line.line))
        return StepCosts(
            lines=lines,
            unattributed_share=max(0.0, 1 - sum(line.share for line in lines)),
            phases_ms=self._phases(),
            device=self._device_use(),
        )

    def _line_cost(self, place: Place, line: _Line) -> LineCost:
        def on_device(value: float) -> float | None:
            return value if self._has_device else None

        cost = sum(map(self._cost, line.amounts))
        return LineCost(
            file=place.file,
            line=place.line,
            share=cost / self._step_ms,
            cost_ms=cost,
            host_ms=sum(amounts.host for amounts in line.amounts),
            device_ms=on_device(sum(amounts.device for amounts in line.amounts)),
            backward_ms=sum(map(self._cost, line.backward)),
            idle_ms=on_device(sum(map(self._idle, line.amounts))),
            wait_ms=on_device(sum(amounts.wait for amounts in line.amounts)),
            kernels=on_device(round(sum(amounts.kernels for amounts in line.amounts), 3)),
            worker_ms=self._in_workers.get(place),
        )

    def _phases(self) -> dict[str, float]:
        backward = [charge for charge in self._charges if charge.region == "backward"]
        forward_lines = {charge.owner for charge in backward if charge.owner != charge.running}
        phases = dict.fromkeys(PHASES, 0.0)
        for charge, amounts in self._charges.items():
            phase = "data" if charge.region == "workers" else charge.region
            if phase is None:
                phase = "forward" if charge.owner in forward_lines else "other"
            phases[phase] += self._cost(amounts)
        return phases

    def _device_use(self) -> DeviceUse | None:
        if not self._has_device:
            return None
        return DeviceUse(
            device_ms=self._device_ms,
            busy_ms=self._busy_ms,
            idle_ms=self._step_ms - self._busy_ms,
            kernels=round(sum(amounts.kernels for amounts in self._charges.values()), 3),
        )

    def _cost(self, amounts: Amounts) -> float:
        return amounts.device * self._device_scale + self._idle(amounts)

    def _idle(self, amounts: Amounts) -> float:
        return self._raw_idle(amounts) * self._idle_scale

    def _raw_idle(self, amounts: Amounts) -> float:
        return amounts.idle if self._has_device else amounts.host
