"""Reuses what an earlier command measured of the same code, under the same conditions."""

import contextlib
import math
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from pydantic import ValidationError

from profine_ls.errors import ProfineError
from profine_ls.measure.launching.launcher import Launcher
from profine_ls.measure.launching.results import Results
from profine_ls.measure.versions import current_version
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.base import dump_result, parse_result
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.search import BaselineEvidence
from profine_ls.source.versions import Version

# Data and libraries are not among the conditions, so a match does not hold for long.
_LIFETIME = timedelta(hours=1)
_SAME_LOSS = 1e-5


def recent_profile(launcher: Launcher) -> tuple[ProfileRecord, Version] | None:
    """Return a recent profile with facts for fixes, and the version with all that it loaded."""
    context, conditions = launcher.context, launcher.conditions
    for run in context.store.runs(["profile"]):
        if run.conditions != conditions or not _is_recent(run.created):
            continue
        with contextlib.suppress(ProfineError):  # A damaged run is skipped.
            stored = context.store.version(run, run.id)
            current = current_version(context, launcher.script, also=stored.all_files)
            profile = context.store.load(ProfileRecord, context.store.run_folder(run.id))
            # A search needs the lines of all the work that its own timings will meet.
            apart = (work.every for work in profile.periodic if work.is_apart and work.every)
            lacks_lines = any(every <= profile.timed_steps for every in apart)
            if stored.key == current.key and profile.facts and not lacks_lines:
                return profile, current
    return None


class KeptEvidence:
    def __init__(self, launcher: Launcher, version: Version) -> None:
        self.version = version
        self._store, self._identity = launcher.context.store, f"{launcher.conditions} {version.key}"
        self._unconfirmed = self._load()

    def confirmed_by(self, plan: str, fresh: Results) -> dict[str, Results]:
        """Return the kept runs by plan, if the first fresh run shows the data to be the same."""
        kept, self._unconfirmed = self._unconfirmed, {}
        if plan in kept and agree(kept[plan].result, fresh.result):
            return kept
        return {}

    def save(self, runs: Mapping[str, Results]) -> None:
        dumped = {plan: dump_result(Results(run.ranks)).decode() for plan, run in runs.items()}
        self._store.save(
            BaselineEvidence(identity=self._identity, created=datetime.now(UTC), runs=dumped)
        )

    def _load(self) -> dict[str, Results]:
        with contextlib.suppress(ProfineError, ValidationError):
            kept = self._store.load(BaselineEvidence)
            if kept.identity == self._identity and _is_recent(kept.created):
                return {
                    plan: parse_result(Results, run.encode()) for plan, run in kept.runs.items()
                }
        return {}


def agree(first: ProbeResult, second: ProbeResult) -> bool:
    """Return whether two runs of the same plan had the same machine and the same losses."""
    if first.environment != second.environment or len(first.losses) != len(second.losses):
        return False
    both = zip(first.losses, second.losses, strict=True)
    return all(a and b and math.isclose(a, b, rel_tol=_SAME_LOSS) for a, b in both)


def _is_recent(created: datetime) -> bool:
    return timedelta() <= datetime.now(UTC) - created < _LIFETIME
