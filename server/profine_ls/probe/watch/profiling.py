"""A profile's phases: warm-up, clean timing, line timing, and a trace."""

from __future__ import annotations

import os
import time
from typing import Any

import torch

from ..imports import ProjectFiles
from ..run import Run
from . import workers
from .compiler import compile_report
from .growth import GrowingContainers
from .line_ranges import LineRanges, open_range
from .line_sampler import LineSampler
from .line_timer import LineTimer
from .observing import Observations
from .recorder import Recorder
from .schedule import Schedule

# Lines this hot and this quick run no tensor operation worth telling apart.
_MERGED_ABOVE_HITS, _MERGED_BELOW_MS = 500, 0.004


class ProfileRecorder(Recorder):
    def __init__(self, run: Run, files: ProjectFiles) -> None:
        super().__init__(run, files)
        self._schedule = Schedule(self.plan)
        self._phase = "warming up"
        self._phase_ends: dict[str, int] = {}
        self._durations: list[float] = []
        self._last_step_end = time.perf_counter()
        self._timer = LineTimer(files, self.loop)
        self._line_steps: list[list[dict[str, Any]]] = []
        self._sampler = LineSampler(files)
        self._sampled_steps: list[list[dict[str, Any]]] = []
        self._observations = Observations()
        self._containers = GrowingContainers()
        self._ranges = LineRanges(files, self.loop, self._observations, self._cut_trace)
        self._profiler: Any = None
        self._trace: dict[str, Any] = {}

    def after_update(self, optimizer: Any) -> None:
        self._observations.see_optimizer(optimizer)

    def step_ended(self) -> None:
        if self.steps == 1 and self.ranks > 1:
            self._schedule.agree_across_ranks()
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
                self._end_line_timing()
        elif self._phase == "sampling lines":
            self._sampled_steps.append(self._sampler.take())
            if self._schedule.sampled_enough(self._durations):
                self._sampler.stop()
                self._start_trace(ending="sampled")
        else:
            self._continue_trace()
        self.run.report_progress(self._phase, self.steps)

    def own_results(self, finished: bool) -> dict[str, Any]:
        self._stop_trace(export=False)
        return {
            "phase_ends": {**self._phase_ends, "all": self.steps},
            "line_steps": self._line_steps,
            "sampled_steps": self._sampled_steps,
            "merged_lines": sorted(self._ranges.merged),
            "growing_containers": self._containers.names(),
            "compilation": compile_report(self.files),
            "other_device_users": self.device.other_users(self.ranks),
            **self._trace,
        }

    def _enter(self, phase: str, ending: str) -> None:
        self._phase = phase
        self._phase_ends[ending] = self.steps
        self._durations = []

    def _start_line_timing(self) -> None:
        self._schedule.plan_line_timing(self._durations)
        self._enter("timing lines", ending="timed")
        self.wants_losses = False
        self.note_memory()
        self._containers.look(self._timer.running_frames())
        self.run.set_flag(workers.START_FLAG)
        self._timer.start()

    def _end_line_timing(self) -> None:
        self._timer.stop()
        self.run.set_flag(workers.STOP_FLAG)
        if self.loop is None and self._schedule.needs_sampling(self._line_steps):
            self._enter("sampling lines", ending="line_timed")
            self._sampler.start()
        else:
            self._start_trace(ending="line_timed")

    def _start_trace(self, ending: str) -> None:
        self._enter("tracing", ending)
        self._containers.look(self._timer.running_frames())
        self._ranges.merged.update(
            (sample["file"], sample["line"])
            for step in self._line_steps
            for sample in step
            if sample["hits"] > max(_MERGED_ABOVE_HITS, sample["ms"] / _MERGED_BELOW_MS)
        )
        if self.rank in self.plan["traced_ranks"]:
            activities = [torch.profiler.ProfilerActivity.CPU]
            if self.device.device.type == "cuda":
                activities.append(torch.profiler.ProfilerActivity.CUDA)
            self.device.synchronize()
            self._profiler = torch.profiler.profile(
                activities=activities, record_shapes=True, profile_memory=True
            )
            self._profiler.start()
            self._ranges.start()
        elif self.loop is not None:
            self.loop.start()
        self._continue_trace()

    def _continue_trace(self) -> None:
        # The profiler's first step is slow, so the marks that count steps begin after it.
        index = len(self._durations) - self.plan["trace_warmup"]
        if index >= 0:
            with open_range(f"step::{index}"):
                pass
        if index == self.plan["traced"]:
            self._stop_trace(export=True)
            self._containers.look(self._timer.running_frames())
            self.finish()

    def _cut_trace(self) -> None:
        with self.failures_reported():
            self._stop_trace(export=True)
            self._trace["trace_cut"] = True
            self._trace["observed"]["samples_per_step"] = None
            if self.ranks == 1:  # other ranks would wait for this one
                self.finish()
            if self.loop is not None:
                self.loop.start()

    def _stop_trace(self, export: bool) -> None:
        if self._profiler is None:
            return
        profiler, self._profiler = self._profiler, None
        self._ranges.stop()
        self.device.synchronize()
        profiler.stop()
        if export:
            path = self.run.output_path("trace")
            profiler.export_chrome_trace(path)
            self._trace["trace"] = os.path.basename(path)
            self._trace["observed"] = self._observations.summary(len(self._durations))
