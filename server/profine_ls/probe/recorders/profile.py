"""A profile's phases: warm-up, clean timing, and then each observer in a phase of its own."""

from __future__ import annotations

import contextlib
import os
import statistics
import sys
import time
from collections.abc import Iterator
from typing import Any, Callable

from ..conditions import modes
from ..conditions.graphs import GraphBypass
from ..devices import xla
from ..facts.constructions import Constructions
from ..facts.growth import ChainedGraphs, GrowingContainers
from ..facts.objects import Objects
from ..facts.observer import FactObserver
from ..facts.usage import Usage
from ..hooks.compiler import compile_report, force_eager, has_compiled
from ..hooks.queries import operations_in_tf32
from ..imports import ImportWatcher, ProjectFiles
from ..lines import backward
from ..lines.garbage import Collections
from ..lines.sampler import LineSampler
from ..lines.timer import LineTimer
from ..profilers import workers
from ..profilers.actions import Actions
from ..profilers.calls import CallCounter
from ..profilers.contention import Contention
from ..profilers.foreign import OtherProfilers
from ..profilers.helpers import Helpers
from ..profilers.kernels import KernelRanges
from ..profilers.padding import PaddingWatcher
from ..profilers.ranges import LineRanges
from ..profilers.tracing import NvtxTracer, Tracer, can_trace, require_nvtx
from ..run import Run
from ..sealing.seal import Seal
from ..wire.jobs import ProfilePlan
from ..wire.results import ActionTotals, FunctionTotals
from ..wire.training import SeenMode
from .base import Recorder
from .schedule import Schedule

# Lines this hot and this quick run no tensor operation worth telling apart.
_MERGED_ABOVE_HITS, _MERGED_BELOW_MS = 500, 0.004
_READ_EVERY_STEPS = 200
_START_UP_STEPS = 3  # whose garbage says nothing about the others
_LEAST_MODE_SHARE = 0.05  # less cannot be told from noise

# Each `yield` lets the script run one step.
Steps = Iterator[None]


