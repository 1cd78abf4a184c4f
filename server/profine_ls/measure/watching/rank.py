"""Adds up what one training process has reported."""

import statistics
from collections import Counter, deque
from collections.abc import Sequence

from profine_ls.attribution.training_time import Ledger
from profine_ls.measure.watching.changes import ChangeFinder, Stretch
from profine_ls.probe.wire.training import Work
from profine_ls.probe.wire.watching import Beginning, Report, Window
from profine_ls.records.base import Location
from profine_ls.records.profile import START_UP, STEPS, TrainingTime
from profine_ls.records.watch import Straggler
from profine_ls.source.text import FileLine

_RECENT_WINDOWS = 30
_STRAGGLER_GAP, _LEAST_SAMPLES = 0.2, 100


class Rank:
    def __init__(self, first: Report, beginning: Beginning) -> None:
        self.latest, self.beginning = first, beginning
        self.whole, self.finder = Stretch(), ChangeFinder()
        self.recent: deque[Window] = deque(maxlen=_RECENT_WINDOWS)
        self._pauses_s = 0.0
        self._paused_for: Counter[tuple[FileLine, str]] = Counter()

    def add(self, report: Report) -> None:
        self.latest = report
        if (window := report.window) is None:
            return
        first_step = report.steps - window.steps + 1
        if self.whole.windows:  # The first window holds the warm-up.
            self.finder.add(first_step, window)
        self.whole.add(first_step, window)
        self.recent.append(window)
        self._pauses_s += window.pauses_s
        self._paused_for.update(_microseconds(window.paused_for))

    @property
    def left_s(self) -> float | None:
        """Estimate the time left from the recent steps, and from the pauses of the whole run."""
        planned, steps = self.latest.planned_steps, self.latest.steps
        if planned is None or planned < steps or not self.recent:
            return None
        changed_at = self.finder.changes[-1].step if self.finder.changes else 0
        seconds = counted = 0.0
        for window in reversed(self.recent):
            if counted and steps - counted - window.steps + 1 < changed_at:
                break
            seconds, counted = seconds + window.steps_s, counted + window.steps
        return (planned - steps) * (seconds / counted + self._pauses_s / self.whole.steps)

    def training_time(self) -> TrainingTime:
        ledger, steps_ms = Ledger(), 1000 * self.whole.seconds
        own = (work for work in self.beginning.startup_work if work.kind != "imports")
        ledger.add(START_UP, self.beginning.startup_ms, [((w.file, w.line), w.ms) for w in own])
        total = self.whole.lines.total() or 1
        lines = [(place, steps_ms * (own / total)) for place, own in self.whole.lines.items()]
        ledger.add(STEPS, steps_ms, lines)
        ending = self.latest.ending_s, _microseconds(self.latest.ending_work)
        for seconds, sampled in ((self._pauses_s, self._paused_for), ending):
            for (place, kind), part in (sampled or {(("", 0), "other"): 1}).items():
                ms = 1000 * seconds * part / (sampled.total() or 1)
                ledger.add(kind, ms, [] if kind == "imports" else [(place, ms)])
        measured = ledger.close(self.latest.steps, is_whole=True, steps_per_epoch=None)
        return measured.model_copy(update={"is_measured": True})


def stragglers(ranks: Sequence[Rank]) -> list[Straggler]:
    """Return the ranks that the others wait for, judged by their recent windows."""
    stretches = {rank.latest.rank: _recently(rank) for rank in ranks}
    if len(stretches) < 2 or min(each[0].samples for each in stretches.values()) < _LEAST_SAMPLES:
        return []
    most_waiting = max(waiting for _, waiting, _ in stretches.values())
    least_loading = min(loading for _, _, loading in stretches.values())
    found = []
    for number, (own, waiting, loading) in stretches.items():
        # A host waits for its GPU on any line, so loading is the surer sign there.
        if max(most_waiting - waiting, loading - least_loading) > _STRAGGLER_GAP:
            others = [each[0] for other, each in stretches.items() if other != number]
            found.append(Straggler(rank=number, place=_slowest_line(own, others)))
    return found if len(found) < len(stretches) else []


def _recently(rank: Rank) -> tuple[Stretch, float, float]:
    """Return the recent windows as one, with its shares of waiting and of loading."""
    stretch = Stretch()
    for window in rank.recent:
        stretch.add(1, window)
    samples = stretch.samples or 1
    waiting = sum(window.waiting_share * window.samples for window in rank.recent) / samples
    loading = sum(window.loading_share * window.samples for window in rank.recent) / samples
    return stretch, waiting, loading


def _slowest_line(own: Stretch, others: Sequence[Stretch]) -> Location | None:
    def excess(place: FileLine) -> float:
        return own.share_of(place) - statistics.median(each.share_of(place) for each in others)

    file, line = max(own.lines, key=excess)
    return Location(file=file, line=line) if file else None


def _microseconds(works: Sequence[Work]) -> Counter[tuple[FileLine, str]]:
    return Counter({((work.file, work.line), work.kind): round(1000 * work.ms) for work in works})
