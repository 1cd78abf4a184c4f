"""Serves one command on another machine, and ends all that it started when the link closes."""

from __future__ import annotations

import base64
import contextlib
import io
import os
import threading
import traceback
import zipfile
from typing import NoReturn

from ..wire.link import Fault, Open
from .bench import Bench
from .channel import Channel, Closed, Refusal
from .relay import Relay
from .slurm import Slurm

_LAST_WORDS_S = 5.0


def serve(probe_line: bytes) -> NoReturn:
    """Serve requests. The line holds the zipped probe, in Base64."""
    channel = Channel()
    try:
        with contextlib.ExitStack() as opened:
            _serve(channel, probe_line, opened)
    except Closed:
        pass
    except Exception as error:
        told = str(error) if isinstance(error, (Refusal, OSError)) else traceback.format_exc()
        telling = threading.Thread(target=channel.reply, args=(0, Fault(told)), daemon=True)
        telling.start()
        telling.join(_LAST_WORDS_S)
    os._exit(0)  # A thread may be stuck on a dead link.


def _serve(channel: Channel, probe_line: bytes, opened: contextlib.ExitStack) -> None:
    number, request = channel.next_request()
    assert isinstance(request, Open)
    channel.patience_s = request.patience_s
    slurm = None
    if request.allocation is not None:
        slurm = opened.enter_context(contextlib.closing(Slurm(request.allocation)))
        slurm.acquire(channel, number)
    server: Bench | Relay
    if slurm is not None and not slurm.spreads(request.launcher):
        server = Relay(channel, slurm, probe_line, opened)
    else:
        with zipfile.ZipFile(io.BytesIO(base64.b64decode(probe_line))) as archive:
            probe = {name: archive.read(name) for name in archive.namelist()}
        server = Bench(channel, slurm, probe, opened)
    while True:
        server.handle(number, request)
        number, request = channel.next_request()
