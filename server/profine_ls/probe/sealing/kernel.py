"""Wraps the Linux calls behind the gate: seccomp's notifications and a thread's I/O priority."""

from __future__ import annotations

import functools
import os
import re
import struct
import sys
from typing import Any, NamedTuple

# This variable holds the I/O priority that marks a reading thread. It is set only under a gate.
MARK = "PROFINE_READING_MARK"

_MIN_KERNEL = (5, 5)  # From then on, a call that was reported can be let through.
_PR_SET_NO_NEW_PRIVS = 38
_SET_FILTER, _ALLOW_SPECULATION, _NEW_LISTENER = 1, 4, 8
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_RECEIVE, _ANSWER, _CONTINUE = 0xC0502100, 0xC0182101, 1
_OF_A_THREAD, _BEST_EFFORT = 1, 2 << 13
# Addresses of these sizes are paths. Loaders pass each tensor through one, which must stay quick.
_SIZES_OF_PATHS = range(29, 110)


class _Numbers(NamedTuple):
    architecture: int
    seccomp: int
    set_priority: int
    get_priority: int
    calls: dict[int, str]


_MACHINES = {
    "x86_64": _Numbers(
        *(0xC000003E, 317, 251, 252),
        {
            42: "connect",
            44: "sendto",
            257: "openat",
            82: "rename",
            264: "renameat",
            316: "renameat",
        },
    ),
    "aarch64": _Numbers(
        *(0xC00000B7, 277, 30, 31),
        {203: "connect", 206: "sendto", 56: "openat", 38: "renameat", 276: "renameat"},
    ),
}


class Call(NamedTuple):
    id: int
    thread: int
    name: str
    arguments: list[int]


def may_have_a_gate() -> bool:
    if sys.platform != "linux" or os.uname().machine not in _MACHINES:
        return False
    release = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    return release >= _MIN_KERNEL and _libc() is not None


def choose_mark() -> None:
    """Choose an I/O priority to mark reading threads, near the usual so that they stay as fast."""
    level = 4 if _priority_of(0) & 7 == 5 else 5
    os.environ[MARK] = str(_BEST_EFFORT | level)


def is_marked(thread: int) -> bool:
    return MARK in os.environ and _priority_of(thread) == int(os.environ[MARK])


def mark_thread() -> int | None:
    """Mark this thread as one that reads data, and return the priority to restore."""
    if (mark := os.environ.get(MARK)) is None:
        return None
    usual = _priority_of(0)
    restore_thread(int(mark))
    return usual


def restore_thread(priority: int | None) -> None:
    if priority is not None:
        _libc().syscall(_numbers().set_priority, _OF_A_THREAD, 0, priority)


def report_calls(also_replacements: bool) -> int | None:
    """Make the filtered calls of this thread and its descendants wait for an answer.

    Return the descriptor on which they are reported, or None if the kernel refuses.
    """
    import ctypes

    code = _filter(also_replacements)
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    _libc().prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    # Without the second flag, some kernels would slow the process down.
    flags = _NEW_LISTENER | _ALLOW_SPECULATION
    listener: int = _libc().syscall(_numbers().seccomp, _SET_FILTER, flags, program)
    return listener if listener >= 0 else None


def next_call(listener: int) -> Call:
    import fcntl

    notification = bytearray(80)
    fcntl.ioctl(listener, _RECEIVE, notification)
    identity, thread, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notification)
    return Call(identity, thread, _numbers().calls[number], arguments)


def answer(listener: int, call: Call, error: int) -> None:
    import fcntl

    response = struct.pack("QqiI", call.id, 0, -error, 0 if error else _CONTINUE)
    fcntl.ioctl(listener, _ANSWER, bytearray(response))


def _filter(also_replacements: bool) -> bytes:
    """Build the seccomp filter in classic BPF, where a jump skips a number of instructions."""

    def argument(index: int) -> tuple[int, ...]:
        return _LOAD, 0, 0, 16 + 8 * index

    allow, notify = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)
    sizes = (_IF_AT_LEAST, 0, 1, _SIZES_OF_PATHS.start), (_IF_AT_LEAST, 0, 1, _SIZES_OF_PATHS.stop)
    tests = {
        "connect": [argument(2), *sizes, notify, allow],
        "sendto": [argument(5), (_IF_EQUAL, 1, 0, 0), notify, allow],
    }
    if also_replacements:
        tests["openat"] = [argument(2), (_IF_ANY_BIT, 0, 1, os.O_TRUNC), notify, allow]
        tests["rename"] = tests["renameat"] = [notify]
    numbers = _numbers()
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, numbers.architecture), allow, (_LOAD, 0, 0, 0)]
    for number, name in numbers.calls.items():
        if name in tests:
            program += [(_IF_EQUAL, 0, len(tests[name]), number), *tests[name]]  # type: ignore[list-item]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*program, allow])


def _priority_of(thread: int) -> int:
    return int(_libc().syscall(_numbers().get_priority, _OF_A_THREAD, thread))


@functools.cache
def _numbers() -> _Numbers:
    return _MACHINES[os.uname().machine]


@functools.cache
def _libc() -> Any:
    try:
        import ctypes
    except ImportError:
        return None
    return ctypes.CDLL(None)
