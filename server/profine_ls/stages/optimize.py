"""Profile, search for the best stack of edits, and store what was proven."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from profine_ls.assist.assistant import Assistant, assistant_for
from profine_ls.assist.briefing import Briefing
from profine_ls.assist.ranking import reranked
from profine_ls.context import Context
from profine_ls.edits.folder import EDIT_IN_RUN, folder_contents, save_edit
from profine_ls.edits.stack import Stack
from profine_ls.errors import Cancelled, OutOfBudget, ProfineError
from profine_ls.measure.baselines import judgement_files
from profine_ls.measure.launching.launcher import Launcher
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.measure.pace import Pace
from profine_ls.measure.profiles.profiling import profile_version
from profine_ls.measure.reuse import recent_profile
from profine_ls.measure.room import fits_twice
from profine_ls.measure.versions import current_version, readable_files
from profine_ls.records.analysis import Suggestion
from profine_ls.records.cells import with_cells
from profine_ls.records.changes import (
    AcceptedEdit,
    ChangeManifest,
    Ending,
    OptimizeRecord,
    RejectedEdit,
)
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.reasons import because
from profine_ls.records.search import Trial
from profine_ls.report import sentences
from profine_ls.report.reasons import skipped_edit
from profine_ls.search.journal import Journal
from profine_ls.search.options import SearchOptions
from profine_ls.search.rewrites import Rewrites
from profine_ls.search.rounds import Search
from profine_ls.search.stacks import Stacks
from profine_ls.search.state import SearchState
from profine_ls.search.trials import Trials
from profine_ls.settings.project import RunSettings
from profine_ls.source.project import Files
from profine_ls.source.versions import Version
from profine_ls.source.writing import apply_to_disk
from profine_ls.stages.benchmark import save_benchmark
from profine_ls.stages.interpret import interpret
from profine_ls.stages.read import read
from profine_ls.stages.suggest import suggest
from profine_ls.store.folder import PATCH, UNDECIDED_PATCH, file_name, new_run_id, serialize
from profine_ls.store.measurements import Measurements


@dataclass(frozen=True)
class Optimized:
    record: OptimizeRecord
    profile: ProfileRecord
    originals: Files
    edited: Files  # These files changed or are new.


def optimize(
    context: Context, script: str, overrides: RunSettings, options: SearchOptions
) -> Optimized:
    """Profile and search. A search that is cancelled still returns its best confirmed result."""
    started = time.monotonic()
    version = current_version(context, script)
    if assistant := assistant_for(context):
        assistant.check_settings()
    with open_launcher(context, script, overrides, options.priced_s, options.parallel) as launcher:
        launcher.leave_busy_cores()
        launcher.forks_follow = True
        choices = options.model_dump(exclude={"budget", "parallel"})
        journal = Journal(context.store, version.key, launcher.conditions, context.catalog, choices)
        profile, version = _first_profile(launcher, journal, version)
        # The user may go on typing; the search stays with what was profiled. An LLM is not asked
        # to explain, since the machine waits meanwhile.
        frozen = Context(context.project.overlaid(version.all_files), context.store)
        interpret(frozen, profile)
        read(frozen, script)
        measured = Measurements(profile, version.files)
        report = suggest(frozen, script, measured)
        original = Stack(version, measured=measured)
        trials = Trials(launcher, journal, original, options, started, Pace.of_profile(profile))
        unwanted = _against_preferences(assistant, script, report.suggestions, measured)
        stacks = Stacks(frozen, script, original, trials, unwanted)
        search = Search(trials, context.catalog, options, stacks.build, stacks.advise, original)
        search.absent = {found.rule: found.cause for found in report.not_suggested if found.cause}
        search.started = started
        search.on_proven = partial(_show_proven, context, script, search)
        launcher.describe = partial(_with_outlook, search, trials)
        rewrites = search.rewriter = Rewrites(frozen, script, search, options, assistant)
        rewrites.open(search, trials, stacks.add)
        try:
            ending = ending_of(context, search, partial(_run, search, trials, stacks, profile))
        finally:
            if assistant:
                assistant.hang_up()
    result = save_outcome(
        context, trials, script, search, profile, rewrites, options, ending, journal.resumed
    )
    if ending == "finished" and not any(edit.undecided for edit in result.record.rejected):
        journal.close()
    return result


def _run(search: Search, trials: Trials, stacks: Stacks, profile: ProfileRecord) -> None:
    # If starts are slow and both fit, the original and the first stack start side by side.
    is_worth_it = trials.pace.starts_slowly and fits_twice(profile)
    if is_worth_it and (likely := stacks.guess(search.first_quick_rules(profile))):
        trials.start_together(likely)
    search.run(profile)
    search.pending = []
    search.refine(trials.sharpen(search.best))


def ending_of(context: Context, state: SearchState, search: Callable[[], None]) -> Ending:
    try:
        search()
    except OutOfBudget:
        return "budget"
    except (Cancelled, KeyboardInterrupt):
        context.cancel.set()  # Ctrl-C does not set this, and a rented machine must not stay warm.
        return "cancelled"
    except ProfineError as error:  # A rented machine may be lost, or reach its cap.
        if state.proof is None:
            raise
        context.ui.notice(str(error))
        return "interrupted"
    return "finished"


def save_outcome(
    context: Context,
    trials: Trials | None,
    script: str,
    state: SearchState,
    profile: ProfileRecord,
    rewrites: Rewrites,
    options: SearchOptions,
    ending: Ending,
    resumed: bool = False,
) -> Optimized:
    original, best = state.best.original, state.best.version
    proof = state.proof and state.proof.model_copy(update={"run_id": new_run_id()})
    record = OptimizeRecord(
        profile_run_id=profile.run_id,
        after_run_id=next((run.id for run in context.store.runs(None)), None),
        script=script,
        project_root=context.root_from_output,
        goal=options.goal,
        ending=ending,
        resumed=resumed,
        spent_dollars=trials.spent_dollars if trials else None,
        needed_budget_s=trials.needed_budget_s if trials else None,
        undecided=state.undecided,
        first_proven_s=state.first_proven_s,
        accepted=_accepted(state),
        rejected=_rejected(state, ending),
        benchmark=proof,
        diff=best.diff_from(original),
        arguments=state.best.arguments,
        llm_attempts=rewrites.attempts,
        llm=rewrites.assistant.use if rewrites.assistant else None,
        uncovered=rewrites.uncovered if options.goal == "speed" else None,
    )
    record = with_cells(record, original.files)
    if trials and proof:
        _, edit = folder_contents(context, script, state.best, [])
        files = {f"{EDIT_IN_RUN}/{name}": data for name, data in edit.items()}
        files |= judgement_files(context.store, proof, original, best, original)
        save_benchmark(
            trials.launcher,
            proof,
            original,
            best.patch_from(original),
            {**files, file_name(OptimizeRecord): serialize(record)},
        )
    save_edit(context, script, state.best, record.rejected, record.llm)
    if record.undecided:
        patch = context.store.folder_of(OptimizeRecord) / UNDECIDED_PATCH
        context.store.write(patch, record.undecided.diff.encode())
    edited = best.changes_from(original)
    originals = {path: file for path, file in original.all_files.items() if path in edited}
    return Optimized(context.store.save(record), profile, originals, edited)


def apply(context: Context, result: Optimized) -> OptimizeRecord:
    apply_to_disk(context.project.root, result.originals, result.edited)
    return context.store.save(result.record.model_copy(update={"applied": bool(result.edited)}))


def _first_profile(
    launcher: Launcher, journal: Journal, version: Version
) -> tuple[ProfileRecord, Version]:
    def run() -> Trial:
        if recent := recent_profile(launcher):
            launcher.context.ui.progress("Using the latest profile")
        profile, loaded = recent or profile_version(launcher, version)
        return Trial(profile=profile, files=sorted(loaded.all_files.keys() - version.files.keys()))

    trial = journal.answer("profile", run)
    assert trial.profile is not None
    also_loaded = readable_files(launcher.context.project, trial.files)
    return launcher.context.store.save(trial.profile), version.edited(version.name, also_loaded)


def _against_preferences(
    assistant: Assistant | None,
    script: str,
    suggestions: Sequence[Suggestion],
    measured: Measurements,
) -> set[str]:
    if assistant is None or not assistant.settings.prefs:
        return set()
    ranked = reranked(assistant, suggestions, Briefing(script, measured.snapshot, measured))
    return {found.rule for found in ranked if found.against_prefs}


def _show_proven(context: Context, script: str, search: Search) -> None:
    """Save and announce the best edit so far, unless the search is about to end."""
    if search.proof and search.pending:
        save_edit(context, script, search.best, [])
        patch = context.store.folder_of(ChangeManifest) / PATCH
        message = sentences.proven_so_far(search.proof, search.best.rules)
        if search.best.arguments is not None:
            message += f" {sentences.needs_arguments(search.best.arguments)}"
        context.ui.proven(message, patch)


def _with_outlook(search: Search, trials: Trials, message: str) -> str:
    rules = [rule for rule in trials.under_trial if rule not in search.best.rules]
    entries = (search.catalog.get(rule) for rule in rules or trials.under_trial)
    titles = [(entry and entry.title) or "A rewrite of the hot code" for entry in entries]
    return sentences.search_progress(message, titles, trials.seconds_in_all)


def _accepted(search: SearchState) -> list[AcceptedEdit]:
    trials = [search.gains.get(rule, Trial()) for rule in search.best.rules]
    return [
        AcceptedEdit(
            **edit.model_dump(),
            gain=trial.gain,
            speedup=trial.speedup,
            of_whole_run=trial.of_whole_run,
        )
        for edit, trial in zip(search.best.edits, trials, strict=True)
    ]


def _rejected(search: SearchState, ending: Ending) -> list[RejectedEdit]:
    unjudged = dict.fromkeys([*search.live, *search.pending], because(f"ended_{ending}"))
    rejected = dict(search.rejected)
    for rule, reason in (search.passed_over | unjudged | search.absent).items():
        rejected.setdefault(rule, RejectedEdit(**dict(skipped_edit(rule, reason)), was_tried=False))
    return [edit for rule, edit in rejected.items() if rule not in search.best.rules]
