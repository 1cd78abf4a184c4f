"""Uses Linux's Landlock to refuse the writes that the guard cannot see.

Native libraries and other programs then fail, instead of overwriting the user's files.
"""

from __future__ import annotations

import contextlib
import os
import struct
import sys

from .translation import unguarded

APPLIED = "PROFINE_LANDLOCK"

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_FOR_VERSION, _ALL_THREADS = 1, 8
_RULE_PATH_BENEATH = 1
_PR_SET_NO_NEW_PRIVS = 38
_WRITE_FILE, _REMOVE_DIR, _REMOVE_FILE = 1 << 1, 1 << 4, 1 << 5
_MAKE_DIR, _MAKE_FILE, _MAKE_SYMLINK = 1 << 7, 1 << 8, 1 << 12
_MOVE, _TRUNCATE = 1 << 13, 1 << 14


def is_available() -> bool:
    return _version() >= 2  # The first version forbids every move between folders.


def is_applied() -> bool:
    return APPLIED in os.environ


def restrict_writes(writable: list[str]) -> None:
    """Allow writes only in these folders, unless this process has inherited a restriction.

    Landlock limits how many restrictions can be stacked.
    """
    if not is_applied():
        restrict_further(writable)


@unguarded
def restrict_further(writable: list[str]) -> None:
    if not is_available():
        return
    import ctypes

    libc, version = ctypes.CDLL(None), _version()
    rights = _WRITE_FILE | _REMOVE_DIR | _REMOVE_FILE | _MAKE_DIR | _MAKE_FILE | _MAKE_SYMLINK
    rights |= _MOVE | (_TRUNCATE if version >= 3 else 0)
    ruleset = libc.syscall(_CREATE_RULESET, struct.pack("Q", rights), ctypes.c_size_t(8), 0)
    if ruleset < 0:
        return
    for folder in filter(os.path.isdir, writable):
        descriptor = os.open(folder, os.O_PATH)
        rule = struct.pack("=Qi", rights, descriptor)
        libc.syscall(_ADD_RULE, ruleset, _RULE_PATH_BENEATH, rule, 0)
        os.close(descriptor)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    if not libc.syscall(_RESTRICT_SELF, ruleset, _ALL_THREADS if version >= 8 else 0):
        os.environ[APPLIED] = "1"
    os.close(ruleset)


def _version() -> int:
    if sys.platform == "linux":
        with contextlib.suppress(ImportError):
            import ctypes

            libc = ctypes.CDLL(None)
            return int(libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_FOR_VERSION))
    return 0
