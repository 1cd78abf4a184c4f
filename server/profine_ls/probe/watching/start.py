"""Starts the watching in each process, before the script's first line."""

from __future__ import annotations

import os

from ..clock import now
from ..imports import ImportWatcher, ProjectFiles
from ..lines.startup import StartUp
from ..wire.codec import decode
from ..wire.watching import SETTINGS, VARIABLE
from .mailbox import Mailbox


def start() -> None:
    started, folder = now(), os.environ[VARIABLE]
    mailbox = Mailbox(folder)

    def attach(_: object) -> None:
        with mailbox.faults_reported():
            from .watcher import Watcher

            Watcher(mailbox, files, startup, started).install(imports, loop)

    with mailbox.faults_reported():
        with open(os.path.join(folder, SETTINGS), encoding="utf-8") as file:
            project, loop = decode(file.read())
        files, imports = ProjectFiles(project, project), ImportWatcher()
        startup = StartUp(files)
        imports.after("torch", attach)
