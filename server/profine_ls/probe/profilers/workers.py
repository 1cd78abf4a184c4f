"""Times the lines inside data loader workers, which the training process sees only as waiting."""

from __future__ import annotations

from typing import Any, Callable

import torch

from ..hub.torch_hooks import FETCHERS, hook
from ..imports import ProjectFiles
from ..lines.timer import LineTimer, add_sample
from ..queries import current_rank
from ..run import Run
from ..wire.results import LineSample, WorkerResult
from ..wire.training import Transforms
from .transforms import TransformTimer

START_FLAG, STOP_FLAG = "time-lines", "tracing"
TRANSFORMS_FLAG, TRANSFORM_BATCHES = "time-transforms", 4


class FetchTimer:
    def __init__(self, run: Run, files: ProjectFiles) -> None:
        self._run = run
        self._timer = LineTimer(files)
        self._totals: dict[tuple[str, int], LineSample] = {}
        self._batches = 0
        self._transforms = TransformTimer()
        self.times_transforms = False  # This is for the training process. Workers look at a flag.

    def install(self) -> None:
        for fetcher in FETCHERS:
            hook(f"{fetcher}.fetch", self._fetch)

    def _fetch(self, original: Callable[..., Any], *args: Any) -> Any:
        in_worker = torch.utils.data.get_worker_info() is not None
        is_timed = self._run.has_flag(TRANSFORMS_FLAG) if in_worker else self.times_transforms
        if is_timed:
            return self._time_transforms(original, *args)
        if not (in_worker and self._run.has_flag(START_FLAG)):
            return original(*args)
        if self._batches and self._run.has_flag(STOP_FLAG):
            self._timer.stop_listening()
            return original(*args)
        if not self._timer.is_listening:
            # A forked worker still has the training process's frames below its own.
            self._timer.start(count_running_frames=False)
        self._timer.take()  # The wait for this batch's indices does not count.
        try:
            return original(*args)
        finally:
            self._add(self._timer.take())

    def _time_transforms(self, original: Callable[..., Any], *args: Any) -> Any:
        self._timer.stop_listening()
        if self._transforms.batches >= TRANSFORM_BATCHES:
            return original(*args)
        batch = self._transforms.time(original, *args)
        self._run.save("transforms", Transforms(current_rank()[0], self._transforms.rows()))
        return batch

    def _add(self, samples: list[LineSample]) -> None:
        self._batches += 1
        for sample in samples:
            add_sample(self._totals, sample)
        result = WorkerResult(current_rank()[0], self._batches, list(self._totals.values()))
        self._run.save("worker", result)
