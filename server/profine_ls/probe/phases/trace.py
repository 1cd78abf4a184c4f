"""Traces a few steps, with a range around each of the project's lines."""

from __future__ import annotations

import os

import torch

from ..conditions.graphs import GraphBypass
from ..devices import xla
from ..devices.peaks import measure_peaks
from ..facts.constructions import Constructions
from ..facts.growth import ChainedGraphs, GrowingContainers
from ..facts.usage import Usage
from ..imports import ImportWatcher
from ..profilers.checkpointing import Checkpointing
from ..profilers.kernels import KernelRanges
from ..profilers.ranges import LineRanges
from ..profilers.tracing import NvtxTracer, Tracer, can_trace, require_nvtx
from ..recorders.profile import Phase, ProfileRecorder
from ..wire.training import SeenMode

# Lines this hot and this quick run no tensor operation worth telling apart.
_MERGED_ABOVE_HITS, _MERGED_BELOW_MS = 500, 0.004
_SLOWDOWN_WHEN_WATCHED = 30  # At worst, recording the facts takes this many clean steps.


class Trace(Phase):
    name = "tracing"

    def __init__(self, profile: ProfileRecorder, containers: GrowingContainers) -> None:
        super().__init__(profile)
        files = profile.files
        self._containers, self._graphs = containers, ChainedGraphs()
        self._usage, self._constructions = Usage(profile.inventory), Constructions(files)
        self._kernels = KernelRanges(files, profile.run.config.project)
        self._checkpointing, self._bypass = Checkpointing(files), GraphBypass()
        self._ranges = LineRanges(files, self._usage, self._cut, containers.see)
        self._tracer: Tracer | None = None

    def install(self, imports: ImportWatcher) -> None:
        self._checkpointing.install(imports)
        if self.plan.detail == "full" and self.plan.target is None:
            self._constructions.install()
        if self.plan.in_depth:
            self._kernels.install(imports)

    def training_began(self) -> None:
        self._constructions.stop_watching()
        if self.plan.nvtx:
            require_nvtx()

    def start(self) -> bool:
        if not (self.plan.nvtx or self.profile.device.is_traced):
            return False
        self.result.cannot_trace = not (self.plan.nvtx or can_trace())
        if self.result.cannot_trace:
            return False
        self._containers.find(self.profile.steps)
        self._ranges.merged.update(
            (sample.file, sample.line)
            for step in self.result.line_steps
            for sample in step
            if sample.hits > max(_MERGED_ABOVE_HITS, sample.ms / _MERGED_BELOW_MS)
        )
        self.result.merged_lines = sorted(self._ranges.merged)
        if self.profile.rank in self.plan.traced_ranks:
            self._start_tracer()
        return True

    def step_begins(self) -> None:
        # The profiler's first step is slow, so the marks that count steps begin after it.
        index = len(self.durations) - self.plan.trace_warmup
        if index >= 0 and self._tracer is not None:
            with self._tracer.open_range(f"step::{index}"):
                pass
        self._graphs.step_begins()
        # Describing a call reads its tensors, which would show in the steps that count.
        describes = (index < 0 or not self.durations) and self.plan.target is None
        self._usage.on_module = self._constructions.see_call if describes else None

    def has_enough(self) -> bool:
        wanted = self.plan.trace_warmup + self.plan.traced
        return self.result.trace_cut or len(self.durations) >= wanted

    def stop(self) -> None:
        self.step_begins()  # Its mark ends the last step.
        self._stop_tracer(export=True)
        self.result.container_growth = self._containers.take()
        self.result.graph_links = self._graphs.links()

    def script_ended(self) -> None:
        self._stop_tracer(export=False)

    def _start_tracer(self) -> None:
        profile = self.profile
        profile.device.synchronize()
        self._tracer = (NvtxTracer if self.plan.nvtx else Tracer)(profile.device)
        with profile.other_profilers.ours():
            self._tracer.start()
        # Ranks must all replay or all not, and an outside tool should see the script as it is.
        if profile.ranks == 1 and not self.plan.nvtx:
            self._bypass.start()
        for marker in (self._kernels, self._checkpointing, self._ranges):
            marker.start(self._tracer.open_range)

    def _cut(self) -> None:
        profile = self.profile
        with profile.failures_reported():
            self._stop_tracer(export=True)
            self.result.trace_cut = True
            if self.result.observed is not None:
                self.result.observed.samples_per_step = None
            has_time = _SLOWDOWN_WHEN_WATCHED * profile.clean_step_s < profile.seconds_left
            # Other ranks would wait for this one.
            if profile.ranks == 1 and not (self.plan.observed and has_time):
                profile.finish()

    def _stop_tracer(self, export: bool) -> None:
        if self._tracer is None:
            return
        profile, result, tracer, self._tracer = self.profile, self.result, self._tracer, None
        for marker in (self._ranges, self._checkpointing, self._kernels, self._bypass):
            marker.stop()
        if self._checkpointing.place is not None:
            result.modes.append(SeenMode("activation_checkpointing", self._checkpointing.place))
        profile.device.synchronize()
        with profile.other_profilers.ours():
            tracer.stop()
        if export:
            path = profile.run.output_path("trace")
            if tracer.export(path):
                result.trace = os.path.basename(path)
            result.observed = self._usage.summary(len(self.durations))
            result.modules = list(self._constructions.seen.values())


class XlaTracing(Phase):
    name = "tracing"
    _trace: xla.XlaTrace | None = None

    def training_began(self) -> None:
        if self._is_on_xla and self.profile.rank in self.plan.traced_ranks:
            self._trace = xla.XlaTrace()

    def start(self) -> bool:
        if self._trace is not None:
            self._trace.start(self.profile.clean_step_s)
        return self._is_on_xla

    def has_enough(self) -> bool:
        return self.profile.agreed(self._trace is None or self._trace.is_done)

    def stop(self) -> None:
        path = self.profile.run.output_path("xla", "pb")
        if self._trace is not None and self._trace.export(path):
            self.result.xla_trace = os.path.basename(path)

    @property
    def _is_on_xla(self) -> bool:
        return isinstance(self.profile.device, xla.Xla)


class PeakRates(Phase):
    """Measures what the device can do at best, which takes none of the script's steps."""

    def start(self) -> bool:
        if (seen := self.result.observed) is not None:
            dtypes = [*seen.precisions, *(name for model in seen.models for name in model.dtypes)]
            half = next((name for name in dtypes if name in ("bfloat16", "float16")), None)
            dtype = getattr(torch, half) if half else None
            self.result.peaks = measure_peaks(self.profile.device, dtype)
        return False
