"""The base recorder, which records what every plan needs: step times, losses and the machine."""

from __future__ import annotations

import contextlib
import os
import platform
import socket
import traceback
from collections.abc import Iterator
from typing import Any, Callable, NoReturn

import torch

from ..clock import now
from ..devices.choice import device_of
from ..devices.torch_device import Device, Unsupported
from ..host.processes import core_numbers, library_bytes
from ..hub import tracing
from ..hub.compiler import has_compiled
from ..imports import ImportWatcher, ProjectFiles
from ..inventory import Inventory
from ..queries import current_rank, finite
from ..run import Run
from ..sealing.seal import Seal, has_other_nodes
from ..wire.events import Finished, Reached, Refused
from ..wire.jobs import Library
from ..wire.results import Environment, ProbeResult
from .listener import StepListener


def environment_of(device: Device) -> Environment:
    return Environment(
        python=platform.python_version(),
        torch=str(torch.__version__),
        device=device.device.type,
        device_name=device.name(),
        threads=torch.get_num_threads(),
        compute_capability=device.capability(),
    )


class Recorder(StepListener):
    result_name = "result"

    def __init__(self, run: Run, files: ProjectFiles, seal: Seal) -> None:
        super().__init__()
        self.run, self.files, self.seal = run, files, seal
        self.plan: Any = run.config.plan  # Each subclass declares its kind of plan.
        self.result = ProbeResult()
        self.inventory = Inventory(files)
        self.steps = 0
        self.rank, self.ranks = 0, 1
        self.step_started: Any = None
        self.backward_passes = 0  # This is the count in the latest step that had losses.
        # Each entry holds a step's start, its end and its losses.
        self._unread: list[tuple[Any, Any, list[Any]]] = []
        self._pid: int | None = None
        self.libraries: Callable[[], list[Library]] = list

    @property
    def is_training_process(self) -> bool:
        return self._pid == os.getpid()

    def install(self, imports: ImportWatcher) -> None:
        """Install hooks, just after torch has been imported."""

    def follow_lines(self, imports: ImportWatcher) -> None:
        """Begin to listen to lines, after a named loop has."""

    def optimizer_created(self) -> None:
        self.seal.training_is_near()

    def backward_began(self) -> None:
        self.seal.close()

    def graph_replayed(self) -> None:
        self.result.replays_graphs = True

    def compiler_loaded(self) -> None:
        """Act once the compiler is imported, since the script may compile from then on."""

    def before_step_is_timed(self) -> None:
        """Act just before the clock is read at the end of a step."""

    def step_ended(self) -> None:
        raise NotImplementedError

    def complete_result(self) -> None:
        """Add to the result just before it is saved."""

    def end_step(self, source: str, losses: list[Any], tensor: Any) -> None:
        with self.failures_reported():
            if self._pid is None:
                self._begin(tensor)
            self.steps += 1
            self.result.step_source = source
            if self.wants_losses:
                self.before_step_is_timed()
                start, self.step_started = self.step_started, self.device.mark()
                self._unread.append((start, self.step_started, losses))
                self.backward_passes = len(losses) or self.backward_passes
                if self.device.device.type == "cpu":
                    self.read_steps()
            self.step_ended()

    def read_steps(self) -> None:
        """Turn marks and losses into numbers, which on a GPU is a synchronization.

        A small tensor kept for each step stops the allocator from reusing the memory around it.
        """
        unread, self._unread = self._unread, []
        for start, end, losses in unread:
            self.result.step_ms.append(
                None if start is None else self.device.elapsed_ms(start, end)
            )
            self.result.losses.append(finite(sum(map(float, losses))) if losses else None)

    def has_unfinished_step(self) -> bool:
        """Return whether the device is still working on the last step whose end was marked."""
        return self.step_started is not None and not self.device.has_reached(self.step_started)

    def note_memory(self) -> None:
        """Record the memory use. Only the first call counts, since later phases allocate too."""
        result, device = self.result, self.device
        if result.peak_memory_bytes is None:
            result.peak_memory_bytes = peak = device.peak_memory()
            if peak and self.run.preloaded_bytes and device.device.type == "cpu":
                # A fresh process would also hold the parts of libraries that only imports read.
                result.peak_memory_bytes = peak + max(0, self.run.preloaded_bytes - library_bytes())
            result.memory_share = device.memory_share()
            result.reserved_memory_bytes = device.reserved_memory()
            result.total_memory_bytes = device.total_memory()
            result.available_memory_bytes = device.available_memory()
            result.host_memory_share = Device(torch.device("cpu")).memory_share()

    def finish(self) -> NoReturn:
        self.save(finished=True)
        self.run.stop(Finished())

    def script_ended(self) -> None:
        if self.is_training_process:
            tracing.stop_all()
            # After a crash, the device may refuse to answer; the crash is what gets reported.
            with contextlib.suppress(RuntimeError):
                self.save(finished=False)

    @contextlib.contextmanager
    def failures_reported(self) -> Iterator[None]:
        """Report a fault in the probe as a refusal, so that it cannot pass for the script's."""
        try:
            yield
        except Unsupported as error:
            self.run.stop(Refused(str(error)))
        except Exception as error:
            traceback.print_exc()
            cause = f"{type(error).__name__}: {error}"
            self.run.stop(Refused(f"Profine could not measure this script ({cause})."))

    def _begin(self, tensor: Any) -> None:
        self.seal.close()
        self._pid = os.getpid()
        self.device = device_of(tensor, only_profiles=self.follows_xla)
        self.device.forget_tuning()
        self.rank, self.ranks = current_rank()
        result, run = self.result, self.run
        result.preloaded_ms = run.preloaded_s * 1000
        result.startup_ms = (now() - run.started) * 1000 + result.preloaded_ms
        self.run.emit(Reached("stepping", ranks=self.ranks))

    def save(self, finished: bool) -> None:
        self.note_memory()
        self.complete_result()
        result, device = self.result, self.device
        result.rank, result.finished = self.rank, finished
        if has_other_nodes():
            result.node = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
        result.environment, result.core_numbers = environment_of(device), core_numbers()
        self.read_steps()
        has_losses = self.backward_passes > 0
        result.diverged = has_losses and all(loss is None for loss in result.losses[1:])
        result.compiles, result.imported = has_compiled(), self.files.imported()
        result.configuration, result.libraries = self.files.configuration(), self.libraries()
        self.run.save(self.result_name, result)
