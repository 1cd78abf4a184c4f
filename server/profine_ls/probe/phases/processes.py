"""Looks at the run's processes between other phases: their memory, and their share of the cores."""

from __future__ import annotations

import contextlib
import os
import time
from typing import NamedTuple

import torch

from ..devices.torch_device import Device
from ..facts.copied_data import largest_table
from ..host import processes, resources
from ..host.resources import Memory
from ..recorders.profile import Phase, ProfileRecorder
from ..sealing.peers import FIRST_PROCESS
from ..wire.training import HostGrowth, HostMemory

_LEAST_CONTENTION = 0.05
# The allocator's own ups and downs reach about this much.
_LEAST_GROWTH_BYTES, _LEAST_PER_STEP_BYTES = 8_000_000, 10_000
_LEAST_EXPLAINED = 0.25  # A container is blamed if it accounts for this much of the growth.


class Look(NamedTuple):
    step: int
    own: Memory | None
    children: dict[int, Memory]
    own_s: float  # The training thread has run this long.
    waited_s: float
    children_s: float


class ProcessLook(Phase):
    """Takes none of the script's steps. All looks of a profile share one list."""

    def __init__(self, profile: ProfileRecorder, looks: list[Look]) -> None:
        super().__init__(profile)
        self._looks = looks

    def start(self) -> bool:
        if (own := resources.memory_of(os.getpid())) is None:
            return False
        children = processes.descendants(os.getpid())
        ended = os.times()
        children_s = sum(map(resources.processor_seconds, children))
        children_s += ended.children_user + ended.children_system
        times = time.thread_time(), resources.seconds_waiting_for_a_core(), children_s
        self._looks.append(Look(self.profile.steps, own, _memory_of(children), *times))
        if len(self._looks) == 2:
            self._note_memory()
            self.result.worker_contention = _contention(*self._looks)
        self.profile.restart_clock()
        return False

    def _note_memory(self) -> None:
        first = int(os.environ[FIRST_PROCESS])
        tree = _memory_of([first, *processes.descendants(first)]).values()
        used, total = sum(m.proportional for m in tree), Device(torch.device("cpu")).total_memory()
        self.result.host_memory = HostMemory(used, total)


class HostGrowthFinder(Phase):
    """Blames the growth between three looks, once the trace has found the growing containers."""

    def __init__(self, profile: ProfileRecorder, looks: list[Look]) -> None:
        super().__init__(profile)
        self._looks = looks

    def start(self) -> bool:
        if (memory := self.result.host_memory) is None or len(self._looks) < 3:
            return False
        own = self._steady([look.own.anonymous if look.own else 0 for look in self._looks])
        for found in self.result.container_growth:
            if own and found.host_bytes_per_step >= _LEAST_EXPLAINED * own:
                size = min(own, found.host_bytes_per_step)
                kept = HostGrowth(found.file, found.line, size, "step", "kept", found.holder)
                memory.growth.append(kept)
        with contextlib.suppress(Exception):  # It looks into the script's datasets.
            memory.growth += self._in_workers()
        return False

    def _in_workers(self) -> list[HostGrowth]:
        workers = set.intersection(*(set(look.children) for look in self._looks))
        seen = [[look.children[pid] for pid in workers] for look in self._looks]
        private = self._steady([sum(each.private for each in look) for look in seen])
        kept = self._steady([sum(each.anonymous for each in look) for look in seen])
        if kept > private / 2:
            return [HostGrowth("", 0, kept, "step", "kept_by_workers")]
        table = largest_table(self.profile.files) if private else None
        if table is None or (limit := table.bytes * len(workers)) < _LEAST_GROWTH_BYTES:
            return []
        return [HostGrowth(*table.place, private, "step", "copied_by_workers", table.name, limit)]

    def _steady(self, sizes: list[int]) -> float:
        """Return the growth in a step, or 0 unless it is large and went on between all looks."""
        steps = [look.step for look in self._looks]
        rate = (sizes[-1] - sizes[0]) / (steps[-1] - steps[0])
        is_steady = all(
            sizes[n + 1] - sizes[n] >= rate * (steps[n + 1] - steps[n]) / 8 for n in (0, 1)
        )
        is_large = sizes[-1] - sizes[0] >= _LEAST_GROWTH_BYTES and rate >= _LEAST_PER_STEP_BYTES
        return rate if is_steady and is_large else 0.0


def _memory_of(pids: list[int]) -> dict[int, Memory]:
    return {pid: memory for pid in pids if (memory := resources.memory_of(pid))}


def _contention(before: Look, after: Look) -> float:
    """Return the share of training's own work in which its children held the core."""
    waited_s = after.waited_s - before.waited_s
    lost_s = min(waited_s, after.children_s - before.children_s)
    share = lost_s / (waited_s + after.own_s - before.own_s or 1.0)
    return share if share >= _LEAST_CONTENTION else 0.0
