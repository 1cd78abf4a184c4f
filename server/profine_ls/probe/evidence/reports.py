"""Records what the script writes to text files, and the numbers that it gives to loggers."""

from __future__ import annotations

import builtins
import contextlib
import io
import os
import re
import weakref
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from ..files.overlay import is_within
from ..files.translation import path_of, unguarded
from ..hub.compiler import is_compiling
from ..hub.patching import Function, Scope, in_this_scope, wrap
from ..imports import ImportWatcher
from ..wire.evidence import MAX_REPORTED_LINES
from .calls import Progress

_MAX_FILES, _MAX_METRICS, _MAX_FILE_BYTES = 16, 64, 200_000
_WITH_A_DIGIT = re.compile(r"[^\W_]*\d[^\W_]*")
_LOGGERS = {
    "torch.utils.tensorboard.writer": ["SummaryWriter.add_scalar", "SummaryWriter.add_scalars"],
    "tensorboardX.writer": ["SummaryWriter.add_scalar", "SummaryWriter.add_scalars"],
    "mlflow": ["log_metric", "log_metrics"],
    "lightning.pytorch.core.module": ["LightningModule.log"],
    "pytorch_lightning.core.module": ["LightningModule.log"],
}


class FileRecorder:
    def __init__(self, overlay_top: str) -> None:
        self._top = overlay_top
        self._open: weakref.WeakSet[Any] = weakref.WeakSet()
        self._readers: dict[str, int] = {}  # A descriptor outlasts the file's renaming.

    def install(self) -> None:
        original, note, scope = builtins.open, unguarded(self._note), Scope.active

        class Open:
            """Replaces `open`. A plain function would become a method of a class that stores it."""

            def __call__(self, *args: Any, **kwargs: Any) -> Any:
                file = original(*args, **kwargs)
                with contextlib.suppress(OSError):
                    if not scope.is_closed:
                        note(file)
                return file

            def __reduce__(self) -> str:
                return "open"

        vars(builtins)["open"] = vars(io)["open"] = Open()

    def contents(self) -> dict[str, list[str]]:
        for file in list(self._open):
            with contextlib.suppress(OSError, ValueError):  # It may be closed.
                file.flush()
        texts = {name: os.read(reader, _MAX_FILE_BYTES) for name, reader in self._readers.items()}
        return {
            name: text.decode(errors="replace").splitlines()[:MAX_REPORTED_LINES]
            for name, text in texts.items()
        }

    def _note(self, file: Any) -> None:
        if not (isinstance(file, io.TextIOWrapper) and file.writable() and os.name == "posix"):
            return
        path = path_of(file.fileno())
        name = _WITH_A_DIGIT.sub("#", os.path.basename(path))
        is_known = name in self._readers
        if not is_within(path, self._top) or not (is_known or len(self._readers) < _MAX_FILES):
            return
        self._open.add(file)
        if not (is_known and "a" in getattr(file, "mode", "")):
            if is_known:
                os.close(self._readers[name])
            self._readers[name] = os.open(path, os.O_RDONLY)
            os.lseek(self._readers[name], file.buffer.tell(), os.SEEK_SET)


class MetricRecorder:
    def __init__(self, recorder: Progress) -> None:
        self.metrics: dict[str, list[str]] = {}
        self._recorder = recorder

    def install(self, imports: ImportWatcher) -> None:
        for module, paths in _LOGGERS.items():
            imports.after(module, partial(self._follow, paths))
        self._wrap_later = in_this_scope(wrap)
        imports.after("wandb", lambda wandb: wrap(wandb, "init", partial(self._start_run, wandb)))

    def _follow(self, paths: list[str], module: Any) -> None:
        for owner, _, name in (path.rpartition(".") for path in paths):
            wrap(getattr(module, owner) if owner else module, name, self._log)

    def _start_run(self, wandb: Any, original: Function, *args: Any, **kwargs: Any) -> Any:
        """Start a wandb run and wrap its `log`, which is new for each run."""
        run = original(*args, **kwargs)
        for owner in (wandb, run):
            self._wrap_later(owner, "log", self._log)
        return run

    def _log(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        if not (is_compiling() or self._recorder.is_capturing):
            for name, value in _numbers([*args, *kwargs.values()]):
                if name in self.metrics or len(self.metrics) < _MAX_METRICS:
                    values = self.metrics.setdefault(name, [])
                    if len(values) < MAX_REPORTED_LINES:
                        values.append(f"{value:.8e}")
        return original(*args, **kwargs)


def _numbers(arguments: list[Any]) -> Iterator[tuple[str, float]]:
    """Yield the logged numbers. Each logger takes a name and a value, or a mapping of them."""
    for index, given in enumerate(arguments):
        if isinstance(given, Mapping):
            for name, value in given.items():
                yield from _numbers([str(name), value])
            return
        if index and isinstance(name := arguments[index - 1], str):
            with contextlib.suppress(TypeError, ValueError, RuntimeError):  # It may be an image.
                yield name, float(given.detach() if hasattr(given, "detach") else given)
            return
