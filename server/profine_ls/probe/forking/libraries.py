"""Notes which libraries a script imports, so that later runs can have them preloaded."""

from __future__ import annotations

import dis
import os
import random
import sys
from types import FrameType
from typing import Any, Callable

from ..frames import PROBE_FOLDER, frames_from
from ..hub.patching import Function, wrap
from ..imports import ImportWatcher, ProjectFiles, is_installed
from ..wire.jobs import Library

# Lightning sets this before it imports torch, which reads it only when it looks for a GPU.
READ_ON_USE = {"PYTORCH_NVML_BASED_CUDA_CHECK"}

_IMPORTING = {code for name, code in dis.opmap.items() if name.startswith("IMPORT_")}


class LibraryRecorder:
    """Lists the modules that the project's import statements load, in their order.

    It stops once the script sets a variable, which a later library might read as it loads.
    """

    def __init__(
        self, files: ProjectFiles, imports: ImportWatcher, is_training: Callable[[], bool]
    ) -> None:
        self._files, self._imports, self._is_training = files, imports, is_training
        self._found: list[Library] = []
        self._has_stopped = False
        self._undo = wrap(os, "putenv", self._set_variable)
        imports.on_found = self._note

    @property
    def libraries(self) -> list[Library]:
        return [library for library in self._found if library.module in sys.modules]

    def _note(self, module: str, origin: str) -> None:
        callers = self._callers_up_to_the_project(sys._getframe(1)) if is_installed(origin) else []
        is_imported = callers and callers[-1].f_code.co_code[callers[-1].f_lasti] in _IMPORTING
        if not is_imported or self._is_training():
            return
        # What an import draws from `random` must not depend on whether it was preloaded.
        state = random.getstate()
        self._imports.after(module, lambda _: random.setstate(state))
        if not self._has_stopped:
            self._found.append(Library(module, is_direct=len(callers) == 1))

    def _set_variable(self, original: Function, name: Any, value: Any) -> Any:
        # The fork server has imported torch before any library could set a variable for it.
        is_for_torch = "torch" not in sys.modules and os.fsdecode(name) not in READ_ON_USE
        if is_for_torch:
            self._found.clear()
        if is_for_torch or self._callers_up_to_the_project(sys._getframe(1)):
            self._has_stopped = True
            self._undo()
        return original(name, value)

    def _callers_up_to_the_project(self, frame: FrameType) -> list[FrameType]:
        """Return the callers outside importlib and the probe, or none within a library's import."""
        callers = []
        for caller in frames_from(frame):
            code = caller.f_code
            if not code.co_filename.startswith(("<frozen", PROBE_FOLDER)):
                callers.append(caller)
            if self._files.relative(code.co_filename):
                return callers
            if code.co_name == "<module>":
                break
        return []
