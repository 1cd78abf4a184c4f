"""Chooses the stored code that the user's own edit is compared with.

A baseline was profiled, proven faster or accepted. An edit that changed the training must not
slip into one, so code that still holds such an edit counts only once the user accepts it.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.measure.versions import current_version
from profine_ls.records.changes import BenchmarkRecord
from profine_ls.records.runs import Judgement, RunRecord
from profine_ls.report.run_comparison import accept_command, code_of
from profine_ls.source.project import Files
from profine_ls.source.versions import Version
from profine_ls.store.folder import JUDGEMENT, PROVEN, Store, serialize


@dataclass(frozen=True)
class Baseline:
    stored: Version
    current: Version
    warnings: list[str]
    run_id: str


@dataclass(frozen=True)
class _Snapshot:
    run: RunRecord
    version: Version
    since: datetime
    judgement: Judgement | None
    is_accepted: bool


def baseline_of(context: Context, script: str) -> Baseline:
    """Return the newest baseline that differs from the current code."""
    warnings: list[str] = []
    is_unchanged = False
    for snapshot, is_rejected in _snapshots(context.store, script):
        stored = snapshot.version
        current = current_version(context, script, also=stored.all_files)
        if not stored.changes_from(current):
            is_unchanged = True
        elif is_rejected:
            warnings = warnings or [_passed_over(snapshot.run)]
        elif _was_applied(snapshot.judgement, current):
            return Baseline(stored, current, warnings, snapshot.run.id)
    context.program(script)  # A missing or broken script is the better thing to report.
    if warnings:
        raise ProfineError(f"There is nothing to compare with. {warnings[0]}", script)
    if is_unchanged:
        message = "There is nothing to compare: the code has not changed since it was profiled."
        raise ProfineError(message, script)
    message = "There is nothing to compare with. Profile the script, change it, then benchmark."
    raise ProfineError(message, script)


def judgement_files(
    store: Store, record: BenchmarkRecord, baseline: Version, candidate: Version, current: Version
) -> dict[str, bytes]:
    """Return the files that a benchmark's run must keep for the choice of later baselines."""
    is_rejected = record.verdict == "incorrect"
    if candidate.arguments != baseline.arguments or not (is_rejected or record.verdict == "faster"):
        return {}
    valid = (each for each, rejected in _snapshots(store, record.script or "") if not rejected)
    base_run = next((each.run.id for each in valid if _agree(each.version, baseline)), None)
    # The proof says nothing about the code that came before its baseline.
    if not is_rejected and base_run is None:
        return {}
    before = baseline.all_files
    after = {path: file for path, file in candidate.all_files.items() if path in before}
    offered = {} if is_rejected else candidate.changes_from(current)
    judgement = Judgement(
        outcome="rejected" if is_rejected else "proven",
        baseline_run=base_run,
        marks=sorted(_marks(after) - _marks(before)),
        offered=sorted(offered),
    )
    files = {f"{PROVEN}/{path}": file.only_code().encode() for path, file in offered.items()}
    return {**files, JUDGEMENT: serialize(judgement)}


def _snapshots(store: Store, script: str) -> Iterator[tuple[_Snapshot, bool]]:
    """Yield the stored versions, newest first, each with whether it holds a rejected edit."""
    acceptances = store.acceptances()
    snapshots, rejected = [], set[str]()
    for run in reversed(store.runs(("profile", "timing", "import", "benchmark"))):
        if run.script != script:
            continue
        judgement, is_accepted = store.judgement(run), run.id in acceptances
        if judgement and judgement.outcome == "rejected":
            rejected |= set(judgement.marks)
        is_proven = judgement is not None and judgement.outcome == "proven"
        if not (is_proven or is_accepted or run.kind in ("profile", "timing")):
            continue
        version = store.version(run, code_of(run))
        if judgement and is_proven:
            version = version.edited(version.name, store.offered_files(run, judgement))
            # These lines were the harmless part of the rejected edit.
            rejected -= _marks(version.all_files)
        since = acceptances.get(run.id, run.created)
        snapshots.append(_Snapshot(run, version, since, judgement, is_accepted))
    for snapshot in snapshots:
        if snapshot.is_accepted:
            rejected -= _marks(snapshot.version.all_files)
    for snapshot in sorted(snapshots, key=lambda each: each.since, reverse=True):
        yield snapshot, bool(rejected and rejected & _marks(snapshot.version.all_files))


def _marks(files: Files) -> set[str]:
    """Return digests of each line and each pair of neighbours, to recognize an edit by.

    The pairs show a line that was deleted, repeated or moved.
    """
    marks = set()
    for path, file in files.items():
        code = (line.rstrip() for line in file.lines if line.strip()[:1] not in ("", "#"))
        lines = ["", *code, ""]
        for text in (*lines, *map("\n".join, pairwise(lines))):
            marks.add(hashlib.sha256(repr((path, text)).encode()).hexdigest()[:16])
    return marks


def _agree(stored: Version, baseline: Version) -> bool:
    """Return whether the files that both versions list are the same."""
    changed = stored.changes_from(baseline).keys() & baseline.all_files.keys()
    return not changed and not baseline.other_files


def _was_applied(judgement: Judgement | None, current: Version) -> bool:
    """Return whether the current code holds the offered edit, or no edit was offered."""
    if judgement is None or not judgement.offered:
        return True
    return _marks(current.all_files).issuperset(judgement.marks)


def _passed_over(run: RunRecord) -> str:
    return (
        f"Profine passed over {code_of(run)}, because it holds an edit that changed the training. "
        f"If that was meant, its author can say so with {accept_command(run.id)}."
    )
