"""What every mode records: step times, losses, and the machine."""

from __future__ import annotations

import contextlib
import os
import platform
import sys
import time
import traceback
from collections.abc import Iterator
from typing import Any, Callable, NoReturn

import torch

from ..devices.torch_device import Device, Unsupported, device_of, is_xla
from ..devices.xla import Xla
from ..hooks.compiler import has_compiled
from ..hooks.queries import current_rank, finite
from ..imports import ImportWatcher, ProjectFiles
from ..lines.named_loop import NamedLoop
from ..run import Run


def environment_of(device: Device) -> dict[str, Any]:
    return {
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "device": device.device.type,
        "device_name": device.name(),
        "threads": torch.get_num_threads(),
        "compute_capability": device.capability(),
    }


class Recorder:
    follows_xla = False

    def __init__(self, run: Run, files: ProjectFiles) -> None:
        self.run, self.files, self.plan = run, files, run.plan
        loop = run.config["loop"]
        self.loop = None if loop is None else NamedLoop(files, loop)
        self.steps = 0
        self.wants_losses = True
        self.replays_graphs = False
        self.device = Device(torch.device("cpu"))
        self.rank, self.ranks = 0, 1
        self.step_started: Any = None
        self._intervals: list[tuple[Any, Any]] = []
        self._losses: list[list[Any]] = []
        self._facts: dict[str, Any] = {}
        self._pid: int | None = None

    def install(self, imports: ImportWatcher) -> None:
        """Torch has just been imported."""

    def before_update(self, optimizer: Any, has_closure: bool) -> None:
        """An optimizer is about to step."""

    def after_update(self, optimizer: Any) -> None:
        """An optimizer has stepped."""

    def capturing_update(self, optimizer: Any) -> Callable[[], None]:
        """An optimizer's step is being captured. Returns what to do after each replay."""
        return lambda: None

    def updating_by_hand(self, loss: Any) -> None:
        """Backward has finished in a script that has no optimizer."""

    def compiler_loaded(self) -> None:
        """The script may compile from now on."""

    def step_ended(self) -> None:
        raise NotImplementedError

    def own_results(self, finished: bool) -> dict[str, Any]:
        return {}

    def end_step(self, source: str, losses: list[Any], tensor: Any) -> None:
        with self.failures_reported():
            if self._pid is None:
                self._begin(tensor)
            self.steps += 1
            self._facts["step_source"] = source
            if self.wants_losses:
                start, self.step_started = self.step_started, self.device.mark()
                self._intervals.append((start, self.step_started))
                self._losses.append(losses)
            self.step_ended()

    def note_memory(self) -> None:
        self._facts.setdefault("peak_memory_bytes", self.device.peak_memory())
        self._facts.setdefault("memory_share", self.device.memory_share())
        self._facts.setdefault("reserved_memory_bytes", self.device.reserved_memory())
        self._facts.setdefault("total_memory_bytes", self.device.total_memory())

    def finish(self) -> NoReturn:
        self._save(finished=True)
        self.run.stop("finished")

    def script_ended(self) -> None:
        if self._pid == os.getpid():
            sys.settrace(None)
            # After a crash, the device may refuse to answer; the crash is what gets reported.
            with contextlib.suppress(RuntimeError):
                self._save(finished=False)

    @contextlib.contextmanager
    def failures_reported(self) -> Iterator[None]:
        """A fault in the probe must not pass for a fault in the script."""
        try:
            yield
        except Unsupported as error:
            self.run.stop("refused", message=str(error))
        except Exception as error:
            traceback.print_exc()
            cause = f"{type(error).__name__}: {error}"
            self.run.stop("refused", message=f"Profine could not measure this script ({cause}).")

    def _begin(self, tensor: Any) -> None:
        self._pid = os.getpid()
        self.device = (
            Xla(tensor.device) if self.follows_xla and is_xla(tensor) else device_of(tensor)
        )
        self.rank, self.ranks = current_rank()
        startup_ms = (time.perf_counter() - self.run.started) * 1000
        self._facts["startup_ms"] = startup_ms
        self.run.emit("stepping", ranks=self.ranks)

    def _save(self, finished: bool) -> None:
        self.note_memory()
        own = self.own_results(finished)
        result = {
            **self._facts,
            "rank": self.rank,
            "environment": environment_of(self.device),
            "finished": finished,
            "step_ms": [
                None if start is None else self.device.elapsed_ms(start, end)
                for start, end in self._intervals
            ],
            "losses": [
                finite(sum(float(loss) for loss in losses)) if losses else None
                for losses in self._losses
            ],
            "compiles": has_compiled(),
            "replays_graphs": self.replays_graphs,
            "imported": self.files.imported(),
            **own,
        }
        self.run.save("result", result)
