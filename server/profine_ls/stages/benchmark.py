"""The benchmark stage: chooses the two sides, compares them, and stores the result."""

import contextlib
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from profine_ls.analysis.python.program import Program
from profine_ls.assist.briefing import Briefing
from profine_ls.assist.hot_spots import is_edited_outside
from profine_ls.comparison.gate import Gate
from profine_ls.comparison.speed.verdict import is_decided, timing_verdict
from profine_ls.context import Context
from profine_ls.edits.folder import edited_name, load_edit
from profine_ls.errors import ProfineError
from profine_ls.measure.baselines import baseline_of, judgement_files
from profine_ls.measure.claims import claim_for
from profine_ls.measure.launching.launcher import BASELINE, Launcher
from profine_ls.measure.pace import Pace, budget_needed
from profine_ls.measure.pairs import Comparison
from profine_ls.measure.profiles.slower_lines import with_slower_lines
from profine_ls.measure.revisions import Revision, revision_of
from profine_ls.measure.standing_by import open_comparer
from profine_ls.measure.versions import current_version, with_files_of_run
from profine_ls.records.base import EditClass, Location
from profine_ls.records.changes import AppliedEdit, BenchmarkRecord, ChangeManifest, Half
from profine_ls.report import html
from profine_ls.report.contents import Report
from profine_ls.report.sentences import too_small
from profine_ls.runners.failures import ScriptFailed
from profine_ls.settings.project import RunSettings
from profine_ls.source.notebooks.notebook import is_notebook
from profine_ls.source.parsing import parse
from profine_ls.source.project import read_source
from profine_ls.source.touched import touched_statements
from profine_ls.source.versions import CURRENT, Version
from profine_ls.store.folder import PATCH, Store, file_name, new_run_id, serialize
from profine_ls.store.measurements import latest_measurements
from profine_ls.store.run_comparison import in_order, version_of

DEFAULT_BUDGET_S = 300.0
VALIDATION_PAGE = "validation.html"
# Nothing is known about the user's own edits, so they may reorder arithmetic.
_OWN_EDIT = EditClass.REORDERED


@dataclass(frozen=True)
class Sides:
    baseline: Version
    candidate: Version
    current: Version  # This is whichever of the two sides the user has now.
    edit_class: EditClass
    # These are given only if they make the whole difference.
    edits: Sequence[AppliedEdit] | None = None
    warnings: Sequence[str] = ()
    revision: Revision | None = None  # This is set if the baseline is a git revision.
    baseline_run_id: str | None = None  # This is set if the baseline is a stored run's code.


class SideFailed(ProfineError):
    """One side's script failed. The line is in `version`, which may not be the user's code."""

    def __init__(self, message: str, cause: ScriptFailed, version: Version) -> None:
        super().__init__(message, cause.file, cause.line)
        self.cause, self.version, self.place = cause, version, cause.place


def sides_from_history(context: Context, script: str) -> Sides:
    found = baseline_of(context, script)
    sides = Sides(found.stored, found.current, found.current, _OWN_EDIT)
    return replace(sides, warnings=found.warnings, baseline_run_id=found.run_id)


def sides_from_git(context: Context, script: str, name: str, overrides: RunSettings) -> Sides:
    revision = revision_of(context, script, name, overrides)
    own = _without(revision.current, revision.unrelated)
    sides = Sides(revision.stored, revision.current, own, _OWN_EDIT)
    return replace(sides, warnings=revision.warnings, revision=revision)


