"""Takes some costs out of the clean steps, and charges them to the lines that cause them.

These costs are a mode that slows every line, and the garbage collector's rare long pauses.
"""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from profine_ls.attribution.spikes import steady_mean
from profine_ls.attribution.trace.chrome import Line
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.probe.wire.training import Pause
from profine_ls.records.base import Location
from profine_ls.records.profile import Bound, Breakdown, LineCost, Mode, Part, PeriodicWork


class Surcharge(NamedTuple):
    place: Line
    ms: float  # This is the cost per step.
    phase: str
    bound: Bound


class Surcharges:
    def __init__(self, result: ProbeResult, clean_ms: Sequence[float]) -> None:
        self.plain_ms = list(clean_ms)  # These are the clean steps without the surcharges.
        self.pauses: list[PeriodicWork] = []
        self._charges: list[Surcharge] = []
        self._mode_ms: dict[str, float] = {}
        self._modes = result.modes
        host: Bound = "host" if result.environment.device == "cpu" else "launch"
        first_step = result.phase_ends["warmup"] + 1
        self._subtract(result.late_compilations, first_step)  # The whole run counts each once.
        self._take_out_pauses(result.collections, first_step, host)
        for mode in self._modes:
            if mode.share is not None:
                ms = self._mode_ms[mode.name] = mode.share * steady_mean(self.plain_ms)
                if mode.is_suspended and mode.switch is not None:
                    self.plain_ms = [step * (1 - mode.share) for step in self.plain_ms]
                    place = Line(mode.switch.file, mode.switch.line)
                    self._charges.append(Surcharge(place, ms, mode.name.replace("_", " "), "mode"))

    @property
    def step_ms(self) -> float:
        return steady_mean(self.plain_ms) + sum(charge.ms for charge in self._charges)

    def added_to(self, costs: Breakdown) -> Breakdown:
        """Add the surcharges to `costs`, which divide the step without them."""
        if not self._charges or costs.granularity == "step":
            return costs
        lines = {Line(line.file, line.line): line for line in costs.lines}
        added: dict[str, float] = defaultdict(float)
        for charge in self._charges:
            lines[charge.place] = _with_charge(lines.get(charge.place), charge)
            added[charge.phase] += charge.ms
        shared = [c.model_copy(update={"share": c.cost_ms / self.step_ms}) for c in lines.values()]
        plain_part = steady_mean(self.plain_ms) / self.step_ms
        changes: dict[str, object] = {
            "lines": sorted(shared, key=lambda line: (-line.share, line.file, line.line)),
            "unattributed_share": costs.unattributed_share * plain_part,
        }
        if costs.phases_ms:
            parts = [*costs.parts, *(Part(name=name, ms=ms) for name, ms in added.items())]
            changes["parts"] = sorted(parts, key=lambda part: -part.ms)
            changes["phases_ms"] = {**costs.phases_ms, **added}
        if found := costs.arithmetic:
            rate = found.flops_per_second * plain_part
            changes["arithmetic"] = found.model_copy(update={"flops_per_second": rate})
        if device := costs.device:
            changes["device"] = device.model_copy(update={"idle_ms": self.step_ms - device.busy_ms})
        return costs.model_copy(update=changes)

    def modes(self, costs: Breakdown) -> list[Mode]:
        costs_ms = {
            **self._mode_ms,
            "activation_checkpointing": costs.phases_ms.get("recomputation"),
        }
        return [
            Mode(
                name=mode.name,
                switch=mode.switch and Location(file=mode.switch.file, line=mode.switch.line),
                ms=(ms := costs_ms.get(mode.name)),
                share=None if ms is None else ms / self.step_ms,
            )
            for mode in self._modes
        ]

    def _subtract(self, pauses: Sequence[Pause], first_step: int) -> None:
        for pause in pauses:
            if 0 <= (index := pause.step - first_step) < len(self.plain_ms):
                self.plain_ms[index] = max(self.plain_ms[index] - pause.ms, min(self.plain_ms))

    def _take_out_pauses(self, pauses: Sequence[Pause], first_step: int, host: Bound) -> None:
        steps = sorted({pause.step for pause in pauses})
        if len(steps) < 2:
            return
        every = (steps[-1] - steps[0]) / (len(steps) - 1)
        # Frequent or short pauses are in the usual step, where the line timer sees them.
        usual_ms = statistics.median(self.plain_ms)
        if every <= 2 or statistics.median(pause.ms for pause in pauses) < usual_ms:
            return
        by_line: dict[Line, float] = defaultdict(float)
        self._subtract(pauses, first_step)
        for pause in pauses:
            if pause.file:
                by_line[Line(pause.file, pause.line)] += pause.ms
        for place, total in by_line.items():
            ms = total / len(steps)
            self._charges.append(Surcharge(place, ms / every, "garbage collection", host))
            self.pauses.append(
                PeriodicWork(**place._asdict(), ms=ms, every=every, kind="garbage_collection")
            )


def _with_charge(line: LineCost | None, charge: Surcharge) -> LineCost:
    line = line or LineCost(
        **charge.place._asdict(), share=0, cost_ms=0, host_ms=0, device_ms=None, backward_ms=0
    )
    bounds = {**line.bounds_ms, charge.bound: line.bounds_ms.get(charge.bound, 0.0) + charge.ms}
    return line.model_copy(
        update={
            "cost_ms": line.cost_ms + charge.ms,
            "host_ms": line.host_ms + charge.ms,
            "bounds_ms": bounds,
            "parts": line.parts and [*line.parts, Part(name=charge.phase, ms=charge.ms)],
        }
    )
