"""Starts the probe in each process, before the script's first line."""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
from types import ModuleType

from . import marks, seeding, terminal
from .files import guard
from .files.overlay import Overlay
from .forking.libraries import LibraryRecorder
from .hub.patching import in_this_scope
from .imports import ImportWatcher, ProjectFiles
from .lines.startup import StartUp
from .recorders.whole_run import WholeRun
from .run import Run
from .wire.events import Reached, Refused
from .wire.jobs import ProfilePlan, WholeRunPlan


def start() -> None:
    try:
        # The guard comes before any library, since some keep their own reference to `open`.
        overlay, imports = Overlay.transparent(), ImportWatcher(in_this_scope)
        guard.install(overlay, imports)
        if project := os.environ.pop("PROFINE_FORK_SERVER", None):
            from .forking import script, server

            preloaded = server.serve(project, overlay)
            run = Run(os.environ["PROFINE_RUN"])
            run.torch_import_s, run.preloaded_bytes = preloaded.torch_s, preloaded.library_bytes
            run.preloaded_s = preloaded.torch_s + preloaded.libraries_s
            script.watch_for_differences(run, _prepare(run, overlay, imports), preloaded.packages)
        else:
            _prepare(Run(os.environ["PROFINE_RUN"]), overlay, imports)
    except Exception:
        # Python would print the error and run the script anyway, unguarded.
        print(f"Profine could not start its probe:\n{traceback.format_exc()}", file=sys.stderr)
        os._exit(70)


def _prepare(run: Run, overlay: Overlay, imports: ImportWatcher) -> ProjectFiles:
    from .sealing.seal import Seal  # It imports `glob`, which must find the guard in place.

    config, plan = run.config, run.config.plan
    for folder in config.writable:  # The supervisor made them, but perhaps on another node.
        with contextlib.suppress(OSError):
            os.makedirs(folder, exist_ok=True)
    seal = Seal(run, overlay)
    terminal.install()
    overlay.move_to(config.overlay, config.project, config.writable)
    files = ProjectFiles(config.project, overlay.inside(config.project))
    imports.lead_to_mirror(files)
    seal.install(files, imports)
    found = LibraryRecorder(files, imports, seal.is_closed)
    has_start_up_lines = isinstance(plan, ProfilePlan) and plan.beyond_steps and plan.has_lines
    startup = StartUp(files) if has_start_up_lines else None
    if config.job.seed is not None:
        seeding.install(config.job.seed, imports)

    def attach(torch: ModuleType) -> None:
        try:
            from .attach import attach

            attach(run, files, imports, seal, lambda: found.libraries, startup)
        except Exception as error:
            cause = f"torch {getattr(torch, '__version__', '')}; it needs 2.1 or newer ({error!r})"
            run.stop(Refused(f"Profine could not attach to {cause}."))

    marks.install()
    run.emit(Reached("started"))
    if isinstance(plan, WholeRunPlan):
        imports.after("torch", seal.close_at_backward)
        WholeRun(run, files, plan.profiler).start(imports)
    else:
        imports.after("torch", attach)
    if type(plan) is ProfilePlan:  # A profile that finds no step still reports the total time.
        WholeRun(run, files, None).start(imports)
    return files
