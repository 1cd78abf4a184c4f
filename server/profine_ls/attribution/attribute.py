"""Charges a trace's host and device time to source lines."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from profine_ls.attribution.chronology import chronology
from profine_ls.attribution.memory import LineMemory, line_memory
from profine_ls.attribution.operators import operator_totals
from profine_ls.attribution.spikes import without_rare_spikes
from profine_ls.attribution.trace import traffic
from profine_ls.attribution.trace.chrome import Line, Operator, Trace
from profine_ls.attribution.trace.layout import Layout, Window
from profine_ls.attribution.trace.timeline import Timeline
from profine_ls.probe.wire.training import Operation
from profine_ls.records.profile import Chronology, Communication, Precision
from profine_ls.records.views import OperatorTotals
from profine_ls.settings.kernels import Categories

COMMUNICATION, BLOCKED = "communication", "blocked"
INPUT_REGIONS = ("data", "workers", "helpers")

# On a CPU, an operator this quick is nearly all dispatch.
_DISPATCH_US = 25.0


class Charge(NamedTuple):
    running: Line | None
    owner: Line | None
    region: str | None
    # This classifies the kernel or operator. It is None for the host's own work.
    category: str | None = None
    module: str = ""
    is_fused: bool = False  # Its kernel also does other lines' work.


@dataclass
class Amounts:
    """Holds the milliseconds per step of one charge, and its kernels per step."""

    host: float = 0.0
    wait: float = 0.0
    idle: float = 0.0
    device: float = 0.0
    kernels: float = 0.0


@dataclass
class OperatorUse:
    # These times are as traced, so they include the profiler's overhead.
    ms: dict[Charge, float] = field(default_factory=lambda: defaultdict(float))
    calls: float = 0.0


@dataclass
class Attribution:
    categories: Categories
    granularity: Literal["line", "function"]
    step_source: str
    step_ms: list[float]
    has_device: bool
    entry_file: str | None
    memory: LineMemory | None
    line_of_node: Callable[[int], Line | None]
    operator_totals: OperatorTotals | None = None
    chronology: Chronology | None = None
    busy_ms: float = 0.0
    line_flops: dict[Line | None, dict[Precision, float]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(float))
    )
    # These are the bytes that operators read or change in place, or NaN if they are unknown.
    line_bytes: dict[Line | None, float] = field(default_factory=lambda: defaultdict(float))
    communication: Communication | None = None
    charges: dict[Charge, Amounts] = field(default_factory=lambda: defaultdict(Amounts))
    # The key is the line, the operator's name and its shapes.
    operators: dict[tuple[Line | None, str, str], OperatorUse] = field(
        default_factory=lambda: defaultdict(OperatorUse)
    )


def attribute(
    trace: Trace,
    categories: Categories,
    own_file: Callable[[str], str | None] = lambda file: file,
    tf32: Collection[Operation] | None = None,
) -> Attribution:
    """Charge the trace's time, memory and arithmetic to source lines.

    `tf32` names the operations that may use TF32, if the run's settings are known.
    """
    allowed = trace.operations_in_tf32() if tf32 is None else tf32
    return _Attributor(Layout(trace, own_file), categories, allowed).attribute()


class _Attributor:
    def __init__(self, layout: Layout, categories: Categories, tf32: Collection[Operation]) -> None:
        self._tf32 = tf32
        self._layout, self._trace, self._categories = layout, layout.trace, categories
        self._busy = Timeline((kernel.start, kernel.end, True) for kernel in self._trace.kernels)
        windows = self._with_device_tails(layout.steps)
        kept = without_rare_spikes([end - start for start, end in windows])
        # Steps are timed on the host. Windows are the same steps as the device sees them.
        self._steps = [layout.steps[index] for index in kept]
        self._windows = [windows[index] for index in kept]
        self._in_step = Timeline((start, end, True) for start, end in self._steps)
        self._to_ms = 1 / (1000 * len(kept))
        self._result = Attribution(
            categories=categories,
            granularity="line" if layout.main.lines else "function",
            step_source=layout.step_source,
            step_ms=[(end - start) / 1000 for start, end in self._windows],
            has_device=bool(self._trace.kernels),
            entry_file=layout.entry_file,
            memory=line_memory(layout, self._steps),
            line_of_node=layout.line_of_node,
            operator_totals=operator_totals(layout, self._steps),
            chronology=chronology(layout, self._steps[-1]),
        )

    def attribute(self) -> Attribution:
        self._charge_host()
        self._charge_kernels()
        self._count_operators()
        self._count_arithmetic()
        self._measure_communication()
        return self._result

    def _with_device_tails(self, steps: list[Window]) -> list[Window]:
        """Delay each step's boundaries until the kernels launched before them have ended."""
        launched = sorted(
            (self._layout.launch_time(k) or k.start, k.end) for k in self._trace.kernels
        )
        done_by, latest, index = {}, float("-inf"), 0
        for moment in sorted({moment for step in steps for moment in step}):
            while index < len(launched) and launched[index][0] < moment:
                latest, index = max(latest, launched[index][1]), index + 1
            done_by[moment] = max(moment, latest)
        return [(done_by[start], done_by[end]) for start, end in steps]

    def _charge_host(self) -> None:
        in_window = Timeline((start, end, True) for start, end in self._windows)
        for start, end in self._layout.segments(self._steps + self._windows):
            busy, operator = self._busy.covered(start, end), self._layout.operators.at(start)
            if in_window.at(start):
                self._result.busy_ms += busy * self._to_ms
            for charge, part in self._charges_at(start, self._host_category(start)):
                amounts, to_ms = self._result.charges[charge], part * self._to_ms
                if self._in_step.at(start):
                    wait = busy if charge.category == BLOCKED else 0.0
                    amounts.wait += wait * to_ms
                    amounts.host += (end - start - wait) * to_ms
                    if operator and not self._result.has_device:
                        self._use_of(operator, charge).ms[charge] += (end - start) * to_ms
                if in_window.at(start):
                    amounts.idle += (end - start - busy) * to_ms

    def _charges_at(
        self, moment: float, category: str | None = None
    ) -> Iterator[tuple[Charge, float]]:
        activity, module = self._layout.activity_at(moment), self._layout.module_at(moment)
        module = self._layout.main.module_labels.get(module, module)
        owners = self._layout.owners_at(moment, activity)
        for owner, part in owners.items():
            yield Charge(activity.running, owner, activity.region, category, module, part < 1), part

    def _host_category(self, moment: float) -> str | None:
        if self._result.has_device:
            return BLOCKED if self._layout.blocking.at(moment) else None
        operator = self._layout.operators.at(moment)
        if operator is None:
            return COMMUNICATION if self._layout.messages.at(moment) else None
        is_dispatch = operator.end - operator.start < _DISPATCH_US
        return None if is_dispatch else self._categories.of(operator.name)

    def _charge_kernels(self) -> None:
        for kernel in self._trace.kernels:
            launched = self._layout.launch_time(kernel)
            if not self._in_step.at(kernel.start if launched is None else launched):
                continue
            ms = (kernel.end - kernel.start) * self._to_ms
            category, operator = self._categories.of(kernel.name), None
            charges = [(Charge(None, None, None, category), 1.0)]
            if launched is not None:
                charges = list(self._charges_at(launched, category))
                operator = self._layout.operators.at(launched)
            for charge, part in charges:
                self._result.charges[charge].device += part * ms
                self._result.charges[charge].kernels += part / len(self._steps)
                if operator:
                    self._use_of(operator, charge).ms[charge] += part * ms

    def _count_operators(self) -> None:
        for operator in self._layout.outermost:
            if self._in_step.at(operator.start):
                touched = traffic.bytes_touched(operator) / len(self._steps)
                for charge, part in self._charges_at(operator.start):
                    self._use_of(operator, charge).calls += 1 / len(self._steps)
                    self._result.line_bytes[charge.owner] += part * touched

    def _use_of(self, operator: Operator, charge: Charge) -> OperatorUse:
        return self._result.operators[charge.owner, operator.name, operator.shapes]

    def _count_arithmetic(self) -> None:
        counted = [found for found in self._trace.arithmetic if self._in_step.at(found.start)]
        # A convolution on a CPU may be made of matrix products.
        outer = Timeline((found.start, found.end, True) for found in counted if found.is_whole)
        counted = [found for found in counted if found.is_whole or not outer.at(found.start)]
        for found in counted:
            is_tf32 = found.operation in self._tf32
            precision: Precision = "half" if found.is_half else "tf32" if is_tf32 else "fp32"
            for charge, part in self._charges_at(found.start):
                amount = part * found.flops / len(self._steps)
                self._result.line_flops[charge.owner][precision] += amount

    def _measure_communication(self) -> None:
        charges = self._result.charges
        talk = [amounts for charge, amounts in charges.items() if charge.category == COMMUNICATION]
        if self._result.has_device:
            others = (
                k for k in self._trace.kernels if self._categories.of(k.name) != COMMUNICATION
            )
            working = Timeline((kernel.start, kernel.end, True) for kernel in others)
            total = sum(amounts.device for amounts in talk)
            exposed = self._result.busy_ms - self._covered(working)
        else:
            total = self._covered(self._layout.messages)
            exposed = sum(amounts.host for amounts in talk)
        if total:
            exposed = min(max(0.0, exposed), total)
            self._result.communication = Communication(total_ms=total, exposed_ms=exposed)

    def _covered(self, timeline: Timeline[bool]) -> float:
        return sum(timeline.covered(*window) for window in self._windows) * self._to_ms