def choose_sides(
    context: Context, script: str, optimized: Path | None, edit_folder: Path | None
) -> Sides:
    """Set the current code against an edit, or against its own past if no edit is pending."""
    if optimized is not None and edit_folder is None and _belongs_to_an_edit(optimized):
        edit_folder, optimized = optimized.parent, None
    if optimized is None and edit_folder is None:
        if context.store.has(ChangeManifest):
            context.store.load(ChangeManifest)  # A damaged edit is an error, unlike a stale one.
        with contextlib.suppress(ProfineError):
            current, edited, edit_class, edits = load_edit(context, script, None)
            return Sides(current, edited, current, edit_class, edits)
        return sides_from_history(context, script)
    current = edited = current_version(context, script)
    edit_class, edits = _OWN_EDIT, None
    if edit_folder is not None:
        current, edited, edit_class, edits = load_edit(context, script, edit_folder)
    if optimized is not None:
        if is_notebook(script) != is_notebook(optimized.name):
            raise ProfineError("A notebook can only be compared with a notebook.", str(optimized))
        replacement = read_source(optimized, str(optimized))
        parse(replacement)
        edited = edited.edited(str(optimized), {script: replace(replacement, path=script)})
        edit_class, edits = EditClass.loosest(edit_class, _OWN_EDIT), None
    return Sides(current, edited, current, edit_class, edits)


def sides_of_arguments(
    context: Context, script: str, sides: Sides | None, arguments: Sequence[str]
) -> Sides:
    """Give the candidate other arguments. Without `sides`, both have the current code."""
    if sides is None:
        current = current_version(context, script)
        sides = Sides(current, current, current, _OWN_EDIT)
    candidate = sides.candidate.with_arguments(arguments)
    edit_class = EditClass.loosest(sides.edit_class, _OWN_EDIT)
    return replace(sides, candidate=candidate, edit_class=edit_class, edits=None)


def _belongs_to_an_edit(path: Path) -> bool:
    return (
        path.name == edited_name(path.name) and (path.parent / file_name(ChangeManifest)).is_file()
    )


def benchmark(
    context: Context,
    script: str,
    sides: Sides,
    overrides: RunSettings,
    rtol: float | None = None,
    atol: float | None = None,
    budget_s: float = DEFAULT_BUDGET_S,
    validate_steps: int | None = None,
    gate: Gate | None = None,
    names_lines: bool = False,
    only: Half | None = None,
) -> BenchmarkRecord:
    """Compare the sides and store the result.

    With `names_lines`, a slowdown is traced to its lines, which takes two short profiles.
    """
    if only and validate_steps:
        raise ProfineError("--validate-steps extends a whole benchmark, so leave out --only.")
    if only == "check" and gate and "slower" in gate.conditions:
        raise ProfineError("--only check times nothing, so it cannot fail on a slowdown.")
    with open_comparer(context, script, overrides, budget_s, sides.baseline) as comparer:
        deadline = time.monotonic() + budget_s
        launcher, versions = comparer.launcher, (sides.baseline, sides.candidate)
        launcher.leave_busy_cores()
        try:
            first = comparer.evidence_of(sides.baseline).result
            unused = frozenset[str]()
            if sides.revision:
                sides.revision.refuse_stand_ins(first.imported)
                unused = sides.revision.unrelated - {*first.imported, *first.configuration}
            needed_s = budget_needed(launcher, Pace.of_run(first), budget_s, deadline)
            if needed_s and only != "check":
                context.ui.notice(f"{too_small(budget_s, needed_s)} The fewest runs are made.")
            old, new = (_without(version, unused) for version in versions)
            claim = claim_for(script, old, new, sides.edit_class, sides.edits)
            claim = replace(claim, rtol=rtol, atol=atol)
            is_enough, timed = (gate.is_enough, gate.timed) if gate else (is_decided, ["same"])
            # A gate is about the step, whichever profiles happen to be stored.
            counts_whole_run = gate is None and _acts_outside_the_steps(context, script, old, new)
            comparison = Comparison(*versions, counts_whole_run=counts_whole_run)
            record = comparer.compare(comparison, claim, deadline, is_enough, timed, only)
            if validate_steps:
                record = comparer.validated(record, *versions, claim, validate_steps)
        except ScriptFailed as error:
            version = sides.baseline if error.run == BASELINE else sides.candidate
            message = f"{error.message} [in the {error.run}: {version.name}]"
            if error.run == BASELINE and sides.revision:
                message = " ".join([message, *sides.warnings])
            raise SideFailed(message, error, version) from error
        own = {
            "diff": new.diff_from(old),
            "warnings": list(sides.warnings),
            "baseline_run_id": sides.baseline_run_id,
        }
        record = _judged(record.model_copy(update=own), gate)
        if names_lines and _is_slower(record):
            record = with_slower_lines(launcher, record, *versions)
        short_runs = comparer.short_runs(Comparison(*versions))
        read = (path for run in short_runs for path in run.result.configuration)
        current = with_files_of_run(context, sides.current, read)
        judgement = judgement_files(context.store, record, old, new, current)
        return save_benchmark(launcher, record, current, new.patch_from(old), judgement)


