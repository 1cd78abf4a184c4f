"""The writers of rewrites: a transformation or an LLM. Shadow calls choose among their drafts."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from profine_ls.assist.assistant import Assistant
from profine_ls.assist.author import Author, Draft
from profine_ls.assist.hot_spots import Region
from profine_ls.context import Rewrite
from profine_ls.errors import ProfineError
from profine_ls.measure.shadows.shadowing import Shadowing
from profine_ls.probe.wire.shadows import Calls
from profine_ls.records.base import EditClass
from profine_ls.records.reasons import Reason, because
from profine_ls.records.search import Trial
from profine_ls.rules.transformations.base import HotCode, Transformation, spliced
from profine_ls.settings.tables import Optimization

# A rewrite must beat the code in its place by this much, to be worth a check and a benchmark.
_LEAST_GAIN = 1.1
_AS_GOOD = 0.9  # A smaller edit is preferred if it keeps this much of the gain.

Shadow = Callable[[Rewrite], Shadowing]


@dataclass
class Spot:
    """This is a region of the original code, with what it costs in the best stack so far."""

    region: Region
    share: float = 0.0
    avoidable_share: float = 0.0
    outside_share: float = 0.0  # This is a share of the run, and the two above are of the step.
    calls: Calls | None = None
    is_described: bool = False
    gain: float = 1.0  # Shadow calls measured this for the rewrite that is kept.

    @property
    def best_share(self) -> float:
        """Return the most that a rewrite could save, of the step or else of the run."""
        return max(self.avoidable_share, self.outside_share)

    def take_costs(self, region: Region) -> None:
        self.share, self.avoidable_share = region.share, region.avoidable_share
        self.outside_share = region.outside_share if self.region.acts_outside else 0.0


@dataclass
class Writer:
    spot: Spot
    rule: str
    entry: Optimization
    failure: Reason | None = field(default=None, init=False)  # This is why nothing was offered.
    is_done: bool = field(default=False, init=False)
    _gain: float | None = field(default=None, init=False)

    @property
    def promise(self) -> float:
        """Return the share, of the step or else of the run, that its rewrite could save at best."""
        return self.spot.best_share

    @property
    def worth(self) -> float:
        """Return its promise as a share of the whole run, by which all work is ordered."""
        region = self.spot.region
        return self.promise * (1.0 if region.acts_outside else region.share_of_the_steps)

    @property
    def is_busy(self) -> bool:
        return False

    def is_covered_by(self, kept: "Writer") -> bool:
        """Return whether another writer's rewrite has already saved what this one could."""
        return False

    def best(self, shadow: Shadow) -> Rewrite | None:
        """Return the best of its next drafts that shadow calls do not rule out."""
        raise NotImplementedError

    def report(self, outcome: Trial) -> None:
        """Hear what became of that draft in the check and the benchmark."""
        self.is_done = True
        if outcome.failure is None:
            self.spot.gain = self._gain or math.inf

    def _why_not(self, shadowing: Shadowing, with_values: bool) -> Reason | None:
        if shadowing.status == "different":
            return because("trains_differently", difference=shadowing.reason(with_values))
        if shadowing.gain is not None and shadowing.gain < _LEAST_GAIN * self.spot.gain:
            return because("shadow_no_gain", gain=shadowing.gain / min(self.spot.gain, 1e9))
        return None


@dataclass
class Transforming(Writer):
    transformation: Transformation
    saving: float | None = None  # The transformation expects this share, wherever it is made.

    @property
    def promise(self) -> float:
        return self.spot.best_share if self.saving is None else self.saving

    def is_covered_by(self, kept: Writer) -> bool:
        return self.saving is not None and kept.entry is self.entry

    def best(self, shadow: Shadow) -> Rewrite | None:
        self.is_done, passed = True, []
        for rewrite in self._drafts() if self.spot.calls else ():
            shadowing = shadow(rewrite)
            # Nobody has read this edit, so what shadow calls cannot judge goes no further.
            doubt = because("unverified", doubt=shadowing.reason()) if not shadowing.gain else None
            if failure := self._why_not(shadowing, with_values=True) or doubt:
                self.failure = failure
            else:
                passed.append((shadowing.gain or 0.0, rewrite))
        self._gain, best = max(passed, key=lambda each: each[0], default=(0.0, None))
        return best

    def _drafts(self) -> Iterator[Rewrite]:
        region, source = self.spot.region, self.spot.region.module.source
        title = f"{self.entry.title} in {region.name}"
        hot = HotCode(region.module, region.statement, self.spot.calls)
        for splices in self.transformation.write(hot):
            with suppress(ProfineError):  # A notebook refuses an edit across its cells.
                files = {source.path: source}, {source.path: spliced(source, splices)}
                yield Rewrite(self.rule, title, self.entry.edit_class, *files)


