"""Names each Inductor kernel's source lines in a trace.

The names used here are private to torch. Where one is missing, compiled code stays on the first
line of its function.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import operator
import os
import re
from collections import defaultdict
from types import CodeType, FrameType
from typing import Any, Callable

import torch

from ..hub.compiler import track_provenance
from ..hub.patching import Function
from ..hub.torch_hooks import hook
from ..hub.tracing import Interest, Listener
from ..imports import ImportWatcher, ProjectFiles
from ..wire.place import escaped

_HANDLE = re.compile(r"# \[Provenance debug handles\] (\S+):(\d+)")
_STACK_LINE = re.compile(r'File "(.+)", line (\d+)')
_WEIGHT = re.compile(r"(\d+) instructions in loop \d+$")
# These are operators' costs for each element, as timed on a CPU. Others count as one.
_INSTRUCTIONS = {
    r"random|randint|\.rand": 130,
    r"\.tanh\b": 30,
    r"\.(exp|log|erf|sigmoid|sin|cos)\b": 10,
    r"\.where\b": 8,
}


class KernelRanges(Listener):
    """Opens `kernel::<name>|<path>:<line>*<weight>|…` around each kernel's call."""

    def __init__(self, files: ProjectFiles, root: str) -> None:
        self._files, self._root = files, root
        # The keys are a graph and a line of its generated code.
        self._names: dict[str, dict[int, str]] = {}
        self._undo: Callable[[], None] = lambda: None
        self._open: Callable[[str], Any] = contextlib.nullcontext
        self._range: Any = None  # A kernel's range lasts until the next kernel's begins.
        self._key = ""  # This is the key of the graph that is being called.

    def install(self, imports: ImportWatcher) -> None:
        imports.after("torch._dynamo", self._track_provenance)
        imports.after("torch._inductor.ir", _weigh_stacks)

    def start(self, open_range: Callable[[str], Any]) -> None:
        self._open = open_range
        self._undo = hook("torch._inductor.output_code.CompiledFxGraph.__call__", self._call)
        self.listen()

    def stop(self) -> None:
        self._undo()
        self.stop_listening()

    def interest_in(self, code: CodeType) -> Interest:
        return "lines" if self._names.get(self._key) and self._key in code.co_filename else None

    def on_line(self, frame: FrameType) -> None:
        if name := self._names.get(self._key, {}).get(frame.f_lineno):
            self.on_return(frame, None)
            self._range = self._open(name)
            self._range.__enter__()

    def on_return(self, frame: FrameType, result: Any) -> None:
        if self._range is not None:
            self._range.__exit__(None, None, None)
            self._range = None

    def _call(self, original: Function, graph: Any, inputs: Any) -> Any:
        outer, self._key = self._key, graph.cache_key
        self._note_names(graph)
        try:
            return original(graph, inputs)
        finally:
            self._key = outer

    def _track_provenance(self, dynamo: Any) -> None:
        settings = getattr(torch.compiler, "config", None)
        if settings is None or not hasattr(settings, "cache_key_tag") or not track_provenance():
            return

        def tag_cache(*_: object) -> None:
            # A cached graph holds line numbers, which its key does not cover.
            settings.cache_key_tag = f"{theirs}{self._digest_of_sources()}"

        theirs = settings.cache_key_tag
        dynamo.on_compile_start(tag_cache)

    def _digest_of_sources(self) -> str:
        digest = hashlib.sha256(f"{_INSTRUCTIONS} {self._root}".encode(errors="replace"))
        for path in self._files.imported():
            location = self._files.in_mirror(os.path.join(self._root, path))
            with contextlib.suppress(OSError), open(location, "rb") as file:
                digest.update(path.encode() + file.read())
        return digest.hexdigest()

    def _note_names(self, graph: Any) -> None:
        if graph.cache_key not in self._names:
            names = self._names[graph.cache_key] = {}
            stacks = json.loads(getattr(graph, "inductor_provenance_stack_traces_str", "") or "{}")
            name = None
            for number, text in enumerate((graph.source_code or "").split("\n"), 1):
                if handle := _HANDLE.search(text):
                    lines = self._lines_of(stacks.get(f"{handle[1]}:{handle[2]}", []))
                    name = "|".join([f"kernel::{escaped(handle[1])}", *lines])
                elif name and not text.lstrip().startswith("#"):
                    names[number], name = name, None

    def _lines_of(self, stacks: list[str]) -> list[str]:
        weights: dict[str, int] = defaultdict(int)
        for stack in stacks:
            if place := self._innermost_line(stack):
                weights[place] += int(found[1]) if (found := _WEIGHT.search(stack)) else 1
        working = {place: weight for place, weight in weights.items() if weight}
        return [f"{place}*{n}" for place, n in (working or dict.fromkeys(weights, 1)).items()]

    def _innermost_line(self, stack: str) -> str | None:
        for file, line in reversed(_STACK_LINE.findall(stack)):
            # A cached graph names the mirror of the run that compiled it.
            real = file[max(0, file.rfind(os.path.join(self._root, ""))) :]
            if path := self._files.relative(real):
                return f"{escaped(path)}:{line}"
        return None


def _weigh_stacks(_: Any) -> None:
    """Note in each stack trace how much its expression computes in one loop of a kernel.

    An expression that only makes a view of the kernel's input computes nothing.
    """

    def stacks_of(original: Function, loop: Any) -> Any:
        stacks = original(loop)
        work: dict[str | None, int] = defaultdict(int)
        for node in loop.origins:
            work[getattr(node, "stack_trace", None)] += _elements_of(node) * _instructions_of(node)
        # A node that a pass has replaced has no stack of its own.
        weights = {stack: work.get(stack, work[None]) for stack in stacks}
        return type(stacks)(f"{s}\n{n} instructions in loop {id(loop)}" for s, n in weights.items())

    hook("torch._inductor.ir.IRNode.get_stack_traces", stacks_of)


def _instructions_of(node: Any) -> int:
    return next((n for names, n in _INSTRUCTIONS.items() if re.search(names, str(node.target))), 1)


def _elements_of(node: Any) -> int:
    """Count the elements of a node's result, or of its first input if it reduces that."""
    if node.target is operator.getitem or getattr(node.target, "is_view", False):
        return 0
    values = (part.meta.get("val") for part in (node, *node.all_input_nodes[:1]))
    shapes = (value.shape for value in values if isinstance(value, torch.Tensor))
    # Asking a symbolic size for its value would tie the graph to it.
    sizes = ([n if isinstance(n, int) else n.node.hint or 1 for n in shape] for shape in shapes)
    return max(map(math.prod, sizes), default=1)
