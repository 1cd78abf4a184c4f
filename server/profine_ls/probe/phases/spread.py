"""Times steps from across the epoch against steps like those that the profile has timed."""

from __future__ import annotations

import itertools
import sys

from ..conditions.spreading import Feed, FeedFinder, across_the_epoch
from ..recorders.profile import Phase
from ..wire.events import Finished
from ..wire.jobs import spread_steps_for


class SpreadTiming(Phase):
    """It saves the profile first, in case another order of the batches breaks the script.

    Compiled code stays switched off, since each new shape would compile again.
    """

    name = "timing steps from across the epoch"

    def start(self) -> bool:
        profile = self.profile
        if not (profile.seal.is_tight and profile.has_steps_to_spare and profile.ranks == 1):
            return False
        self._finder, self._count = FeedFinder(profile.files), 0
        self._feed: Feed | None = None
        return True

    def step_ended(self) -> None:
        if self._feed:
            self._feed.step_ended()
        elif feed := self._finder.find(self.profile.backward_passes):
            self._begin(feed)

    def has_enough(self) -> bool:
        return len(self.durations) > self._count

    def stop(self) -> None:
        if self._feed:
            self._feed.stop()
            timed_ms = [1000 * seconds for seconds in self.durations[2 + self._feed.lag :]]
            self.result.like_the_timed_ms = timed_ms[: self._early - 1]
            self.result.spread_ms = [*timed_ms[self._early - 1 :]]

    def script_ended(self) -> None:
        if self._feed and hasattr(sys, "last_value"):
            self.profile.run.stop(Finished())

    def _begin(self, feed: Feed) -> None:
        first, last = (self.result.phase_ends[name] for name in ("warmup", "timed"))
        if last - first >= feed.length:
            return
        self.profile.save(finished=True)
        self.profile.seal.before_own_programs(self._leave)
        spread = spread_steps_for(1000 * self.profile.clean_step_s)
        self._feed, self._early = feed, 1 + spread // 2
        self._count = feed.lag + self._early + spread
        steps = (first + place * (last - first) for place in across_the_epoch())
        early = (step % feed.length / feed.length for step in itertools.islice(steps, self._early))
        feed.start(itertools.chain([0.0] * feed.lag, early, across_the_epoch()))

    def _leave(self) -> None:
        if not self.has_enough():
            self.profile.run.stop(Finished())
