"""Guards the libraries that reach files without Python's usual functions."""

from __future__ import annotations

import builtins
import functools
import genericpath
import io
import os
from typing import Any, Callable

from ..imports import ImportWatcher
from .overlay import Overlay
from .translation import replace_function, translating


def guard_libraries(overlay: Overlay, imports: ImportWatcher) -> None:
    read = overlay.for_reading
    overwrite = functools.partial(overlay.for_writing, keep_contents=False)

    def database(path: str) -> str:
        if not path.startswith("file:"):
            return path if path == ":memory:" else overlay.for_writing(path)
        from urllib.parse import parse_qs, quote, unquote, urlsplit

        uri = urlsplit(path)
        mode, name = parse_qs(uri.query).get("mode"), unquote(uri.path)
        if mode == ["memory"] or name in ("", ":memory:"):
            return path
        location = read(name) if mode == ["ro"] else overlay.for_writing(name)
        return f"file:{quote(location)}?{uri.query}"

    def guard_sqlite(module: Any) -> None:
        replace_function(module, "connect", translating(database=database))

    def guard_serialization(module: Any) -> None:
        replace_function(module, "_open_zipfile_writer", translating(name_or_buffer=overwrite))

    def guard_storage(module: Any) -> None:
        replace_function(module.UntypedStorage, "from_file", translating(filename=read))

    def guard_safetensors(module: Any) -> None:
        replace_function(
            module, "serialize_file", translating(tensor_dict=None, filename=overwrite)
        )
        replace_function(module, "safe_open", translating(filename=read))

    def guard_arrow(module: Any) -> None:
        # Hugging Face's datasets write their cache with Python, and map it with this.
        replace_function(module, "memory_map", translating(path=read))

    def guard_shutil(module: Any) -> None:
        # Removal by descriptor would wander out of the overlay through a stand-in.
        module._use_fd_functions = False
        if hasattr(module, "_rmtree_impl"):
            module._rmtree_impl = module._rmtree_unsafe

    def guard_old_pathlib(module: Any) -> None:
        # Before 3.11, pathlib keeps its own references to the functions.
        accessor = vars(module).get("_NormalAccessor")
        for name, function in list(vars(accessor).items()) if accessor else []:
            if isinstance(function, type(len)):
                owner = io if function.__module__ in ("io", "_io") else os
                setattr(accessor, name, getattr(owner, function.__name__))

    def guard_early_copy(name: str) -> Callable[[Any], None]:
        return lambda module: setattr(module, name, builtins.open)

    # On Windows, these ask the system directly. The portable ones go through os.stat.
    for name in vars(genericpath).keys() & {"exists", "lexists", "isdir", "isfile", "islink"}:
        setattr(os.path, name, getattr(genericpath, name))
    copying = translating(existing_file_name=read, new_file_name=overwrite)
    imports.after("_winapi", lambda module: replace_function(module, "CopyFile2", copying))
    imports.after("torch.serialization", guard_serialization)
    imports.after("torch.storage", guard_storage)
    imports.after("safetensors", guard_safetensors)
    imports.after("pyarrow", guard_arrow)
    imports.after("_sqlite3", guard_sqlite)
    imports.after("shutil", guard_shutil)
    imports.after("pathlib", guard_old_pathlib)
    imports.after("bz2", guard_early_copy("_builtin_open"))
    imports.after("tarfile", guard_early_copy("bltn_open"))
