"""Line times inside data loader workers, which the training process sees only as waiting."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch.utils.data._utils import fetch

from ..hooks.patching import wrap
from ..hooks.queries import current_rank
from ..imports import ProjectFiles
from ..run import Run
from ..wire.results import LineSample, WorkerResult
from .timer import LineTimer, add_sample

START_FLAG, STOP_FLAG = "time-lines", "tracing"


def install(run: Run, files: ProjectFiles) -> None:
    timer = _WorkerTimer(run, files)
    for fetcher in (fetch._MapDatasetFetcher, fetch._IterableDatasetFetcher):
        wrap(fetcher, "fetch", timer.fetch)


class _WorkerTimer:
    def __init__(self, run: Run, files: ProjectFiles) -> None:
        self._run = run
        self._timer = LineTimer(files)
        self._totals: dict[tuple[str, int], LineSample] = {}
        self._batches = 0

    def fetch(self, original: Callable[..., Any], *args: Any) -> Any:
        in_worker = torch.utils.data.get_worker_info() is not None
        if not (in_worker and self._run.has_flag(START_FLAG)):
            return original(*args)
        if self._batches and self._run.has_flag(STOP_FLAG):
            return original(*args)
        # A forked worker still has the training process's frames below its own.
        self._timer.start(count_running_frames=False)
        try:
            return original(*args)
        finally:
            samples = self._timer.take()
            self._timer.stop()
            self._add(samples)

    def _add(self, samples: list[LineSample]) -> None:
        self._batches += 1
        for sample in samples:
            add_sample(self._totals, sample)
        result = WorkerResult(current_rank()[0], self._batches, list(self._totals.values()))
        self._run.save("worker", result)
