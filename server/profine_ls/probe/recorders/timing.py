"""Times the steps for a benchmark with no profiler attached, in turns with the other side."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
import threading
from dataclasses import replace
from typing import Any

import torch

from .. import seeding
from ..conditions.one_core import OneCore
from ..conditions.perturbation import Perturbation
from ..conditions.spreading import Feed, FeedFinder, across_the_epoch
from ..devices.tuning import TuningLock
from ..evidence.batches import WorkerCounter
from ..imports import ImportWatcher, ProjectFiles
from ..queries import parameters_of, random_digests
from ..run import Run
from ..sealing.seal import Seal
from ..wire.events import Finished, Reached
from ..wire.jobs import TimingPlan
from ..wire.results import ProbeResult
from .base import Recorder


class TimingRecorder(Recorder):
    plan: TimingPlan

    def __init__(self, run: Run, files: ProjectFiles, seal: Seal) -> None:
        super().__init__(run, files, seal)
        self._pause_after = set(getattr(self.plan, "pause_after", ()))
        self._workers = WorkerCounter()
        self._perturbation = Perturbation(self.plan.perturbation)
        self._tuning = TuningLock(run)
        self._first_step, self._core = 1, OneCore()
        self._finder: FeedFinder | None = None
        self._feed: Feed | None = None
        self._own_steps: int | None = None  # After this many, it was given other batches.

    def install(self, imports: ImportWatcher) -> None:
        self._workers.install()
        self._perturbation.install()
        self._tuning.install(imports)

    def before_update(self, optimizer: Any, has_closure: bool) -> None:
        if self.plan.perturbation:
            self._perturbation.before_update(parameters_of(optimizer))

    def before_step_is_timed(self) -> None:
        # No work may be left for the other side's turn, even on a stream that native code uses.
        if self.steps in self._pause_after or self.steps in (self.plan.steps, self._last_step):
            self.result.runs_ahead |= self.has_unfinished_step()
            self.device.synchronize()

    def step_ended(self) -> None:
        if self.steps == self._first_step:
            self._first_step_done()
        self._steer_batches()
        is_enough = self.steps >= self._last_step
        if self.steps in self._pause_after and not is_enough:
            self._wait_for_turn()
            is_enough = self.run.has_flag("enough") and not self._goes_on_to_spread()
            self.step_started = None if self.plan.settles else self.device.mark()
        if is_enough and self.result.was_resumed:
            self.save(finished=True)
            self.wait_for_plan()
        elif is_enough:
            self.finish()
        self.run.report_progress("timing", self.steps)

    def script_ended(self) -> None:
        if self._feed and self.is_training_process and hasattr(sys, "last_value"):
            self._leave_spread_steps()  # The other batches are to blame, and not the script.
        super().script_ended()

    @property
    def _last_step(self) -> int:
        return self.plan.steps + (self.plan.spread_steps if self._feed else 0)

    def _wait_for_turn(self) -> None:
        is_alone = torch.get_num_threads() == threading.active_count() == 1
        on_the_host = self.device.device.type == "cpu" and not self._workers.workers
        self._core.begin_turn(self.run.wait_for_turn(), works_alone=is_alone and on_the_host)

    def _goes_on_to_spread(self) -> bool:
        """Skip to the spread steps when time is up, since a figure without them may be wrong."""
        self._pause_after.clear()
        if self.plan.spread_steps and self.steps < self.plan.steps - 1:
            self.plan = replace(self.plan, steps=self.steps + 1)
            self._steer_batches()
        return self.plan.spread_steps > 0

    def _steer_batches(self) -> None:
        if self._feed:
            self._feed.step_ended()
        elif self._finder:
            feed, self._finder = self._finder.find(self.backward_passes), None
            if feed and feed.length > self.steps - self._first_step:
                self._spread(feed)
        elif self.steps == self.plan.steps - 1 and self.plan.spread_steps:
            is_possible = self.seal.is_tight and self.ranks == 1
            self._finder = FeedFinder(self.files) if is_possible else None

    def _spread(self, feed: Feed) -> None:
        self._feed, self._own_steps, self.step_started = feed, self._own_steps or self.steps, None
        self.seal.before_own_programs(self._leave_spread_steps)
        feed.start(across_the_epoch())

    def _leave_spread_steps(self) -> None:
        if self._feed:
            self.steps = self.plan.steps
            with contextlib.suppress(RuntimeError):  # A device may refuse after a crash.
                self.save(finished=True)
                self.run.stop(Finished())

    def take_over_from(self, earlier: Recorder, workers: WorkerCounter) -> None:
        """Go on from the step at which the check has left this process."""
        earlier.successor, self.result_name = self, "resumed"
        self._pid, self._workers = os.getpid(), workers
        self.steps, self._first_step = earlier.steps, earlier.steps + 1
        self.device, self.rank, self.ranks = earlier.device, earlier.rank, earlier.ranks
        self.result = ProbeResult(
            startup_ms=earlier.result.startup_ms,
            preloaded_ms=earlier.result.preloaded_ms,
            losses=list(earlier.result.losses),
            was_resumed=True,
        )
        self.device.forget_peak()
        if self.result.preloaded_ms:  # A timed collection must cost what it does in a plain run.
            gc.unfreeze()

    def wait_for_plan(self) -> None:
        """Wait for a later job. Its plan counts the steps from the start of the run."""
        self.plan = self.run.wait_for_plan()
        self._pause_after = set(self.plan.pause_after)
        self.result.step_ms, self.result.runs_ahead = [None] * self.steps, False
        self.result.spread_ms, self.step_started = [], None
        self.run.emit(Reached("stepping", ranks=self.ranks))
        if self._pause_after:
            self._wait_for_turn()

    def _first_step_done(self) -> None:
        self._tuning.release()
        if self.result.was_resumed:
            self.device.forget_tuning()
        self.result.random_state = "".join(random_digests(self.device.device))
        if self.plan.reseed is not None:
            seeding.reseed(self.plan.reseed)

    def complete_result(self) -> None:
        self._core.release()
        self.result.loader_workers = self._workers.workers
        self.result.workers_persist = self._workers.persist
        self.read_steps()
        result, feed, self._feed = self.result, self._feed, None
        result.losses = result.losses[: self._own_steps]
        if feed:
            feed.stop()
            result.spread_ms = [*result.step_ms[self.plan.steps : self.steps]]
            result.spread_ms[: feed.lag] = [None for _ in result.spread_ms[: feed.lag]]
            del result.step_ms[self.plan.steps :]
