"""Reads the parts of a torch.profiler Chrome trace that attribution needs, as a stream."""

import codecs
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import unquote

import ijson

from profine_ls.attribution.trace import flops
from profine_ls.errors import ProfineError
from profine_ls.probe.wire.training import Operation

MAX_EVENTS = 10_000_000

Thread = tuple[object, object]  # It holds the ids of the process and the thread.

_DEVICE_CATEGORIES = {"kernel", "gpu_memcpy", "gpu_memset"}
_LAUNCH_CATEGORIES = {"cuda_runtime", "cuda_driver"}
_HOST_CATEGORIES = {"cpu_op", "user_annotation"}
_BLOCKING_CALL = re.compile("Synchronize|Memcpy|Free")
# A launch that takes this long was held up by a full queue.
_BLOCKED_LAUNCH_US = 500.0
_OPERATOR = re.compile(
    r"(?!line::|step::|module::|kernel::|recomputation::|autograd::|torch::|profiler::)\w+::|triton_|CompiledFunction"
)
_MAX_SHAPES = 4
_FUSED = ("cpp_", "triton_")
_ITEM_BYTES = {"double": 8, "long int": 8, "c10::Half": 2, "c10::BFloat16": 2, "bool": 1}
_CONVOLVES = re.compile("fprop|dgrad|wgrad|conv")
_FUNCTION = re.compile(r"(.+\.py)\((\d+)\): ")
_DEVICE_NAME = re.compile(rb'"deviceProperties"[^\]]*?"name"\s*:\s*"([^"]+)"')
_REGIONS = {
    "Optimizer.": "optimizer",
    "enumerate(DataLoader)#_MultiProcessing": "workers",
    "enumerate(DataLoader)#": "data",
}


class Line(NamedTuple):
    file: str
    line: int


class Kernel(NamedTuple):
    start: float
    end: float
    correlation: int | None
    name: str


class Operator(NamedTuple):
    start: float
    end: float
    name: str
    shapes: str
    item_bytes: int = 4  # This is the element size of its first input.


class Arithmetic(NamedTuple):
    start: float
    end: float
    flops: float
    is_half: bool
    name: str

    @property
    def is_whole(self) -> bool:
        """Return whether the operators inside this one are part of its count."""
        return "mm" not in self.name

    @property
    def operation(self) -> Operation:
        return "convolution" if "convolution" in self.name else "product"


class Allocation(NamedTuple):
    moment: float
    address: int
    size: int  # The size is negative for a release.
    on_device: bool


@dataclass
class HostThread:
    """Holds the events of one host thread, with times in microseconds."""

    lines: list[tuple[float, float, Line]] = field(default_factory=list)
    functions: list[tuple[float, float, Line]] = field(default_factory=list)
    modules: list[tuple[float, float, str]] = field(default_factory=list)
    # A label adds the module's class to a path that ends in a number.
    module_labels: dict[str, str] = field(default_factory=dict)
    regions: list[tuple[float, float, str]] = field(default_factory=list)
    # Each call of a compiled kernel comes with each source line's part of its work.
    compiled: list[tuple[float, float, dict[Line | None, float]]] = field(default_factory=list)
    recomputations: list[tuple[float, float, Line]] = field(default_factory=list)
    # The value is a sequence number, which links a backward operator to its forward one.
    backward: list[tuple[float, float, int]] = field(default_factory=list)
    forward: list[tuple[float, float, int]] = field(default_factory=list)
    blocking: list[tuple[float, float, bool]] = field(default_factory=list)
    messages: list[tuple[float, float, bool]] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)
    step_marks: list[float] = field(default_factory=list)
    profiler_steps: list[tuple[float, float]] = field(default_factory=list)
    optimizer_steps: list[float] = field(default_factory=list)
    first: float = float("inf")
    last: float = float("-inf")


@dataclass
class Trace:
    threads: dict[Thread, HostThread] = field(default_factory=lambda: defaultdict(HostThread))
    kernels: list[Kernel] = field(default_factory=list)
    launches: dict[int, float] = field(default_factory=dict)
    arithmetic: list[Arithmetic] = field(default_factory=list)
    allocations: list[Allocation] = field(default_factory=list)
    device_name: str | None = None

    def tensor_allocations(self) -> list[Allocation]:
        """Return the device's allocations in order of time, or the host's if it has none."""
        on_device = [event for event in self.allocations if event.on_device]
        return sorted(on_device or self.allocations)

    def operations_in_tf32(self) -> set[Operation]:
        """Return the operations that use TF32, as far as the kernels' names tell."""
        names = {kernel.name for kernel in self.kernels if "tf32" in kernel.name}
        return {"convolution" if _CONVOLVES.search(name) else "product" for name in names}


def read_trace(chunks: Iterable[bytes], name: str) -> Trace:
    trace = Trace()
    stream = _Stream(iter(chunks))
    if found := _DEVICE_NAME.search(stream.head):
        trace.device_name = found[1].decode()
    prefix = "item" if stream.head.lstrip().startswith(b"[") else "traceEvents.item"
    try:
        for count, event in enumerate(ijson.items(stream, prefix)):
            if count == MAX_EVENTS:
                raise ProfineError(f"The trace has more than {MAX_EVENTS:,} events.", name)
            if event.get("ph") == "X":
                _add(trace, event)
            elif event.get("name") == "[memory]":
                trace.allocations.append(_allocation(event))
    except ijson.JSONError as error:
        cause = str(error).partition("\n")[0]
        raise ProfineError(f"The trace is cut short or is not JSON ({cause}).", name) from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ProfineError("The file's events are not those of a Chrome trace.", name) from error
    if not any(thread.first < thread.last for thread in trace.threads.values()):
        message = "This is not a torch.profiler trace with CPU activity: it has no operators."
        raise ProfineError(message, name)
    trace.arithmetic = _counted_once(trace.arithmetic)
    return trace


