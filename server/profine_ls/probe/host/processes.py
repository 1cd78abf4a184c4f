"""Freezes and ends whole process trees."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import time

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_KILL_DEADLINE_S = 10
_CORE_FIELD = 36  # It counts from the process's state.


def adopt_orphans() -> None:
    """Keep daemons and the children of dead launchers within reach."""
    _control(_PR_SET_CHILD_SUBREAPER, 1)


def end_with_parent() -> None:
    _control(_PR_SET_PDEATHSIG, signal.SIGKILL)


def hang_up_with_parent() -> None:
    _control(_PR_SET_PDEATHSIG, signal.SIGHUP)


def _control(option: int, value: int) -> None:
    if sys.platform == "linux":
        with contextlib.suppress(ImportError):
            import ctypes

            ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value))


def core_numbers() -> list[int]:
    if sys.platform == "linux":
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def usable_cores() -> int:
    return len(core_numbers())


def latest_core(pid: int) -> int | None:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
        return int(file.read().rpartition(b")")[2].split()[_CORE_FIELD])
    return None


def library_bytes() -> int:
    """Return the resident memory that is mapped from files. A fork begins without it."""
    with open("/proc/self/statm", "rb") as file:
        return int(file.read().split()[2]) * os.sysconf("SC_PAGE_SIZE")


def freeze(root: int) -> list[int]:
    tree = [root, *descendants(root)]
    send(tree, signal.SIGSTOP)
    return tree


def thaw(root: int) -> None:
    send([root, *descendants(root)], signal.SIGCONT)


def kill(root: int) -> None:
    # The tree is frozen first, so that no parent reports the death of a child.
    send(freeze(root), signal.SIGKILL)


def kill_tree(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
    else:
        if process.returncode is None:
            kill(process.pid)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def kill_orphans() -> None:
    if sys.platform != "linux":
        return
    deadline = time.monotonic() + _KILL_DEADLINE_S
    while (left := descendants(os.getpid())) and time.monotonic() < deadline:
        send(left, signal.SIGKILL)
        time.sleep(0.005)
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def groups_of(roots: list[int]) -> set[int]:
    """Return the process groups of these process trees, in which each rank may have its own."""
    groups = set()
    for pid in (*roots, *descendants(*roots)):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            groups.add(os.getpgid(pid))
    return groups


def send(pids: list[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def descendants(*roots: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, parent in _parents().items():
        children.setdefault(parent, []).append(pid)
    found = [pid for root in roots for pid in children.pop(root, [])]
    for pid in found:
        found.extend(children.pop(pid, []))
    return found


def _parents() -> dict[int, int]:
    if sys.platform != "linux":
        table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True)
        return {int(pid): int(parent) for pid, parent in map(str.split, table.splitlines())}
    parents = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            parents[int(name)] = int(file.read().rpartition(b")")[2].split()[1])
    return parents
