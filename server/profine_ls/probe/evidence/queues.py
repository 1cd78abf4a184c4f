"""Finds queues that several threads or processes fill, whose items come in no fixed order."""

from __future__ import annotations

import multiprocessing.queues
import queue
import sys
import threading
import weakref
from typing import Any

from ..hub.patching import Function, wrap
from ..imports import ProjectFiles
from ..wire.place import Place


class SharedQueues:
    def __init__(self, files: ProjectFiles) -> None:
        self.read_at: Place | None = None  # The training thread reads such a queue here.
        self._files = files
        self._trainer = threading.get_ident()
        self._producers: weakref.WeakKeyDictionary[Any, set[int]] = weakref.WeakKeyDictionary()

    def install(self) -> None:
        wrap(multiprocessing.process.BaseProcess, "start", self._start)
        wrap(queue.Queue, "put", self._put)
        for kind in (queue.Queue, multiprocessing.queues.Queue):
            wrap(kind, "get", self._get)

    def _start(self, original: Function, process: Any) -> Any:
        """Count a process as a producer of each queue it gets, since its puts cannot be seen."""
        for given in (*process._args, *process._kwargs.values(), *vars(process).values()):
            if isinstance(given, multiprocessing.queues.Queue):
                self._producers.setdefault(given, set()).add(id(process))
        return original(process)

    def _put(self, original: Function, shared: Any, *args: Any, **kwargs: Any) -> Any:
        self._producers.setdefault(shared, set()).add(threading.get_ident())
        return original(shared, *args, **kwargs)

    def _get(self, original: Function, shared: Any, *args: Any, **kwargs: Any) -> Any:
        # Libraries, such as torch's loader, put the items in order again.
        caller = sys._getframe(2)
        path = self._files.relative(caller.f_code.co_filename)
        is_shared = len(self._producers.get(shared, ())) > 1
        if path and is_shared and threading.get_ident() == self._trainer:
            self.read_at = Place(path, caller.f_lineno)
        return original(shared, *args, **kwargs)
