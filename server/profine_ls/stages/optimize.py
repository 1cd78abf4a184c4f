"""Profile, search for the best stack of edits, and store what was proven."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial

from profine_ls.assist.assistant import assistant_for
from profine_ls.context import Context
from profine_ls.edits.folder import EDIT_IN_RUN, folder_contents, save_edit
from profine_ls.edits.stack import Stack
from profine_ls.edits.suggestions import suggestions_for
from profine_ls.errors import Cancelled, ProfineError
from profine_ls.measure.launcher import Launcher, open_launcher
from profine_ls.measure.profiling import profile_version
from profine_ls.measure.versions import current_version, readable_files
from profine_ls.records.analysis import Suggestion
from profine_ls.records.changes import AcceptedEdit, Ending, OptimizeRecord, RejectedEdit
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.reasons import because
from profine_ls.records.search import Trial
from profine_ls.report.reasons import skipped_edit
from profine_ls.search.journal import Journal
from profine_ls.search.options import SearchOptions
from profine_ls.search.rewrites import Rewrites
from profine_ls.search.rounds import Builder, Search, SearchState
from profine_ls.search.trials import OutOfBudget, Trials
from profine_ls.settings.project import RunSettings
from profine_ls.source.project import Files
from profine_ls.source.versions import Version
from profine_ls.source.writing import apply_to_disk
from profine_ls.stages.benchmark import save_benchmark
from profine_ls.stages.interpret import interpret
from profine_ls.stages.read import read
from profine_ls.stages.suggest import suggest
from profine_ls.store.folder import file_name, new_run_id, serialize
from profine_ls.store.measurements import Measurements


@dataclass(frozen=True)
class Optimized:
    record: OptimizeRecord
    profile: ProfileRecord
    originals: Files
    edited: Files  # the files that changed, or are new


def optimize(
    context: Context, script: str, overrides: RunSettings, options: SearchOptions
) -> Optimized:
    """Once the profile is done, a cancelled search still returns its best confirmed result."""
    deadline = time.monotonic() + options.budget
    version = current_version(context, script)
    if assistant := assistant_for(context):
        assistant.check_settings()
    with open_launcher(context, script, overrides, options.budget, options.parallel) as launcher:
        choices = options.model_dump(exclude={"budget", "parallel"})
        settings = launcher.settings.model_dump(exclude={"max_cost", "warmstart"})
        journal = Journal(context.store, script, version.key, settings, context.catalog, choices)
        profile, version = _first_profile(launcher, journal, version)
        # The user may go on typing; the search stays with what was profiled. An LLM is asked for
        # edits only, since the machine waits meanwhile.
        frozen = Context(context.project.overlaid(version.files), context.store)
        interpret(frozen, profile)
        read(frozen, script)
        measured = Measurements(profile, version.files)
        report = suggest(frozen, script, measured)
        original = Stack(version, measured=measured)
        trials = Trials(launcher, journal, original, options, deadline, profile.step_ms.mean)
        build, advise = _builder(frozen, original), partial(_advise, frozen, script)
        search = Search(trials, context.catalog, options, build, advise, original)
        search.absent = {found.rule: found.cause for found in report.not_suggested if found.cause}
        rewrites = None
        if assistant:
            rewrites = Rewrites(
                assistant, script, search, options, lambda: trials, trials.extend_deadline
            )

        def run() -> None:
            search.run(profile)
            if rewrites:
                rewrites.run(profile)

        ending = ending_of(context, search, run)
    spent, resumed = trials.spent_dollars, journal.resumed
    result = save_outcome(
        context, launcher, script, search, profile, rewrites, options, ending, spent, resumed
    )
    if ending == "finished":
        journal.close()
    return result


def ending_of(context: Context, state: SearchState, search: Callable[[], None]) -> Ending:
    try:
        search()
    except OutOfBudget:
        return "budget"
    except (Cancelled, KeyboardInterrupt):
        context.cancel.set()  # Ctrl-C has not, and a rented machine must not stay warm
        return "cancelled"
    except ProfineError as error:  # such as a rented machine that was lost, or reached its cap
        if state.proof is None:
            raise
        context.ui.notice(str(error))
        return "interrupted"
    return "finished"


def save_outcome(
    context: Context,
    launcher: Launcher | None,
    script: str,
    state: SearchState,
    profile: ProfileRecord,
    rewrites: Rewrites | None,
    options: SearchOptions,
    ending: Ending,
    spent_dollars: float | None,
    resumed: bool = False,
) -> Optimized:
    original, best = state.best.original, state.best.version
    proof = state.proof and state.proof.model_copy(update={"run_id": new_run_id()})
    record = OptimizeRecord(
        profile_run_id=profile.run_id,
        script=script,
        project_root=context.root_from_output,
        goal=options.goal,
        ending=ending,
        resumed=resumed,
        spent_dollars=spent_dollars,
        accepted=_accepted(state),
        rejected=_rejected(state, ending),
        benchmark=proof,
        diff=best.diff_from(original),
        llm_attempts=rewrites.attempts if rewrites else [],
        llm=rewrites.assistant.use if rewrites else None,
    )
    if launcher and proof:
        _, edit = folder_contents(context, script, state.best, [])
        files = {f"{EDIT_IN_RUN}/{name}": data for name, data in edit.items()}
        save_benchmark(
            launcher, proof, original, {**files, file_name(OptimizeRecord): serialize(record)}
        )
    save_edit(context, script, state.best, record.rejected, record.llm)
    edited = best.changes_from(original)
    originals = {path: original.files[path] for path in edited.keys() & original.files.keys()}
    return Optimized(context.store.save(record), profile, originals, edited)


def apply(context: Context, result: Optimized) -> OptimizeRecord:
    apply_to_disk(context.project.root, result.originals, result.edited)
    return context.store.save(result.record.model_copy(update={"applied": bool(result.edited)}))


def _first_profile(
    launcher: Launcher, journal: Journal, version: Version
) -> tuple[ProfileRecord, Version]:
    def run() -> Trial:
        profile, loaded = profile_version(launcher, version)
        return Trial(profile=profile, files=sorted(loaded.all_files.keys() - version.files.keys()))

    trial = journal.answer("profile", run)
    assert trial.profile is not None
    also_loaded = readable_files(launcher.context.project, trial.files)
    return launcher.context.store.save(trial.profile), version.edited(version.name, also_loaded)


def _advise(
    context: Context, script: str, profile: ProfileRecord, stack: Stack
) -> list[Suggestion]:
    """The original's findings, with the costs that the stack's profile gives their lines."""
    run = stack.measured.run if stack.measured else None
    return suggestions_for(context, script, Measurements(profile, stack.version.files), run)


def _builder(context: Context, original: Stack) -> Builder:
    """In the catalog's order, so that a set of rules always gives the same code."""

    @cache
    def stacked(rules: tuple[str, ...]) -> Stack:
        return stacked(rules[:-1]).extended(context, rules[-1]) if rules else original

    def build(rules: Iterable[str]) -> Stack:
        return stacked(tuple(filter(set(rules).__contains__, context.catalog)))

    return build


def _accepted(search: SearchState) -> list[AcceptedEdit]:
    trials = [search.gains.get(rule, Trial()) for rule in search.best.rules]
    return [
        AcceptedEdit(**edit.model_dump(), gain=trial.gain, speedup=trial.speedup)
        for edit, trial in zip(search.best.edits, trials, strict=True)
    ]


def _rejected(search: SearchState, ending: Ending) -> list[RejectedEdit]:
    unjudged = dict.fromkeys(search.pending, because(f"ended_{ending}"))
    rejected = dict(search.rejected)
    for rule, reason in (search.passed_over | unjudged | search.absent).items():
        rejected.setdefault(rule, RejectedEdit(**dict(skipped_edit(rule, reason)), was_tried=False))
    return [edit for rule, edit in rejected.items() if rule not in search.best.rules]
