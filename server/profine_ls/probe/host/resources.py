"""Reads what the processes of a run take of the machine. Only Linux tells."""

from __future__ import annotations

import contextlib
import math
import os
from typing import NamedTuple

from .processes import usable_cores

_USER_TIME_FIELD = 11  # It counts from the process's state.


class Memory(NamedTuple):
    """These are bytes. Copying a page on write raises `private`, and leaves `anonymous`."""

    proportional: int  # A page that several processes share is divided among them.
    private: int
    anonymous: int


def memory_of(pid: int) -> Memory | None:
    with contextlib.suppress(OSError, KeyError), open(f"/proc/{pid}/smaps_rollup", "rb") as file:
        rows = (line.split() for line in file if line.endswith(b"kB\n"))
        sizes = {name: 1024 * int(size) for name, size, _ in rows}
        return Memory(sizes[b"Pss:"], sizes[b"Private_Dirty:"], sizes[b"Anonymous:"])
    return None


def processor_seconds(pid: int) -> float:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
        fields = file.read().rpartition(b")")[2].split()[_USER_TIME_FIELD:]
        return sum(map(int, fields[:2])) / os.sysconf("SC_CLK_TCK")
    return 0.0


def seconds_waiting_for_a_core() -> float:
    """Return how long this thread has been ready to run, without a core to run on."""
    with contextlib.suppress(OSError), open("/proc/thread-self/schedstat", "rb") as file:
        return int(file.read().split()[1]) / 1e9
    return 0.0


def cores_for_this_rank() -> int:
    """Return a rank's part of the cores that the job may use, within a container's quota."""
    cores = usable_cores()
    with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as file:
        quota, period = map(int, file.read().split())
        cores = min(cores, math.ceil(quota / period))
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    return max(1, cores // (int(ranks) if ranks.isdecimal() else 1))
