"""Marks the code that loads data, which may use the network in a sealed run too.

The mark passes to the threads, tasks and processes that such code starts. The gate runs in another
process and cannot see Python's state, so on Linux the thread's I/O priority carries it as well.
"""

from __future__ import annotations

import sys
import threading
from contextvars import ContextVar
from typing import Any

from ..hub.patching import Function, wrap
from ..hub.torch_hooks import BATCHES, LOADER, hook
from . import kernel

_is_reading = ContextVar("is_reading", default=False)
_THREADS_MARK = "_profine_reads"


def is_reading() -> bool:
    data = sys.modules.get("torch.utils.data")
    is_worker = data is not None and getattr(data, "get_worker_info", lambda: None)() is not None
    is_inherited = hasattr(threading.current_thread(), _THREADS_MARK) or kernel.is_marked(0)
    return _is_reading.get() or is_worker or is_inherited


def as_reading(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    token, priority = _is_reading.set(True), kernel.mark_thread()
    try:
        return original(*args, **kwargs)
    finally:
        kernel.restore_thread(priority)
        _is_reading.reset(token)


def follow_threads() -> None:
    def start(original: Function, thread: threading.Thread) -> Any:
        if is_reading():
            setattr(thread, _THREADS_MARK, True)
        return original(thread)

    wrap(threading.Thread, "start", start)


def follow_loaders(_: Any) -> None:
    hook(f"{LOADER}.__iter__", as_reading)
    hook(f"{BATCHES}.__next__", as_reading)
