"""Times torch_xla, where a step's Python only records a graph that a later boundary executes."""

from __future__ import annotations

import contextlib
import glob
import math
import os
import shutil
import sys
import tempfile
import time

from ..wire.results import XlaCounters
from .torch_device import Device, Unsupported

_MIN_TRACE_S, _MAX_TRACE_S = 1.0, 20.0
_TRACED_STEPS = 3


class Xla(Device):
    """Takes its marks at a boundary, once the graph before it is done.

    The host still records one step while the device runs another, as it does unobserved.
    """

    is_traced = False

    def synchronize(self) -> None:
        sys.modules["torch_xla"]._XLAC._xla_wait_device_ops([])

    def name(self) -> str | None:
        return str(sys.modules["torch_xla.runtime"].device_type())

    def peak_memory(self) -> int | None:
        return self._memory("peak_bytes_used")

    def total_memory(self) -> int | None:
        return self._memory("bytes_limit")

    def memory_share(self) -> float | None:
        return None

    def _memory(self, key: str) -> int | None:
        with contextlib.suppress(RuntimeError, KeyError):  # Not every runtime reports memory.
            return int(sys.modules["torch_xla.core.xla_model"].get_memory_info(self.device)[key])
        return None


def counters() -> XlaCounters:
    """Return XLA's compilations and host fallbacks since the process began."""
    from torch_xla.debug import metrics

    compilations, nanoseconds, _ = metrics.metric_data("CompileTime") or (0, 0, ())
    on_host = (name for name in metrics.counter_names() if name.startswith("aten::"))
    return XlaCounters(
        compilations=compilations,
        compile_ms=nanoseconds / 1e6,
        fallbacks={name: metrics.counter_value(name) for name in on_host},
    )


class XlaTrace:
    """Takes XLA's trace within the process, since its profiler's server would be open to anyone."""

    def __init__(self) -> None:
        from torch_xla.debug import profiler

        if not hasattr(profiler, "start_trace"):
            raise Unsupported("--xla-trace needs a newer torch_xla, which has `start_trace`.")
        self._profiler, self._folder = profiler, tempfile.mkdtemp()
        self._ends = math.inf

    def start(self, step_s: float) -> None:
        self._profiler.start_trace(self._folder)
        self._ends = time.monotonic() + min(max(_MIN_TRACE_S, _TRACED_STEPS * step_s), _MAX_TRACE_S)

    @property
    def is_done(self) -> bool:
        return time.monotonic() >= self._ends

    def export(self, path: str) -> bool:
        self._profiler.stop_trace()
        pattern = os.path.join(glob.escape(self._folder), "**", "*.xplane.pb")
        found = glob.glob(pattern, recursive=True)
        if found:
            shutil.copyfile(found[0], path)
        return bool(found)
