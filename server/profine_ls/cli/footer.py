"""Keeps a few rows at the bottom of the terminal, while another program writes above them."""

import contextlib
import os
import sys
from collections.abc import Callable, Sequence

from rich.console import Console
from rich.text import Text

_SAVE, _RESTORE, _DOWN, _WHOLE_SCREEN = "\x1b7", "\x1b8", "\x1bD", "\x1b[r"
_LEAST_ROWS_ABOVE = 4


class Footer:
    def __init__(self, height: int) -> None:
        self._console, self._height = Console(stderr=True), height
        self._size: os.terminal_size | None = None  # The rows are reserved at this size.

    @property
    def can_draw(self) -> bool:
        console = self._console
        if not console.is_terminal or console.is_dumb_terminal or console.legacy_windows:
            return False
        with contextlib.suppress(OSError):
            has_room = os.get_terminal_size(2).lines >= self._height + _LEAST_ROWS_ABOVE
            return has_room and is_in_the_foreground()
        return False

    def draw(self, rows_for: Callable[[int], Sequence[Text]]) -> None:
        size, reserving = os.get_terminal_size(2), ""
        top = size.lines - self._height
        if size != self._size:
            room = f"\x1b[J{_DOWN * self._height}\x1b[{self._height}A"
            reserving = f"{_SAVE}{_WHOLE_SCREEN}{_RESTORE}{room}{_SAVE}\x1b[1;{top}r{_RESTORE}"
        self._size = size
        rows = (
            f"\x1b[{number};1H\x1b[2K{self._rendered(row, size.columns)}"
            for number, row in enumerate(rows_for(size.columns - 1), top + 1)
        )
        # One write cannot be interleaved with the other program's.
        self._write(f"{reserving}{_SAVE}{''.join(rows)}{_RESTORE}")

    def clear(self) -> None:
        if self._size is not None:
            top, self._size = self._size.lines - self._height, None
            self._write(f"{_SAVE}{_WHOLE_SCREEN}\x1b[{top + 1};1H\x1b[J{_RESTORE}")

    def _rendered(self, row: Text, columns: int) -> str:
        row.truncate(columns - 1, overflow="ellipsis")
        with self._console.capture() as captured:
            self._console.print(row, end="", soft_wrap=True)
        return captured.get()

    def _write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            os.write(2, text.encode(sys.stderr.encoding, errors="replace"))


def is_in_the_foreground() -> bool:
    """Return whether the keys of a terminal, such as Ctrl-C, reach this process and its child."""
    if sys.platform == "win32":
        return True
    with contextlib.suppress(OSError), open("/dev/tty") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