@dataclass
class Asking(Writer):
    assistant: Assistant
    author: Author
    on_waited: Callable[[float], None]  # It gets the seconds spent on the model or on the user.
    least_promise: float = 0.0
    approved: list[Draft] = field(default_factory=list, init=False)
    _offered: Draft | None = field(default=None, init=False)

    @property
    def promise(self) -> float:
        return max(self.least_promise, self.spot.best_share)

    @property
    def is_busy(self) -> bool:
        return self.author.is_writing

    def get_drafts(self) -> None:
        """Wait for the model's next drafts, and have the user read them."""
        with self._waiting():
            for draft in self.author.next_drafts():
                assert draft.rewrite is not None
                ui, is_trusted = self.assistant.context.ui, self.assistant.settings.run_unseen
                if is_trusted or ui.review_edit(draft.rewrite):
                    self.approved.append(draft)
                else:
                    draft.failure = because("not_approved")
                    self.author.stop()
                self.assistant.context.raise_if_cancelled()
        self._note_the_end()

    def sift(self, shadow: Shadow) -> list[tuple[float, Draft]]:
        """Return the drafts that pass, with their gains. If none does, ask for repairs."""
        if not self.approved:
            self.get_drafts()
        passed = [(gain, d) for d in list(self.approved) if (gain := self._judged(d, shadow))]
        if not passed:
            self._ask_again()
        return passed

    def best(self, shadow: Shadow) -> Rewrite | None:
        if not (passed := self.sift(shadow)):
            return None
        gain, draft = max(passed, key=lambda each: each[0])
        self.approved.remove(draft)
        self._gain, self._offered = (gain if gain > 1 else None), draft
        rewrite = (self._smallest(draft, gain, shadow) if gain > 1 else draft).rewrite
        assert rewrite is not None
        return replace(rewrite, rule=self.rule)

    def report(self, outcome: Trial) -> None:
        assert self._offered is not None
        self._offered.failure, self._offered.is_kept = outcome.failure, outcome.failure is None
        if outcome.failure is None or outcome.undecided:  # No repair could decide a doubtful gain.
            for other in self.approved:
                other.failure = because("outdone", rule="another draft")
            self.approved.clear()
            super().report(outcome)
        else:
            self._ask_again()

    def _judged(self, draft: Draft, shadow: Shadow) -> float | None:
        """Return a draft's gain, 1 if only the whole check can judge it, or None if it fails."""
        assert draft.rewrite is not None
        if draft.rewrite.edit_class is not EditClass.REORDERED or "speed" not in self.entry.goals:
            return 1.0
        shadowing = shadow(draft.rewrite)
        draft.feedback_s = draft.feedback_s or time.monotonic() - draft.answered_at
        if failure := self._why_not(shadowing, self.assistant.settings.samples):
            draft.failure = failure
            self.approved.remove(draft)
            return None
        return shadowing.gain or 1.0

    def _smallest(self, draft: Draft, gain: float, shadow: Shadow) -> Draft:
        for smaller in self.author.smaller(draft):
            assert smaller.rewrite is not None
            if (shadow(smaller.rewrite).gain or 0.0) >= max(_LEAST_GAIN, _AS_GOOD * gain):
                return self._smallest(smaller, gain, shadow)
        return draft

    def _ask_again(self) -> None:
        if not self.approved:
            self.author.ask()
        self._note_the_end()

    def _note_the_end(self) -> None:
        if not self.approved and not self.author.can_go_on:
            self.is_done, self.failure = True, self.author.reason

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.on_waited(time.monotonic() - started)
