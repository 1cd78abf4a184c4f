"""Gives a script a terminal's size, although nobody is there to type."""

from __future__ import annotations

import contextlib
import os
import struct
import sys
from typing import Any, Callable

from .hub.patching import wrap

_SIZE = os.terminal_size((120, 40))
_NAME = "PROFINE_TERMINAL"


def install() -> None:
    wrap(os, "get_terminal_size", _size)
    if sys.platform == "win32":
        return
    with contextlib.suppress(OSError):
        if os.path.samestat(os.fstat(0), os.stat(os.devnull)):
            _put_a_terminal_on_stdin()
        # Programs such as `stty` find the terminal, but Python must not take it for a user.
        if os.ttyname(0) == os.environ.get(_NAME):
            sys.stdin = vars(sys)["__stdin__"] = open(os.devnull)  # noqa: SIM115


def _size(original: Callable[..., os.terminal_size], *args: Any) -> os.terminal_size:
    try:
        return original(*args)
    except OSError:
        return _SIZE


def _put_a_terminal_on_stdin() -> None:
    import fcntl
    import termios

    _, terminal = os.openpty()  # The other end stays open for as long as this process lives.
    size = struct.pack("HHHH", _SIZE.lines, _SIZE.columns, 0, 0)
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, size)
    modes = termios.tcgetattr(terminal)
    modes[3] &= ~termios.ICANON
    modes[6][termios.VMIN] = modes[6][termios.VTIME] = 0  # Each read returns nothing at once.
    termios.tcsetattr(terminal, termios.TCSANOW, modes)
    os.environ[_NAME] = os.ttyname(terminal)
    os.dup2(terminal, 0)
    os.close(terminal)
