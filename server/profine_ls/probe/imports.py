"""Redirects imports of the project to its mirror, and calls back when a library has loaded."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from types import ModuleType
from typing import Any, Callable

Callback = Callable[[Any], object]

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_LARGE_LIBRARIES = {"torch", "torch._dynamo", "lightning", "transformers.modeling_utils"}
_CONFIGURATION = (".yaml", ".yml", ".json", ".toml")
# More such files in one folder are a dataset.
_MAX_IN_A_FOLDER = 16


def is_installed(filename: str) -> bool:
    return not _LIBRARY_FOLDERS.isdisjoint(filename.split(os.sep))


class ProjectFiles:
    """Tells the user's own code from libraries."""

    def __init__(self, root: str, mirror: str) -> None:
        self._root, self._mirror = root, mirror
        self._read: dict[str, set[str]] = {}  # The key is the folder.

    def note_read(self, filename: str) -> None:
        if filename.endswith(_CONFIGURATION) and (path := self.relative(filename)):
            known = self._read.setdefault(os.path.dirname(path), set())
            if len(known) <= _MAX_IN_A_FOLDER:
                known.add(path)

    def configuration(self) -> list[str]:
        few = (paths for paths in self._read.values() if len(paths) <= _MAX_IN_A_FOLDER)
        return sorted(path for paths in few for path in paths)

    def relative(self, filename: str) -> str | None:
        if filename.startswith(("<", _STANDARD_LIBRARY)):
            return None
        path = os.path.abspath(filename)
        for top in (self._mirror, self._root):
            if (path + os.sep).startswith(os.path.join(top, "")):
                parts = os.path.relpath(path, top).split(os.sep)
                name = "/".join(parts)
                # No record could hold a name that is not valid Unicode.
                is_text = name.encode(errors="replace").decode() == name
                return name if is_text and _LIBRARY_FOLDERS.isdisjoint(parts) else None
        return None

    def in_mirror(self, path: str) -> str:
        relative = self.relative(path) if os.path.isabs(path) else None
        if relative is None:
            return path
        return os.path.normpath(os.path.join(self._mirror, relative))

    def imported(self) -> list[str]:
        found = set()
        for module in list(sys.modules.values()):
            # Lazy modules answer any attribute, or import something to do so.
            filename = vars(module).get("__file__") if isinstance(module, ModuleType) else None
            if isinstance(filename, str) and filename.endswith(".py") and os.path.isabs(filename):
                found.add(self.relative(filename))
        return sorted(path for path in found if path is not None)


class ImportWatcher:
    def __init__(self, defer: Callable[[Callback], Callback] = lambda callback: callback) -> None:
        """Watch imports. `defer` prepares each callback that has to wait for its module."""
        self._defer = defer
        self._files: ProjectFiles | None = None
        self._waiting: dict[str, list[Callback]] = {}
        self._searching: set[str] = set()
        self._loaded: set[str] = set()
        self.around_libraries: Callable[[], AbstractContextManager[None]] = nullcontext
        self.on_found: Callable[[str, str], None] | None = None  # It gets a module and its file.
        sys.meta_path.insert(0, self)

    def lead_to_mirror(self, files: ProjectFiles) -> None:
        self._files = files
        sys.path[:] = [files.in_mirror(entry) for entry in sys.path]

    def note_read(self, filename: str) -> None:
        if self._files:
            self._files.note_read(filename)

    def after(self, name: str, callback: Callback) -> None:
        """Call back once a module has loaded. The library that imports torch has not, by then."""
        spec = getattr(sys.modules.get(name), "__spec__", None)
        is_loading = getattr(spec, "_initializing", False) and name not in self._loaded
        if name in sys.modules and not is_loading:
            callback(sys.modules[name])
            return
        self._waiting.setdefault(name, []).append(self._defer(callback))
        if is_loading:
            _when_initialized(spec, lambda: self._call_back(name))

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in self._searching:  # Another finder is asking all of `sys.meta_path` in turn.
            return None
        self._searching.add(name)
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            specs = (finder.find_spec(name, path, target) for finder in finders)
            spec = next(filter(None, specs), None)
        finally:
            self._searching.discard(name)
        if spec is None:
            return None
        spec = self._mirrored(spec)
        if self.on_found and spec.origin:
            self.on_found(name, spec.origin)
        if (name in self._waiting or name in _LARGE_LIBRARIES) and spec.loader is not None:
            self._call_back_after_loading(name, spec.loader)
        return spec

    def _mirrored(self, spec: ModuleSpec) -> ModuleSpec:
        # Editable installs and edits to sys.path name the real project.
        if not (self._files and spec.origin and spec.origin.endswith(".py")):
            return spec
        mirrored = self._files.in_mirror(spec.origin)
        if mirrored == spec.origin or not os.path.isfile(mirrored):
            return spec
        return spec_from_file_location(spec.name, mirrored) or spec

    def _call_back_after_loading(self, name: str, loader: Any) -> None:
        execute = loader.exec_module

        def execute_and_call_back(module: ModuleType) -> None:
            with self.around_libraries() if name in _LARGE_LIBRARIES else nullcontext():
                execute(module)
            if module.__name__ == name:
                self._call_back(name)

        loader.exec_module = execute_and_call_back

    def _call_back(self, name: str) -> None:
        if name in sys.modules:  # A module that failed to load is not.
            self._loaded.add(name)
            for callback in self._waiting.pop(name, []):
                callback(sys.modules[name])


def _when_initialized(spec: Any, callback: Callable[[], None]) -> None:
    """Call back when importlib clears the spec's flag. It is too late to wrap the loader."""
    usual = type(spec)

    def set_attribute(_: object, name: str, value: object) -> None:
        object.__setattr__(spec, name, value)
        if name == "_initializing" and not value:
            spec.__class__ = usual
            callback()

    spec.__class__ = type(usual.__name__, (usual,), {"__setattr__": set_attribute})
