"""Records what the first steps compute, so that two versions of a script can be compared."""

from __future__ import annotations

import os
import signal
import threading
import time
from typing import Any, Callable

from ..conditions import gradients, limits, loading
from ..conditions.algorithms import FixedAlgorithms
from ..conditions.arithmetic import Arithmetic
from ..conditions.draws import Draws
from ..conditions.dropout import DropoutRecorder
from ..conditions.epochs import ShortEpochs
from ..conditions.few_samples import FewSamples
from ..conditions.one_generator import OneGenerator
from ..conditions.perturbation import Perturbation
from ..conditions.rates import Rates
from ..conditions.surroundings import Disturbance
from ..devices.tuning import TuningLock
from ..evidence.batches import BatchRecorder, WorkerCounter
from ..evidence.calls import CallRecorder
from ..evidence.loops import all_frames
from ..evidence.models import ModelRecorder
from ..evidence.observations import ModuleObserver
from ..evidence.outputs import PrintRecorder, SaveRecorder
from ..evidence.plans import PlanRecorder
from ..evidence.queues import SharedQueues
from ..evidence.reports import FileRecorder, MetricRecorder
from ..evidence.run_length import planned_epochs, planned_steps, planned_work
from ..evidence.sketches import Sketcher
from ..evidence.state import StateRecorder
from ..evidence.streams import stream_length
from ..evidence.updates import UpdateRecorder, leaves_of
from ..frames import ProjectPaths
from ..host import processes
from ..hub.compiler import draw_as_eager_code_does, force_eager, has_compiled
from ..hub.patching import Scope
from ..hub.torch_hooks import SCALER, hook
from ..imports import ImportWatcher, ProjectFiles
from ..lines import backward
from ..lines.coverage import Coverage
from ..queries import operations_in_tf32, other_random_digest, parameters_of, random_digests
from ..run import Run
from ..sealing.seal import Seal
from ..wire.events import CHECKED_FLAG, Refused
from ..wire.evidence import DropoutUse, Evidence, Planned
from ..wire.jobs import SLOW_START_S, EvidencePlan
from .base import Recorder
from .timing import TimingRecorder

_LOW_SCALE = 1024.0
# An evaluation that no loader shortens is left once it has taken this long.
_MAX_EVALUATION_S, _MAX_LATER_EVALUATION_S = 20.0, 5.0


