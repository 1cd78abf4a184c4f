"""A profile's phases: warm-up, clean timing, line timing, and a trace."""

from __future__ import annotations

import os
import time
from typing import Any

import torch

from ..imports import ProjectFiles
from ..run import Run
from . import workers
from .lines import LineRanges, LineTimer, open_range
from .recorder import Recorder
from .schedule import Schedule

_MERGED_ABOVE_HITS = 2_000


class ProfileRecorder(Recorder):
    def __init__(self, run: Run, files: ProjectFiles) -> None:
        super().__init__(run, files)
        self._schedule = Schedule(self.plan)
        self._phase = "warming up"
        self._phase_ends: dict[str, int] = {}
        self._durations: list[float] = []
        self._last_step_end = time.perf_counter()
        self._timer = LineTimer(files)
        self._line_steps: list[list[dict[str, Any]]] = []
        self._merged: set[tuple[str, int]] = set()
        self._ranges = LineRanges(files, self._merged)
        self._profiler: Any = None
        self._trace: str | None = None

    def step_ended(self) -> None:
        if self.steps == 1 and self.ranks > 1:
            self._schedule.fix_counts()
        now = time.perf_counter()
        self._durations.append(now - self._last_step_end)
        self._last_step_end = now
        if self._phase == "warming up":
            if self._schedule.warmed_up(self._durations):
                self._enter("timing", ending="warmup")
        elif self._phase == "timing":
            if self._schedule.timed_enough(self._durations):
                self._start_line_timing()
        elif self._phase == "timing lines":
            self._line_steps.append(self._timer.take())
            if self._schedule.lines_timed_enough(self._durations):
                self._start_trace()
        else:
            self._continue_trace()
        self.run.report_progress(self._phase, self.steps)

    def own_results(self, finished: bool) -> dict[str, Any]:
        if not finished and self._profiler is not None:
            self._ranges.stop()
            self._profiler.stop()
        return {
            "phase_ends": {**self._phase_ends, "all": self.steps},
            "line_steps": self._line_steps,
            "merged_lines": sorted(self._merged),
            "trace": self._trace,
        }

    def _enter(self, phase: str, ending: str) -> None:
        self._phase = phase
        self._phase_ends[ending] = self.steps
        self._durations = []

    def _start_line_timing(self) -> None:
        self._enter("timing lines", ending="timed")
        self.wants_losses = False
        self.note_memory()
        self.run.set_flag(workers.START_FLAG)
        self._timer.start()

    def _start_trace(self) -> None:
        self._timer.stop()
        self._enter("tracing", ending="line_timed")
        self.run.set_flag(workers.STOP_FLAG)
        self._merged.update(
            (sample["file"], sample["line"])
            for step in self._line_steps
            for sample in step
            if sample["hits"] > _MERGED_ABOVE_HITS
        )
        activities = [torch.profiler.ProfilerActivity.CPU]
        if self.device.device.type == "cuda":
            activities.append(torch.profiler.ProfilerActivity.CUDA)
        self.device.synchronize()
        self._profiler = torch.profiler.profile(activities=activities)
        self._profiler.start()
        self._ranges.start()
        self._continue_trace()

    def _continue_trace(self) -> None:
        # The profiler's first step is slow, so the marks that count steps begin after it.
        index = len(self._durations) - self.plan["trace_warmup"]
        if index >= 0:
            with open_range(f"step::{index}"):
                pass
        if index == self.plan["traced"]:
            self._ranges.stop()
            self.device.synchronize()
            self._profiler.stop()
            path = self.run.output_path("trace")
            self._profiler.export_chrome_trace(path)
            self._trace = os.path.basename(path)
            self.finish()