class ProfileRecorder(Recorder):
    plan: ProfilePlan
    follows_xla = True

    def __init__(self, run: Run, files: ProjectFiles, seal: Seal) -> None:
        super().__init__(run, files, seal)
        self.schedule = Schedule(self.plan)
        self.durations: list[float] = []  # of this phase's steps
        self._phases = self.phases()
        self._phase = "warming up"
        self._last_step_end = time.perf_counter()
        self._timer = LineTimer(files, self.loop)
        self._constructions = Constructions(files)
        self.usage = Usage()
        self._containers = GrowingContainers(files)
        self._graphs = ChainedGraphs()
        self._collections = Collections(files, lambda: self.steps)
        self._helpers = Helpers(run, files, lambda: self._pid == os.getpid())
        self._kernels = KernelRanges(files, run.config.project)
        self._checkpointing = modes.Checkpointing(files)
        self._bypass = GraphBypass()
        self._switches: list[modes.Switch] = []
        self._padding = PaddingWatcher(files)
        self._fetches: workers.FetchTimer | None = None
        self._others = OtherProfilers()
        self._ranges = LineRanges(
            files, self.loop, self.usage, self._cut_trace, self._containers.see
        )
        self._tracer: Tracer | None = None
        self._objects = Objects(files)
        self._observer: FactObserver | None = None

    def install(self, imports: ImportWatcher) -> None:
        self._others.install(imports)
        # The clean timing runs as the script does.
        backward.keep_on_this_thread(lambda: not self.wants_losses or sys.gettrace() is not None)
        if self.plan.detail != "timing":
            self._fetches = workers.install(self.run, self.files)
            self._helpers.install()
            self._checkpointing.install(imports)
            self._switches = modes.install_switches(self.files)
        if self.plan.detail == "full" and self.plan.target is None:
            self._constructions.install(imports, self._objects.see_module)
            self._objects.install()

    def after_update(self, optimizer: Any) -> None:
        self.usage.see_optimizer(optimizer)
        if self._observer is not None:
            self._observer.see_update(optimizer)

    def script_ended(self) -> None:
        # The profile is complete without its last phase, even if watching so closely broke a step.
        if self._observer is not None and self._pid == os.getpid():
            self.finish()
        super().script_ended()

    def step_ended(self) -> None:
        if self.steps == 1:
            self._constructions.watching = False
            if self.ranks > 1:
                self.schedule.agree_across_ranks()
        if self._phase == "timing a mode":
            self.device.synchronize()
        if self.steps == _START_UP_STEPS and self.plan.detail != "timing":
            self._collections.start()
        now = time.perf_counter()
        self.durations.append(now - self._last_step_end)
        self._last_step_end = now
        if next(self._phases, True):
            self.finish()
        self.run.report_progress(self._phase, self.steps)

    def complete_result(self) -> None:
        self._stop_trace(export=False)
        result = self.result
        if self._observer is not None and self._observer.steps:
            result.facts = self._observer.summary()
            with contextlib.suppress(RuntimeError):
                result.padding = self._padding.summary()
        result.phase_ends["all"] = self.steps
        result.line_totals, result.merged_lines = self._timer.totals(), sorted(self._ranges.merged)
        result.compilation = compile_report(self.files)
        result.other_device_users = self.device.other_users(self.ranks)
        result.modules = list(self._constructions.seen.values())
        result.silenced_profilers = sorted(self._others.silenced)

    def phases(self) -> Steps:
        detail, on_xla = self.plan.detail, isinstance(self.device, xla.Xla)
        if self.plan.nvtx:
            require_nvtx()
        traces_xla = on_xla and self.plan.xla_trace
        xla_trace = xla.XlaTrace() if traces_xla and self.rank in self.plan.traced_ranks else None
        yield from self.warm_up()
        yield from self._time_cleanly()
        if detail != "timing":
            yield from self._time_collections()
            yield from self._time_modes()
            yield from self._time_lines()
            yield from self._time_contention()
        if detail != "timing" and self.plan.viewed != 0:
            yield from self._time_actions()
        if detail == "full" and self.plan.viewed != 0:
            yield from self._count_calls()
        if traces_xla:
            yield from self._trace_xla(xla_trace)
        elif self.plan.nvtx or (detail == "full" and self.device.is_traced):
            self.result.cannot_trace = not (self.plan.nvtx or can_trace())
            if not self.result.cannot_trace:
                yield from self._trace()
            yield from self.last_phases()

    def last_phases(self) -> Steps:
        yield from self._record_facts()

    def warm_up(self) -> Steps:
        wait = self.plan.wait
        while len(self.durations) <= wait or not self.schedule.warmed_up(self.durations[wait:]):
            if self.steps % _READ_EVERY_STEPS == 0:
                self.read_steps()
            yield from self.warm_up_step()
        self.result.phase_ends["warmup"] = self.steps

    def warm_up_step(self) -> Steps:
        yield

    def phase(self, name: str, enough: Callable[[list[float]], bool]) -> Steps:
        self._phase, self.durations = name, []
        yield
        while not enough(self.durations):
            yield

    def _time_cleanly(self) -> Steps:
        before = xla.counters() if isinstance(self.device, xla.Xla) else None
        self._collections.partial = 0
        for switch in self._switches:
            switch.was_switched_on = False
        yield from self.phase("timing", self.schedule.timed_enough)
        self.result.phase_ends["timed"] = self.steps
        self.schedule.plan_line_timing(self.durations)
        self.wants_losses = False
        self.note_memory()
        self.result.tf32 = operations_in_tf32() if self.device.device.type == "cuda" else []
        self.result.python_profiler = sys.getprofile() is not None
        if before is not None:
            self.result.xla = before, xla.counters()

    def _time_collections(self) -> Steps:
        seen = self._collections
        if self.schedule.expects_collections(seen.partial, len(self.durations)):
            yield from self.phase(
                "timing the garbage collector",
                lambda steps: self.schedule.collected_enough(steps, len(seen.full)),
            )
        seen.stop()
        self.result.collections = list(seen.full)

    def _time_modes(self) -> Steps:
        """A costly mode then stays off until the facts, so that no line is blamed for it."""
        for switch in self._switches:
            if not self.schedule.shared(switch.is_in_use):
                continue
            seen = SeenMode(switch.name, switch.place)
            self.result.modes.append(seen)
            # Compiled code is compiled again when determinism changes.
            recompiles = switch.name == "deterministic_algorithms" and has_compiled()
            if recompiles or not self.schedule.has_steps_to_spare:
                continue
            self.device.synchronize()
            for _ in self.phase("timing a mode", self.schedule.compared_enough):
                switch.suspend(len(self.durations) % 2 == 1)
                yield
            on, off = (statistics.median(self.durations[first::2]) for first in (0, 1))
            seen.share = max(0.0, 1 - off / on)
            is_costly = seen.share >= _LEAST_MODE_SHARE and switch.place is not None
            seen.is_suspended = self.schedule.shared(is_costly)
            switch.suspend(seen.is_suspended)

    def _time_lines(self) -> Steps:
        if self.plan.detail == "full":
            self._containers.note_lengths(self.steps)
        self.run.set_flag(workers.START_FLAG)
        self._helpers.start()
        self._timer.start()
        for _ in self.phase("timing lines", self.schedule.lines_timed_enough):
            yield
            self.result.line_steps.append(self._timer.take())
        self._timer.stop()
        self.result.waits, self.result.thread_lines = self._helpers.stop()
        self.run.set_flag(workers.STOP_FLAG)
        self.result.phase_ends["line_timed"] = self.steps
        if self.loop is not None:
            self.loop.start()
        elif self.schedule.needs_sampling(self.result.line_steps):
            yield from self._sample_lines()

    def _sample_lines(self) -> Steps:
        sampler = LineSampler(self.files)
        sampler.start()
        for _ in self.phase("sampling lines", self.schedule.sampled_enough):
            yield
            self.result.sampled_steps.append(sampler.take())
        sampler.stop()
        self.result.phase_ends["sampled"] = self.steps

    def _time_contention(self) -> Steps:
        threads = self._helpers.feeding_threads()
        if not (self.schedule.has_steps_to_spare and self.schedule.shared(bool(threads))):
            return
        contention = Contention(threads, self.schedule.clean_step_s)
        contention.start()
        for _ in self.phase("timing threads", self.schedule.compared_enough):
            contention.step_begins()
            yield
            self.device.synchronize()
            contention.step_ended()
        self.result.contention = contention.stop()

    def _time_actions(self) -> Steps:
        actions = Actions()
        actions.start()
        yield  # a step ends inside some actions, whose start must be known
        actions.take()
        yield from self.phase("timing actions", self.schedule.viewed_enough)
        actions.stop()
        self.result.actions = ActionTotals(*self._phase_length(), actions.take())

    def _count_calls(self) -> Steps:
        counter = CallCounter(self.files)
        counter.start()
        yield from self.phase("counting calls", self.schedule.viewed_enough)
        if (functions := counter.take()) is not None:
            self.result.functions = FunctionTotals(*self._phase_length(), functions)

    def _phase_length(self) -> tuple[int, float]:
        return len(self.durations), 1000 * sum(self.durations)

    def _trace_xla(self, trace: xla.XlaTrace | None) -> Steps:
        if trace is not None:
            trace.start(self.durations[-1])
        yield from self.phase(
            "tracing", lambda _: self.schedule.shared(trace is None or trace.is_done)
        )
        path = self.run.output_path("xla", "pb")
        if trace is not None and trace.export(path):
            self.result.xla_trace = os.path.basename(path)

    def _trace(self) -> Steps:
        self._containers.find(self.steps)
        self._ranges.merged.update(
            (sample.file, sample.line)
            for step in self.result.line_steps
            for sample in step
            if sample.hits > max(_MERGED_ABOVE_HITS, sample.ms / _MERGED_BELOW_MS)
        )
        if self.rank in self.plan.traced_ranks:
            self._start_tracer()
        self._phase, self.durations = "tracing", []
        # The profiler's first step is slow, so the marks that count steps begin after it.
        for index in range(-self.plan.trace_warmup, self.plan.traced + 1):
            if index >= 0 and self._tracer is not None:
                with self._tracer.open_range(f"step::{index}"):
                    pass
            self._graphs.step_begins()
            # Describing a call reads its tensors, which would show in the steps that count.
            is_spare = index < 0 or index + self.plan.trace_warmup == 0
            describes = is_spare and self.plan.target is None
            self.usage.on_call = self._constructions.see_call if describes else None
            if index < self.plan.traced and not self.result.trace_cut:
                yield
        self._stop_trace(export=True)
        self.result.container_growth = self._containers.take()
        self.result.graph_links = self._graphs.links()

    def _record_facts(self) -> Steps:
        for switch in self._switches:
            switch.suspend(False)
        if not self.plan.observed:
            return
        if has_compiled():  # compiled code hides its calls
            force_eager(True)
        self._observer = FactObserver(self.files, self.loop, self._objects)
        self._observer.start()
        self._padding.start()
        for _ in self.phase("watching the step", self.schedule.observed_enough):
            yield
            self._observer.step_ended()

    def _start_tracer(self) -> None:
        self.device.synchronize()
        self._tracer = (NvtxTracer if self.plan.nvtx else Tracer)(self.device)
        with self._others.ours():
            self._tracer.start()
        # Ranks must all replay or all not, and an outside tool should see the script as it is.
        if self.ranks == 1 and not self.plan.nvtx:
            self._bypass.start()
        for marker in (self._kernels, self._checkpointing, self._ranges):
            marker.start(self._tracer.open_range)

    def _cut_trace(self) -> None:
        with self.failures_reported():
            self._stop_trace(export=True)
            self.result.trace_cut = True
            if self.result.observed is not None:
                self.result.observed.samples_per_step = None
            # Other ranks would wait for this one.
            if self.ranks == 1 and not self.schedule.has_time_to_observe:
                self.finish()
            if self.loop is not None:
                self.loop.start()

    def _stop_trace(self, export: bool) -> None:
        if self._tracer is None:
            return
        tracer, self._tracer = self._tracer, None
        for marker in (self._ranges, self._checkpointing, self._kernels, self._bypass):
            marker.stop()
        if self._checkpointing.place is not None:
            self.result.modes.append(
                SeenMode("activation_checkpointing", self._checkpointing.place)
            )
        self.device.synchronize()
        with self._others.ours():
            tracer.stop()
        if export:
            path = self.run.output_path("trace")
            if tracer.export(path):
                self.result.trace = os.path.basename(path)
            self.result.observed = self.usage.summary(len(self.durations))
