"""Notices when the usual step changes, and which line changed with it."""

from collections import Counter, deque
from dataclasses import dataclass, field

from profine_ls.probe.wire.watching import Window
from profine_ls.records.base import Location
from profine_ls.records.watch import Change
from profine_ls.source.text import FileLine

_FACTOR = 1.25  # A quiet machine's speed varies by less.
_LEAST_WINDOWS, _LEAST_S, _LEAST_SAMPLES = 3, 3.0, 60
_LEAST_REFERENCE_STEPS, _REFERENCE_S = 10, 60.0
_LEAST_EXPLAINED = 0.5
_NEARLY_ALL = 0.9  # Beside a line with more of the step, too few samples show what the others do.
_MAX_CHANGES = 20


@dataclass
class Stretch:
    first_step: int = 0
    windows: int = 0
    steps: int = 0
    seconds: float = 0.0
    samples: int = 0
    lines: Counter[FileLine] = field(default_factory=Counter)  # These are microseconds.
    has_denormals: bool = False

    def add(self, first_step: int, window: Window) -> None:
        self.first_step, self.windows = self.first_step or first_step, self.windows + 1
        self.steps, self.seconds = self.steps + window.steps, self.seconds + window.steps_s
        self.samples += window.samples
        self.lines.update({(each.file, each.line): round(1000 * each.ms) for each in window.lines})
        self.has_denormals |= window.has_denormals

    @property
    def step_ms(self) -> float:
        return 1000 * self.seconds / self.steps

    def share_of(self, place: FileLine) -> float:
        return self.lines[place] / (self.lines.total() or 1)


class ChangeFinder:
    def __init__(self) -> None:
        self.changes: deque[Change] = deque(maxlen=_MAX_CHANGES)
        # The reference stops growing, so that a slow drift comes to differ from it.
        self._reference, self._departure = Stretch(), Stretch()

    def add(self, first_step: int, window: Window) -> None:
        reference, step_ms = self._reference, 1000 * window.steps_s / window.steps
        has_reference = reference.steps >= _LEAST_REFERENCE_STEPS
        if not (has_reference and _direction(reference.step_ms, step_ms)):
            self._departure = Stretch()
            if reference.seconds < _REFERENCE_S or not has_reference:
                reference.add(first_step, window)
            return
        so_far_ms = self._departure.step_ms if self._departure.steps else step_ms
        if _direction(reference.step_ms, so_far_ms) != _direction(reference.step_ms, step_ms):
            self._departure = Stretch()
        (departure := self._departure).add(first_step, window)
        is_lasting = departure.windows >= _LEAST_WINDOWS and departure.seconds >= _LEAST_S
        if is_lasting and departure.samples >= _LEAST_SAMPLES:
            self.changes.append(_change(reference, departure))
            self._reference, self._departure = departure, Stretch()


def _direction(before_ms: float, after_ms: float) -> int:
    return (after_ms > _FACTOR * before_ms) - (before_ms > _FACTOR * after_ms)


def _change(before: Stretch, after: Stretch) -> Change:
    added_ms = after.step_ms - before.step_ms

    def times_of(place: FileLine) -> tuple[float, float]:
        return before.share_of(place) * before.step_ms, after.share_of(place) * after.step_ms

    def explained(place: FileLine) -> float:
        earlier_ms, later_ms = times_of(place)
        return (later_ms - earlier_ms) / added_ms

    place = max(before.lines | after.lines, key=explained)
    earlier_ms, later_ms = times_of(place)
    # A line that merely keeps its share has changed no more than the others.
    share = before.share_of(place)
    usual = 0.0 if share > _NEARLY_ALL else share
    stands_out = explained(place) - usual >= _LEAST_EXPLAINED * (1 - usual) - 1e-9
    is_known = bool(place[0]) and stands_out and before.samples > 0
    was_sampled = share * before.samples >= 5 and later_ms > 0
    return Change(
        step=after.first_step,
        before_ms=before.step_ms,
        after_ms=after.step_ms,
        place=Location(file=place[0], line=place[1]) if is_known else None,
        line_factor=later_ms / earlier_ms if is_known and was_sampled else None,
        has_denormals=after.has_denormals and added_ms > 0,
    )
