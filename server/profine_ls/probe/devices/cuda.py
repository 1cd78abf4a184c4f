"""Times a CUDA GPU with events, so that the host keeps running ahead as it does unobserved."""

from __future__ import annotations

import subprocess
from typing import Any, Callable

import torch

from ..hub.torch_hooks import hook
from .torch_device import Device


class Cuda(Device):
    def __init__(self, device: Any) -> None:
        super().__init__(device)
        every = range(torch.cuda.device_count())
        self._others = [i for i in every if i != device.index and torch.cuda.memory_reserved(i)]
        self._side_streams: set[tuple[tuple[str, int], ...]] = set()  # Each mark clears them.
        self._marking_stream: Any = None
        hook("torch._C._cuda_setStream", self._note_stream)

    def forget_peak(self) -> None:
        torch.cuda.reset_peak_memory_stats(self.device)

    def forget_tuning(self) -> None:
        if torch.backends.cudnn.benchmark:  # Its search takes whatever memory is free.
            self.forget_peak()

    def mark(self) -> Any:
        """Return an event that completes when all work launched so far is done, on every stream."""
        stream = torch.cuda.current_stream(self.device)
        if self._side_streams or self._others or self._marking_stream is not None:
            stream = self._stream_behind(stream)
        event = torch.cuda.Event(enable_timing=True)
        event.record(stream)
        return event

    def has_reached(self, mark: Any) -> bool:
        return bool(mark.query())

    def elapsed_ms(self, start: Any, end: Any) -> float:
        end.synchronize()
        return float(start.elapsed_time(end))

    def synchronize(self) -> None:
        for device in (self.device, *self._others):
            torch.cuda.synchronize(device)

    def name(self) -> str | None:
        return str(torch.cuda.get_device_name(self.device))

    def capability(self) -> float | None:
        return float("{}.{}".format(*torch.cuda.get_device_capability(self.device)))

    def peak_memory(self) -> int | None:
        return int(torch.cuda.max_memory_allocated(self.device))

    def reserved_memory(self) -> int | None:
        # A CUDA graph's memory shows only here.
        return int(torch.cuda.max_memory_reserved(self.device))

    def total_memory(self) -> int | None:
        return int(torch.cuda.get_device_properties(self.device).total_memory)

    def available_memory(self) -> int | None:
        free, _ = torch.cuda.mem_get_info(self.device)
        return int(free + torch.cuda.memory_reserved(self.device))

    def other_users(self, ranks: int) -> int:
        """Count the GPU's other processes. Their ids would mean nothing inside a container."""
        uuid = getattr(torch.cuda.get_device_properties(self.device), "uuid", None)
        return max(0, processes_on_gpu(str(uuid)) - ranks)

    def _note_stream(self, original: Callable[..., None], **stream: int) -> None:
        self._side_streams.add(tuple(stream.items()))
        original(**stream)

    def _stream_behind(self, current: Any) -> Any:
        """Return a stream that waits for all of the script's, so that none of those has to wait."""
        if self._marking_stream is None:
            self._marking_stream = torch.cuda.Stream(self.device)
        used, self._side_streams = self._side_streams, set()
        sides = [torch.cuda.Stream(**dict(stream)) for stream in used]
        for stream in (current, *sides, *map(torch.cuda.current_stream, self._others)):
            self._marking_stream.wait_stream(stream)
        return self._marking_stream


def processes_on_gpu(uuid: str) -> int:
    query = ["nvidia-smi", "--query-compute-apps=gpu_uuid", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return 0
    return listing.count(uuid)
