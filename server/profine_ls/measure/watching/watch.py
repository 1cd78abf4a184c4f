"""Turns the messages of a watched training into its record."""

import statistics
import time
from datetime import UTC, datetime

import psutil

from profine_ls.attribution.costs import untraced_costs
from profine_ls.context import Context
from profine_ls.measure.watching.history import History
from profine_ls.measure.watching.rank import Rank, stragglers
from profine_ls.measure.watching.training import Training
from profine_ls.probe.wire import stalls
from profine_ls.probe.wire.events import Position
from profine_ls.probe.wire.results import LineSample
from profine_ls.probe.wire.watching import FAULT, POSITION, Fault, Report
from profine_ls.records.base import parse_result
from profine_ls.records.profile import ProfileRecord, StepTime, Unseen
from profine_ls.records.stalls import stall
from profine_ls.records.watch import WatchRecord
from profine_ls.store.folder import new_run_id

_POSITION_LIFETIME_S = 4.0
_MAX_LINES = 200
_ON_THE_HOST = (
    "The lines are sampled on the host, so a line that waits for the GPU is blamed for other "
    "lines' work. `profine profile` tells them apart."
)


class Watch:
    def __init__(
        self, context: Context, script: str, arguments: list[str], steps: int | None
    ) -> None:
        """Take the training's length in `steps`, if the user has given it."""
        self.run_id, self._arguments, self._total_steps = new_run_id(), arguments, steps
        self._place = {"script": script, "project_root": context.root_from_output}
        self._started, self._history = time.monotonic(), History()
        self._ranks: dict[str, Rank] = {}  # The key is the process.
        self._positions: dict[str, tuple[float, Position]] = {}  # Each has its time.
        self._fault: str | None = None

    @property
    def leader(self) -> Rank | None:
        """Return the first rank. After a restart, that is the newest process of that rank."""
        return min(reversed(self._ranks.values()), key=lambda r: r.latest.rank, default=None)

    def read(self, training: Training) -> None:
        reports = []
        for kind, process, data in training.messages():
            if kind == FAULT:
                self._fault = parse_result(Fault, data).message
            elif kind == POSITION:
                self._positions[process] = time.monotonic(), parse_result(Position, data)
            else:
                reports.append((process, parse_result(Report, data)))
        for process, report in sorted(reports, key=lambda each: (each[1].steps, each[1].ending_s)):
            if report.beginning is not None:
                others = {p: r for p, r in self._ranks.items() if r.latest.rank != report.rank}
                self._ranks = {**others, process: Rank(report, report.beginning)}
            elif (rank := self._ranks.get(process)) is not None:
                rank.add(report)
                if report.window and rank is self.leader:
                    memory = training.host_bytes()
                    self._history.add(report.steps, self._elapsed_s, report.window, memory)
        earliest = time.monotonic() - _POSITION_LIFETIME_S
        self._positions = {p: each for p, each in self._positions.items() if each[0] > earliest}

    def record(self, exit_code: int | None) -> WatchRecord:
        positions = stalls.relevant(position for _, position in self._positions.values())
        record = WatchRecord(
            **self._place,
            run_id=self.run_id,
            state="starting" if exit_code is None else "ended",
            updated=datetime.now(UTC),
            elapsed_s=self._elapsed_s,
            exit_code=exit_code,
            stall=stall(positions) if stalls.is_stalled(positions) else None,
            fault=self._fault,
        )
        if (leader := self.leader) is None or not leader.whole.steps:
            return record
        leader.latest.planned_steps = self._total_steps or leader.latest.planned_steps
        planned, growth = leader.latest.planned_steps or 0, self._history.host_growth
        is_running = exit_code is None
        changes = {
            "state": "training" if is_running else "ended",
            "steps": leader.latest.steps,
            "planned_steps": planned if planned >= leader.latest.steps else None,
            "left_s": leader.left_s if is_running else None,
            "history": self._history.points,
            "changes": list(leader.finder.changes),
            "stragglers": stragglers(list(self._ranks.values())),
            "host_growth_bytes_per_s": growth,
            "host_full_in_s": psutil.virtual_memory().available / growth if growth else None,
            "profile": self._profile(leader, is_running),
        }
        return record.model_copy(update=changes)

    @property
    def _elapsed_s(self) -> float:
        return time.monotonic() - self._started

    def _profile(self, rank: Rank, is_running: bool) -> ProfileRecord:
        whole, environment = rank.whole, rank.beginning.environment
        sampled = whole.lines.most_common(_MAX_LINES)
        costs = untraced_costs(
            [whole.step_ms], [[LineSample(*at, us / 1000) for at, us in sampled]]
        )
        median_ms = statistics.median(point.step_ms for point in self._history.points)
        return ProfileRecord(
            **dict(costs),
            **self._place,
            run_id=self.run_id,
            arguments=self._arguments,
            hardware="local",
            environment=environment,
            step_source=rank.beginning.step_source,
            step_ms=StepTime(median=median_ms, mean=whole.step_ms),
            step_timing="clean",
            warmup_steps=None,
            timed_steps=whole.steps,
            losses=[],
            startup_ms=rank.beginning.startup_ms,
            training=rank.training_time(),
            unseen=[Unseen(**vars(found)) for found in rank.latest.unseen if is_running],
            warnings=[] if environment.device == "cpu" else [_ON_THE_HOST],
            rank=rank.latest.rank,
            detail="lines",
        )
