"""Attaches the recorder for the run's plan to torch, once torch has been imported."""

from __future__ import annotations

import atexit
from typing import Callable

from .hub.compiler import prepare_compiler
from .imports import ImportWatcher, ProjectFiles
from .lines.named_loop import NamedLoop
from .lines.startup import StartUp
from .lookout import Lookout
from .phases.order import phases_of
from .recorders.base import Recorder
from .recorders.evidence import EvidenceRecorder
from .recorders.profile import ProfileRecorder
from .recorders.shadow import ShadowRecorder
from .recorders.steps import StepDetector
from .recorders.timing import TimingRecorder
from .run import Run
from .sealing.seal import Seal
from .wire.events import CHECKED_FLAG, Reached
from .wire.jobs import EvidencePlan, Library, ProfilePlan, SweepPlan, TimingPlan, WindowsPlan
from .wire.shadows import ShadowPlan

_RECORDERS: dict[type, type[Recorder]] = {
    ProfilePlan: ProfileRecorder,
    WindowsPlan: ProfileRecorder,
    SweepPlan: Recorder,
    TimingPlan: TimingRecorder,
    EvidencePlan: EvidenceRecorder,
    ShadowPlan: ShadowRecorder,
}
# A target's driver finds this process's recorder here.
recorders: list[Recorder] = []


def attach(
    run: Run,
    files: ProjectFiles,
    imports: ImportWatcher,
    seal: Seal,
    libraries: Callable[[], list[Library]],
    startup: StartUp | None,
) -> None:
    run.emit(Reached("torch"))
    if run.has_flag(CHECKED_FLAG):  # This is a worker that a resumed run has spawned.
        return
    plan, loop = run.config.plan, run.config.job.loop
    recorder = _RECORDERS[type(plan)](run, files, seal)
    recorder.libraries = libraries
    recorders.append(recorder)
    if isinstance(plan, SweepPlan):  # A sweep times its own calls, and needs no hooks.
        return
    if isinstance(recorder, ProfileRecorder):
        recorder.phases, recorder.startup = phases_of(recorder), startup
    recorder.install(imports)
    detector = StepDetector(recorder, str(loop) if loop else None)
    if getattr(plan, "target", None) is None:  # A target's driver ends the steps itself.
        detector.install()
        imports.after("torch_xla", detector.follow_xla)
    if loop is not None:
        NamedLoop(files, loop, detector.loop_repeated).listen()
    recorder.follow_lines(imports)
    Lookout(files, lambda: (recorder.successor or recorder).steps, run.emit).start()
    atexit.register(lambda: (recorder.successor or recorder).script_ended())
    prepare_compiler(imports)
    imports.after("torch._dynamo", lambda _: recorder.compiler_loaded())
