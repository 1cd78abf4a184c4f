"""Leaves messages for `profine watch`, which may be gone."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterator

from ..wire.codec import encode
from ..wire.watching import FAULT, MESSAGES, Fault

_MAX_UNREAD = 256  # Later messages replace earlier ones, so the folder cannot fill a disk.


class Mailbox:
    def __init__(self, folder: str) -> None:
        self._folder, self._numbers = os.path.join(folder, MESSAGES), itertools.count()
        self.has_failed = False

    def send(self, kind: str, message: object) -> None:
        name = f"{kind}-{os.getpid()}-{next(self._numbers) % _MAX_UNREAD}"
        with contextlib.suppress(OSError):
            with open(os.path.join(self._folder, f"{name}.part"), "w", encoding="utf-8") as file:
                file.write(encode(message))
            os.replace(file.name, os.path.join(self._folder, f"{name}.json"))

    @contextlib.contextmanager
    def faults_reported(self) -> Iterator[None]:
        """Keep a fault of ours from the training. It ends the watching of this process."""
        try:
            yield
        except Exception as error:
            self.has_failed = True
            self.send(FAULT, Fault(f"{type(error).__name__}: {error}"))
