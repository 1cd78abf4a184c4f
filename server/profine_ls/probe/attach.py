"""Connects the run's plan to torch."""

from __future__ import annotations

import atexit
import sys
import types
from typing import Any

from .hooks.compiler import allow_forcing_eager, keep_optimizer_hooks
from .imports import ImportWatcher, ProjectFiles
from .lines.coverage import Coverage
from .recorders.base import Recorder
from .recorders.evidence import EvidenceRecorder
from .recorders.in_depth import InDepthRecorder
from .recorders.profile import ProfileRecorder
from .recorders.steps import StepDetector
from .recorders.timing import TimingRecorder
from .recorders.windows import WindowRecorder
from .run import Run
from .sealing.seal import Seal
from .wire.events import Reached
from .wire.jobs import EvidencePlan, ProfilePlan, SweepPlan, TimingPlan, WindowsPlan

_RECORDERS: dict[type, type[Recorder]] = {
    ProfilePlan: ProfileRecorder,
    WindowsPlan: WindowRecorder,
    SweepPlan: Recorder,
    TimingPlan: TimingRecorder,
    EvidencePlan: EvidenceRecorder,
}

# This process's recorder, for a target's driver.
recorders: list[Recorder] = []


def attach(run: Run, files: ProjectFiles, imports: ImportWatcher, seal: Seal) -> None:
    run.emit(Reached("torch"))
    plan = run.config.plan
    kind = InDepthRecorder if getattr(plan, "in_depth", False) else _RECORDERS[type(plan)]
    recorder = kind(run, files, seal)
    recorders.append(recorder)
    if isinstance(plan, SweepPlan):  # which times its own calls, and hooks nothing
        return
    recorder.install(imports)
    detector = StepDetector(recorder, recorder.loop.name if recorder.loop else None)
    if getattr(plan, "target", None) is None:  # whose driver ends the steps itself
        detector.install()
        imports.after("torch_xla", detector.follow_xla)
    if recorder.loop is not None:
        recorder.loop.on_repeat = detector.loop_repeated
        recorder.loop.start()
    if isinstance(plan, EvidencePlan) and plan.notes_lines:
        coverage = Coverage(run, files, recorder.loop)
        coverage.start()
        imports.around_libraries = coverage.paused
    atexit.register(recorder.script_ended)
    imports.after("torch._dynamo", allow_forcing_eager)
    imports.after("torch._dynamo", keep_optimizer_hooks)
    imports.after("torch._dynamo", _hide_from_compiler)
    imports.after("torch._dynamo", lambda _: recorder.compiler_loaded())


def _hide_from_compiler(dynamo: Any) -> None:
    """Hooks that fire inside a compiled region must not be compiled themselves."""
    package = __name__.partition(".")[0]
    for name, module in list(sys.modules.items()):
        if name.startswith(f"{package}."):
            for code in _function_codes(module):
                dynamo.eval_frame.skip_code(code)


def _function_codes(module: types.ModuleType) -> list[types.CodeType]:
    owned = [v for v in vars(module).values() if getattr(v, "__module__", "") == module.__name__]
    methods = [method for v in owned if isinstance(v, type) for method in vars(v).values()]
    codes = [f.__code__ for f in owned + methods if isinstance(f, types.FunctionType)]
    for code in codes:
        codes.extend(inner for inner in code.co_consts if isinstance(inner, types.CodeType))
    return codes
