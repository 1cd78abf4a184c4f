"""Remembers each trial, so that a search that is run again resumes where it stopped."""

import contextlib
import hashlib
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from profine_ls.comparison.speed.timing import Pair
from profine_ls.errors import ProfineError
from profine_ls.records.search import SearchJournal, Trial
from profine_ls.store.folder import Store, file_name

# Data, libraries and the machine's load are not part of the identity, so it does not hold for long.
_LIFETIME = timedelta(days=1)


class Journal:
    def __init__(self, store: Store | None, *identity: object) -> None:
        """Load the matching journal. Without a store, trials are kept only in memory."""
        digest, now = hashlib.sha256(repr(identity).encode()).hexdigest(), datetime.now(UTC)
        self._store = store
        self._record = SearchJournal(identity=digest, started=now, trials={})
        with contextlib.suppress(ProfineError):
            earlier = store.load(SearchJournal) if store else self._record
            if earlier.identity == digest and now - earlier.started < _LIFETIME:
                self._record = earlier
        self.resumed = bool(self._record.trials)
        # What was left undecided is asked again, and goes on from its pairs.
        self._open = {
            question for question, trial in self._record.trials.items() if trial.undecided
        }

    def __contains__(self, question: str) -> bool:
        return question in self._record.trials and question not in self._open

    def __getitem__(self, question: str) -> Trial:
        return self._record.trials[question]

    def earlier_pairs(self, question: str) -> list[Pair]:
        return [Pair(*pair) for pair in self[question].pairs] if question in self._open else []

    def answer(self, question: str, run: Callable[[], Trial]) -> Trial:
        if question not in self:
            started = time.monotonic()
            trial = run()
            self.note(question, trial.model_copy(update={"seconds": time.monotonic() - started}))
        return self[question]

    def note(self, question: str, trial: Trial) -> None:
        self._record.trials[question] = trial
        self._open.discard(question)
        if self._store:
            self._store.save(self._record)

    def close(self) -> None:
        if self._store:
            (self._store.folder_of(SearchJournal) / file_name(SearchJournal)).unlink(
                missing_ok=True
            )
