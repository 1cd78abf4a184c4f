"""Runs the functions that `cuda_graph_step` captured without their graphs.

A replay launches all of its kernels from one line. As written, the function launches the same
kernels, each from its own line.
"""

from __future__ import annotations

import sys
from typing import Any, Callable

from ..hub.patching import undo_all, wrap

_HELPER = "graphed_step"


class GraphBypass:
    def __init__(self) -> None:
        self._undo: list[Callable[[], None]] = []

    def start(self) -> None:
        for name, module in list(sys.modules.items()):
            kind = getattr(module, "_Graphs", None) if name.rpartition(".")[2] == _HELPER else None
            if hasattr(kind, "_run_eagerly"):
                self._undo.append(wrap(kind, "run", _run_eagerly))

    def stop(self) -> None:
        undo_all(self._undo)


def _run_eagerly(original: Callable[..., Any], graphs: Any, call: Any) -> Any:
    return graphs._run_eagerly(call) if graphs.graphs else original(graphs, call)