def rejects_own_code(record: BenchmarkRecord) -> bool:
    """Return whether the user's own code was judged incorrect, so that they may accept it."""
    return record.verdict == "incorrect" and record.candidate.name == CURRENT


def _acts_outside_the_steps(context: Context, script: str, old: Version, new: Version) -> bool:
    """Return whether the edit touches code that the latest profile found costly there."""
    if (measured := latest_measurements(context.store, script)) is None:
        return False
    for side, other in ((old, new), (new, old)):
        touched = [
            Location(file=path, line=line)
            for path in side.changes_from(other).keys() & side.files.keys() & other.files.keys()
            for line in touched_statements(side.files[path], other.files[path])
        ]
        program = Program(context.project.overlaid(side.all_files), side.files)
        if is_edited_outside(program, Briefing(script, side.files, measured), touched):
            return True
    return False


def _without(version: Version, paths: Collection[str]) -> Version:
    kept = {path: file for path, file in version.all_files.items() if path not in paths}
    return replace(version, files={}, configuration={}).edited(version.name, kept)


def _judged(record: BenchmarkRecord, gate: Gate | None) -> BenchmarkRecord:
    if gate is None:
        return record
    result = gate.judge(record)
    if "inconclusive" not in (*result.failed_on, *result.tolerated):  # More time would not help.
        record = record.model_copy(update={"undecided_cause": None, "undecided_reason": None})
    return record.model_copy(update={"gate": result})


def _is_slower(record: BenchmarkRecord) -> bool:
    if record.gate and "slower" in record.gate.failed_on:
        return True
    if record.speedup is None or record.equivalence.status == "different":
        return False
    return timing_verdict(record.speedup) == "slower"


def save_benchmark(
    launcher: Launcher,
    record: BenchmarkRecord,
    current: Version,
    patch: bytes,
    other_files: Mapping[str, bytes] | None = None,
) -> BenchmarkRecord:
    record = record.model_copy(update={"run_id": (run_id := record.run_id or new_run_id())})
    files = {file_name(BenchmarkRecord): serialize(record), **(other_files or {})}
    launcher.store_run(run_id, "benchmark", record.environment, current, files)
    store = launcher.context.store
    store.write(store.folder_of(BenchmarkRecord) / PATCH, patch)
    if record.validation:
        page = html.render(Report(None, {}, record, None))
        store.write(store.folder_of(BenchmarkRecord) / VALIDATION_PAGE, page.encode())
    return store.save(record)


def sides_of_runs(store: Store, first: str, second: str) -> tuple[str, Sides]:
    """Return the runs' script, and their code as the sides of a benchmark."""
    earlier, later = in_order(store, first, second)
    if earlier.run.script is None or earlier.run.script != later.run.script:
        raise ProfineError("Only runs of the same script can be benchmarked against each other.")
    old, new = version_of(store, earlier), version_of(store, later)
    if earlier.run.arguments != later.run.arguments:
        old = replace(old, arguments=tuple(earlier.run.arguments))
        new = replace(new, arguments=tuple(later.run.arguments))
    elif not new.changes_from(old):
        raise ProfineError("There is nothing to benchmark: both runs had the same code.")
    return earlier.run.script, Sides(old, new, old, EditClass.REORDERED)
