"""Notes which libraries a script imports, so that later runs can have them preloaded."""

from __future__ import annotations

import dis
import os
import sys
from types import FrameType
from typing import Any, Callable

from ..frames import PROBE_FOLDER, frames_from
from ..hub.patching import Function, wrap
from ..imports import ProjectFiles, is_installed
from ..wire.jobs import Library

_IMPORTING = {code for name, code in dis.opmap.items() if name.startswith("IMPORT_")}


class LibraryRecorder:
    """Lists the modules that the project's import statements load, in their order.

    It stops once the script sets a variable, which a later library might read as it loads.
    """

    def __init__(self, files: ProjectFiles, is_training: Callable[[], bool]) -> None:
        self._files, self._is_training = files, is_training
        self._found: list[Library] = []
        self._has_stopped = False
        self._undo = wrap(os, "putenv", self._set_variable)

    @property
    def libraries(self) -> list[Library]:
        return [library for library in self._found if library.module in sys.modules]

    def note(self, module: str, origin: str) -> None:
        if self._has_stopped or not is_installed(origin):
            return
        callers = self._callers_up_to_the_project(sys._getframe(2))
        if callers and callers[-1].f_code.co_code[callers[-1].f_lasti] in _IMPORTING:
            self._has_stopped = self._is_training()
            if not self._has_stopped:
                self._found.append(Library(module, is_direct=len(callers) == 1))

    def _set_variable(self, original: Function, *args: Any) -> Any:
        if self._callers_up_to_the_project(sys._getframe(1)):
            self._has_stopped = True
            self._undo()
        return original(*args)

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
