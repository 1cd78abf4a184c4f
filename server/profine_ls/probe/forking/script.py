"""Runs the script in a forked process as `python` would, or asks for a fresh start."""

from __future__ import annotations

import builtins
import gc
import io
import os
import pkgutil
import runpy
import sys
from typing import Any, Callable

from ..hub.patching import wrap
from ..hub.torch_hooks import hook
from ..imports import ProjectFiles
from ..run import Run
from ..wire.events import StartAfresh
from ..wire.jobs import EvidencePlan
from ..wire.shadows import ShadowPlan
from .libraries import READ_ON_USE


def watch_for_differences(run: Run, files: ProjectFiles, packages: set[str]) -> None:
    """Ask for a fresh start if the script could notice that torch or `packages` came early."""
    variables, preloaded, awaited = _variables(), set(sys.modules), {"torch", *packages}

    def before_import(original: Callable[..., Any], name: str, *args: Any, **kwargs: Any) -> Any:
        if (package := name.partition(".")[0]) in awaited:
            awaited.discard(package)
            if not awaited:
                stop_watching()
            if _variables() != variables:
                run.stop(StartAfresh(f"it sets variables before it imports {package}"))
            own = [folder for folder in sys.path if files.relative(folder or os.curdir)]
            if any(module.name in preloaded for module in pkgutil.iter_modules(own)):
                run.stop(StartAfresh("one of its modules is named like a library"))
        return original(name, *args, **kwargs)

    def before_training(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        stop_watching()
        stop_waiting()
        if unwanted := awaited & packages:  # Importing it may have changed how others work.
            run.stop(StartAfresh(f"it does not import {min(unwanted)}"))
        return original(*args, **kwargs)

    stop_watching = wrap(builtins, "__import__", before_import)
    stop_waiting = hook("torch.autograd.backward", before_training) if packages else stop_watching
    plan = run.config.plan
    if not isinstance(plan, EvidencePlan):
        gc.unfreeze()  # A timed collection must cost what it does in a plain run.
    if not isinstance(plan, ShadowPlan) and getattr(plan, "arithmetic", "") in ("", "as_written"):
        # The compiler has read its variables, and has copied functions that the probe replaces.
        hook("torch._dynamo.optimize", lambda *_, **__: run.stop(StartAfresh("it compiles")))


def _variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in READ_ON_USE}


def main() -> None:
    if sys.argv[0] == "-m":
        sys.path[0] = os.getcwd()
        runpy._run_module_as_main(sys.argv.pop(1))  # type: ignore[attr-defined]
        return
    path = os.path.abspath(sys.argv[0])
    sys.path[0] = os.path.dirname(os.path.realpath(path))
    with io.open_code(path) as file:
        code = compile(file.read(), path, "exec", dont_inherit=True)
    variables = vars(sys.modules["__main__"])
    variables["__file__"] = path
    exec(code, variables)