class EvidenceRecorder(Recorder):
    plan: EvidencePlan

    def __init__(self, run: Run, files: ProjectFiles, seal: Seal) -> None:
        super().__init__(run, files, seal)
        self._paths = ProjectPaths(files)
        self._hooks, self._tuning, self._coverage = Scope(), TuningLock(run), Coverage(run, files)
        self._algorithms = FixedAlgorithms()
        self._compiles = self.plan.arithmetic == "as_written"
        self._arithmetic = Arithmetic(self.plan.arithmetic, self.plan.gelu)
        self._perturbation = Perturbation(self.plan.perturbation)
        self._few_samples = FewSamples(self.plan.cut)
        self._disturbance = Disturbance(self.plan.is_disturbed, self.plan.steps)
        self._draws = Draws()
        self._dropout = DropoutRecorder(self._draws)
        self._epochs = ShortEpochs(self.plan, seal, files, lambda: self.steps)

        sketcher = Sketcher()
        self._models = ModelRecorder(self.inventory)
        self._updates = UpdateRecorder(sketcher)
        self._state = StateRecorder(sketcher, self.inventory)
        self._plans = PlanRecorder()
        self._calls = CallRecorder(self, sketcher, self._evaluating)
        self._saves = SaveRecorder(sketcher, lambda: self.steps)
        self._printed = PrintRecorder(self._step_whose_results_follow)
        self._written, self._logged = FileRecorder(run.config.overlay), MetricRecorder(self)
        self._observer = ModuleObserver(files, self, sketcher)
        self._batches = BatchRecorder()
        self._workers = WorkerCounter()
        self._queues = SharedQueues(files)

        self._training_dropout = DropoutUse({}, {})
        self._samples = 0
        self._planned_steps: int | None = None
        self._planned = Planned()
        self._first_step_ended = self._evaluation_began = 0.0
        self._was_interrupted = self._is_complete = False

    def install(self, imports: ImportWatcher) -> None:
        self._hooks.run(self._install_hooks, imports)
        # Loader workers get the signal too, and would otherwise be timed with the hooks on.
        if self.run.config.job.keeps_runs and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGCONT, self._take_hooks_off)
            signal.siginterrupt(signal.SIGCONT, False)

    def follow_lines(self, imports: ImportWatcher) -> None:
        if self.plan.notes_lines:
            self._coverage.start()
            imports.around_libraries = self._coverage.paused

    def _install_hooks(self, imports: ImportWatcher) -> None:
        self._algorithms.install()
        self._tuning.install(imports)
        backward.keep_on_this_thread()
        # These come first, so that what is recorded around them looks as it does in a plain run.
        if self.plan.has_one_generator:
            OneGenerator().install()
        self._few_samples.install()
        self._disturbance.install()
        for part in (self._workers, self._batches, self._epochs, self._dropout, self._draws):
            part.install()
        for recorder in (self._models, self._plans, self._printed, self._queues):
            recorder.install()
        self.inventory.watch_live_modules()
        self._stop_recording_calls = self._calls.install()
        self._saves.install(imports)
        self._written.install()
        self._logged.install(imports)
        loading.install(self.plan.loading)
        gradients.install(self.plan.gradient_scale)
        hook(f"{SCALER}.__init__", _start_low)
        self._perturbation.install()
        self._arithmetic.install()
        if self.plan.arithmetic == "float64" or self.plan.rate_scale != 1:
            Rates(self.plan.rate_scale).install()
        imports.after("torch._inductor.config", draw_as_eager_code_does)
        self.seal.before_own_programs(self._interrupt_if_ahead)
        if (limit := self.plan.max_memory_bytes) is not None:
            refusal = Refused(
                f"it would take more than {limit / 1e9:.1f} GB, where its memory runs out"
            )
            limits.watch_memory(limit, self.plan.on_gpu, lambda: self.run.stop(refusal))
        self._observe_if_next_is_last()

    def compiler_loaded(self) -> None:
        # Compiled code hides its calls, so the first step runs eagerly.
        if not self._hooks.is_closed:
            force_eager(self.steps == 0 or not self._compiles)

    def before_update(self, optimizer: Any, has_closure: bool) -> None:
        with self.failures_reported():
            self._perturbation.before_update(parameters_of(optimizer))
            self.inventory.see_update(optimizer)
            for dtype in {parameter.dtype for parameter in parameters_of(optimizer)}:
                self._arithmetic.note(dtype)
            if self.plan.records_updates:
                self._updates.before_update(optimizer, has_closure)

    def after_update(self, optimizer: Any) -> None:
        if self.plan.records_updates:
            with self.failures_reported():
                self._updates.after_update(optimizer)

    def capturing_update(self, optimizer: Any) -> Callable[[], None]:
        if not self.plan.records_updates:
            return super().capturing_update(optimizer)
        return self._updates.capturing_update(optimizer)

    def updating_by_hand(self, loss: Any) -> None:
        with self.failures_reported():
            parameters = leaves_of(loss)
            self._perturbation.before_update(parameters)
            if self.plan.records_updates:
                self._updates.record(parameters, {})

    def step_ended(self) -> None:
        self._updates.step_ended()
        if self.steps == 1:
            self._first_step_done()
        elapsed_s = time.perf_counter() - self._first_step_ended
        is_last = self.steps >= self.plan.steps or elapsed_s > (self.plan.seconds or float("inf"))
        is_late = self.plan.records_updates and self.steps >= self.plan.steps - 2
        if self.steps <= 2 or is_late or is_last:
            self._state.record(self.steps, self._paths.running_frames())
        if is_last and self._can_go_on():
            return self._wait_to_be_timed()
        if is_last:
            self.finish()
        self._observe_if_next_is_last()
        self._disturbance.delay(self.steps)
        return self.run.report_progress("comparing", self.steps)

    def script_ended(self) -> None:
        if self.steps:
            self._state.record(self.steps + 1, [])
        super().script_ended()

    def complete_result(self) -> None:
        self._is_complete = True
        self._stop_recording_calls()
        random_states = random_digests(self.device.device)
        self._models.add_trained()
        observations = self._observer.observations(self._models.module_names())
        self._coverage.stop_listening()  # Lines that only the probe makes run are not tested.
        initial, steps = self._updates.named(self._models.parameter_names())
        self.result.evidence = Evidence(
            samples=self._samples,
            planned_steps=self._planned_steps,
            loader_workers=self._workers.workers,
            workers_persist=self._workers.persist,
            batches=self._batches.digests,
            epochs=self._epochs.epochs,
            epoch_samples=self._epochs.epoch_samples,
            inputs=self._calls.inputs,
            initial=initial,
            steps=steps,
            state=self._state.states,
            plans=self._plans.plans(self._planned_steps),
            calls=self._calls.calls,
            saves=self._saves.saves,
            printed=self._printed.lines,
            observations=observations,
            last_lines=list(self._observer.lines),
            was_interrupted=self._was_interrupted,
            training_dropout=self._training_dropout,
            checkpoint=self._models.checkpoint(),
            precisions=self._precisions(),
            gelu_calls=dict(self._arithmetic.gelu_calls),
            draws_depend_on_format=self._draws.depend_on_format,
            evaluation_dropout=self._evaluation_dropout(),
            shared_queue=self._queues.read_at,
            random_states=random_states,
            other_states=other_random_digest(),
            cut_from=self._few_samples.whole_size,
            planned=self._planned,
            trains_on_a_stream=self._epochs.stream is not None,
            epoch_steps=self._epochs.epoch_steps,
            input_sizes=self._input_sizes(),
            files=self._written.contents(),
            metrics=self._logged.metrics,
        )
        if self.plan.counts_stream and self._epochs.stream is not None:
            self.result.evidence.stream = stream_length(self._epochs.stream)

    def _input_sizes(self) -> list[int]:
        end = min((epoch.step for epoch in self._epochs.epochs if epoch.trains), default=self.steps)
        return [size for step, size in self._calls.input_sizes.items() if step <= end]

    @property
    def _is_worth_keeping(self) -> bool:
        """Return whether starting again would be dear. Ranks must agree, so for them it is."""
        start_s = self.result.startup_ms / 1000 - self.run.torch_import_s
        return self.run.config.job.keeps_runs and (start_s >= SLOW_START_S or self.ranks > 1)

    def _can_go_on(self) -> bool:
        """Return whether the run will work as a plain one does, once the hooks are off."""
        has_graphs = has_compiled() or self.result.replays_graphs or self._dropout.was_recorded
        return (
            self._is_worth_keeping
            and self.plan.is_as_written
            and self._epochs.trains_on_a_whole_epoch
            and not has_graphs
            and signal.getsignal(signal.SIGCONT) == self._take_hooks_off
        )

    def _wait_to_be_timed(self) -> None:
        self.save(finished=True)
        self._tuning.release()
        self.run.set_flag(CHECKED_FLAG)
        self._take_hooks_off()
        self._algorithms.restore()
        self._epochs.restore_lightning()
        force_eager(False)
        processes.thaw(os.getpid())
        successor = TimingRecorder(self.run, self.files, self.seal)
        successor.take_over_from(self, self._workers)
        successor.wait_for_plan()

    def _take_hooks_off(self, *_: object) -> None:
        if self.run.has_flag(CHECKED_FLAG):
            self._hooks.close()
            self._coverage.stop_listening()

    def _first_step_done(self) -> None:
        self._training_dropout = self._dropout.stop_counting()
        self._models.find_originals(self._paths.running_frames())
        self._samples = self._models.samples
        if not self._epochs.has_cut:  # After a cut, a list of the batches would be too short.
            self._planned_steps = planned_steps(self.files, self.backward_passes)
            self._planned = planned_work(self.files, self.backward_passes)
        if self.plan.fits_epochs and self._is_worth_keeping:
            self._epochs.fit_into(planned_epochs(self.files, self._epochs.latest_loader))
        self._epochs.inform_lightning(all_frames())
        if self.plan.records_updates:
            self._updates.track([p for model in self._models.models for p in model.parameters()])
        force_eager(not self._compiles)
        self._first_step_ended = time.perf_counter()

    def _observe_if_next_is_last(self) -> None:
        if self.plan.observes_last_step and self.steps + 1 == self.plan.steps:
            self._observer.start()

    def _step_before_evaluation(self) -> int | None:
        return self.steps if self._calls.evaluated_after == self.steps else None

    def _step_whose_results_follow(self) -> int | None:
        return None if self._calls.has_trained_since else self._step_before_evaluation()

    def _evaluating(self) -> None:
        if self._step_before_evaluation() is None:
            self._evaluation_began = time.perf_counter()
            self._disturbance.delay(self.steps)
        limit = _MAX_EVALUATION_S if self.plan.records_updates else _MAX_LATER_EVALUATION_S
        # The run as written decides how far the others go. Compiling may take any time.
        may_leave = (self._compiles and not has_compiled()) or not self.plan.records_updates
        if may_leave and time.perf_counter() - self._evaluation_began > limit:
            self._interrupt_if_ahead()

    def _interrupt_if_ahead(self) -> None:
        """Finish now if the run is ahead of where a plain run would be after its first steps."""
        is_ahead = self._epochs.has_cut or not self.plan.records_updates
        if is_ahead and self._hooks.is_closed:
            self.run.stop(Refused("The script ended before its timing did."))
        if is_ahead and self.steps and not self._is_complete:
            self._was_interrupted = True
            self.finish()

    def _evaluation_dropout(self) -> DropoutUse | None:
        force_eager(True)
        self._dropout.start_counting()
        return self._dropout.stop_counting() if self._models.evaluate() else None

    def _precisions(self) -> list[str]:
        for dtype in self._models.output_dtypes:
            self._arithmetic.note(dtype)
        used = {"product", "convolution"} if self._models.uses_cudnn else {"product"}
        has_tf32 = self.device.device.type == "cuda" and not used.isdisjoint(operations_in_tf32())
        return sorted(self._arithmetic.precisions) + (["TF32"] if has_tf32 else [])


def _start_low(original: Callable[..., None], scaler: Any, *args: Any, **kwargs: Any) -> None:
    """Start a GradScaler at a low scale, or it would skip the very steps that are compared."""
    original(scaler, *args, **kwargs)
    if hasattr(scaler, "_init_scale"):
        scaler._init_scale = min(scaler._init_scale, _LOW_SCALE)