def _counted_once(calls: list[Arithmetic]) -> list[Arithmetic]:
    """Drop the outer call where autocast calls an operator again with the real dtypes."""
    ordered = sorted(calls, key=lambda call: (call.start, -call.end))
    repeated = {
        outer
        for outer, inner in pairwise(ordered)
        if inner.end <= outer.end and (inner.name, inner.flops) == (outer.name, outer.flops)
    }
    return [call for call in ordered if call not in repeated]


def _add(trace: Trace, event: dict[str, Any]) -> None:
    category, name, args = event.get("cat"), event["name"], event.get("args") or {}
    start = float(event["ts"])
    end = start + float(event.get("dur", 0))
    if category in _DEVICE_CATEGORIES:
        trace.kernels.append(Kernel(start, end, args.get("correlation"), sys.intern(name)))
        return
    thread = trace.threads[event.get("pid"), event.get("tid")]
    if category in _LAUNCH_CATEGORIES:
        if "correlation" in args:
            trace.launches[args["correlation"]] = start
        if end - start > _BLOCKED_LAUNCH_US or _BLOCKING_CALL.search(name):
            thread.blocking.append((start, end, True))
    elif category == "python_function":
        if place := _function_place(name):
            thread.functions.append((start, end, place))
        elif name.startswith("nn.Module: "):
            thread.modules.append((start, end, sys.intern(name.removeprefix("nn.Module: "))))
    elif category in _HOST_CATEGORIES:
        thread.first, thread.last = min(thread.first, start), max(thread.last, end)
        _add_host_range(thread, name, start, end, args)
        if category == "cpu_op" and _OPERATOR.match(name):
            item_bytes = _ITEM_BYTES.get((args.get("Input type") or [""])[0], 4)
            thread.operators.append(
                Operator(start, end, sys.intern(name), _shapes(args), item_bytes)
            )
            if counted := flops.count(name, args):
                trace.arithmetic.append(Arithmetic(start, end, *counted, sys.intern(name)))


def _allocation(event: dict[str, Any]) -> Allocation:
    args = event["args"]
    return Allocation(float(event["ts"]), args["Addr"], args["Bytes"], args["Device Type"] != 0)


def _shapes(args: dict[str, Any]) -> str:
    tensors = [shape for shape in args.get("Input Dims", [])[:_MAX_SHAPES] if shape]
    # A foreach operator takes lists of tensors.
    texts = (f"{len(s)} tensors" if isinstance(s[0], list) else str(s) for s in tensors)
    return sys.intern(", ".join(texts))


def _add_host_range(
    thread: HostThread, name: str, start: float, end: float, args: dict[str, Any]
) -> None:
    if name.startswith("line::"):
        thread.lines.append((start, end, _place(name.removeprefix("line::"))))
    elif name.startswith("module::"):
        path, *kind = map(unquote, name.removeprefix("module::").split("|"))
        thread.modules.append((start, end, sys.intern(path)))
        if kind:
            thread.module_labels[path] = f"{path} ({kind[0]})"
    elif name.startswith("kernel::"):
        kernel, _, lines = name.removeprefix("kernel::").partition("|")
        thread.compiled.append((start, end, _parts_by_line(lines)))
        if kernel.startswith(_FUSED):  # Other kernels call an operator, which the trace has.
            thread.operators.append(Operator(start, end, kernel.rstrip("_0123456789"), ""))
    elif name.startswith("recomputation::"):
        thread.recomputations.append((start, end, _place(name.removeprefix("recomputation::"))))
    elif name.startswith("step::"):
        thread.step_marks.append(start)
    elif name.startswith("autograd::engine::evaluate_function"):
        thread.backward.append((start, end, int(args.get("Sequence number", -1))))
    elif "Sequence number" in args:
        if not args.get("Fwd thread id"):
            thread.forward.append((start, end, int(args["Sequence number"])))
    elif name.startswith("gloo:"):
        thread.messages.append((start, end, True))
    elif name.startswith("ProfilerStep#"):
        thread.profiler_steps.append((start, end))
    elif name.startswith(tuple(_REGIONS)):
        region = next(region for prefix, region in _REGIONS.items() if name.startswith(prefix))
        thread.regions.append((start, end, region))
        if name.startswith("Optimizer.step"):
            thread.optimizer_steps.append(start)


@lru_cache(maxsize=4096)
def _place(name: str) -> Line:
    file, _, line = name.rpartition(":")
    return Line(unquote(file), int(line))


@lru_cache(maxsize=4096)
def _parts_by_line(lines: str) -> dict[Line | None, float]:
    fields = (text.rpartition("*") for text in lines.split("|") if text)
    weights = {_place(place): int(weight) for place, _, weight in fields}
    return {place: weight / sum(weights.values()) for place, weight in weights.items()}


@lru_cache(maxsize=4096)
def _function_place(name: str) -> Line | None:
    found = _FUNCTION.match(name)
    return Line(found[1], int(found[2])) if found else None


class _Stream:
    """Reads chunks as valid UTF-8, since the profiler may write stray bytes into names."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = codecs.iterdecode(chunks, "utf-8-sig", "replace")
        self.head = next(self._chunks, "").encode()
        self._pending = memoryview(self.head)

    def read(self, size: int) -> bytes:
        if size and not self._pending:
            self._pending = memoryview(next(self._chunks, "").encode())
        data, self._pending = self._pending[:size], self._pending[size:]
        return bytes(data)
