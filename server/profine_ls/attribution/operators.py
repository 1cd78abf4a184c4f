"""Totals the operators of the traced steps by name, shapes and module."""

from dataclasses import dataclass

from profine_ls.attribution.trace.chrome import Operator
from profine_ls.attribution.trace.layout import Layout, Window
from profine_ls.attribution.trace.timeline import Timeline
from profine_ls.records.views import OperatorTotal, OperatorTotals

_Key = tuple[str, str, str, bool]


@dataclass(slots=True)
class _Amounts:
    """Holds one operator's totals, with times in microseconds."""

    calls: int = 0
    own: float = 0.0
    total: float = 0.0
    own_device: float = 0.0
    total_device: float = 0.0
    flops: float = 0.0
    allocated: int = 0


@dataclass(slots=True)
class _Call:
    operator: Operator
    amounts: _Amounts
    parent: "_Call | None"
    is_counted: bool  # Its FLOPs, or those of an enclosing operator, have been counted.


def operator_totals(layout: Layout, steps: list[Window]) -> OperatorTotals:
    trace, totals = layout.trace, dict[_Key, _Amounts]()
    calls = _calls(layout, Timeline((start, end, True) for start, end in steps), totals)
    innermost = Timeline((call.operator.start, call.operator.end, call) for call in calls)
    for kernel in trace.kernels:
        launched = layout.launch_time(kernel)
        call = None if launched is None else innermost.at(launched)
        if call is not None:
            call.amounts.own_device += kernel.end - kernel.start
        while call is not None:
            call.amounts.total_device += kernel.end - kernel.start
            call = call.parent
    for event in trace.tensor_allocations():
        call = innermost.at(event.moment) if event.size > 0 else None
        while call is not None:
            call.amounts.allocated += event.size
            call = call.parent
    rows = [
        OperatorTotal(
            name=name,
            shapes=shapes,
            module=module,
            outermost=outermost,
            calls=amounts.calls,
            own_ms=max(0.0, amounts.own) / 1000,
            total_ms=amounts.total / 1000,
            own_device_ms=amounts.own_device / 1000 if trace.kernels else None,
            total_device_ms=amounts.total_device / 1000 if trace.kernels else None,
            flops=amounts.flops,
            allocated_bytes=amounts.allocated if trace.allocations else None,
        )
        for (name, shapes, module, outermost), amounts in totals.items()
    ]
    ms = sum(end - start for start, end in steps) / 1000
    return OperatorTotals(steps=len(steps), ms=ms, rows=rows)


def _calls(layout: Layout, in_step: Timeline[bool], totals: dict[_Key, _Amounts]) -> list[_Call]:
    flops = {(found.start, found.end): found.flops for found in layout.trace.arithmetic}
    calls: list[_Call] = []
    for thread in layout.workers:
        parent, module = None, ""
        for operator in sorted(thread.operators, key=lambda found: (found.start, -found.end)):
            while parent is not None and operator.start >= parent.operator.end:
                parent = parent.parent
            if parent is None:
                if not in_step.at(operator.start):
                    continue
                module = layout.module_at(operator.start)
            key = (operator.name, operator.shapes, module, parent is None)
            amounts = totals.get(key) or totals.setdefault(key, _Amounts())
            duration = operator.end - operator.start
            amounts.calls += 1
            amounts.own += duration
            amounts.total += duration
            if parent is not None:
                parent.amounts.own -= duration
            own_flops = flops.pop((operator.start, operator.end), 0.0)
            is_counted = bool(own_flops or (parent and parent.is_counted))
            calls.append(parent := _Call(operator, amounts, parent, is_counted))
            if own_flops:
                _add_flops(parent, own_flops)
    return calls


def _add_flops(call: _Call, flops: float) -> None:
    call.amounts.flops += flops
    if call.parent is not None and not call.parent.is_counted:
        _add_flops(call.parent, flops)
