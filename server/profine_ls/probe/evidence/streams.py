"""Counts the samples in a pass over a loader that has no length, by taking them."""

from __future__ import annotations

import contextlib
import threading
from typing import Any

from ..wire.evidence import StreamLength
from .sketches import first_tensor

_MAX_S = 4.0


def stream_length(loader: Any) -> StreamLength:
    """Count the samples on a thread, since a stream may block forever."""
    found = StreamLength(samples=0, is_whole=False)

    def count() -> None:
        with contextlib.suppress(Exception):  # The count so far is a lower bound.
            for batch in loader:
                tensor = first_tensor(batch)
                found.samples += len(tensor) if tensor is not None and tensor.dim() else 1
            found.is_whole = True

    thread = threading.Thread(target=count, daemon=True)
    thread.start()
    thread.join(_MAX_S)
    return StreamLength(found.samples, found.is_whole)
