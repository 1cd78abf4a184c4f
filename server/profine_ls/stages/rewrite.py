"""Has an LLM rewrite the code around one hot line, and benchmarks the result."""

import time
from contextlib import ExitStack

from profine_ls.assist.assistant import required_assistant
from profine_ls.assist.briefing import Briefing
from profine_ls.context import Context
from profine_ls.edits.stack import Stack
from profine_ls.errors import ProfineError
from profine_ls.measure.launching.machines import quotes_for
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.measure.pace import Pace
from profine_ls.measure.versions import current_version
from profine_ls.records.base import Location
from profine_ls.records.search import Trial
from profine_ls.search.journal import Journal
from profine_ls.search.options import SearchOptions
from profine_ls.search.rewrites import Rewrites
from profine_ls.search.rounds import Search
from profine_ls.search.stacks import Stacks
from profine_ls.search.state import SearchState
from profine_ls.search.trials import Trials
from profine_ls.settings.project import RunSettings
from profine_ls.stages.optimize import Optimized, ending_of, save_outcome
from profine_ls.store.measurements import latest_measurements


def rewrite_line(
    context: Context, script: str, place: Location, overrides: RunSettings, options: SearchOptions
) -> Optimized:
    """Optimize the code around one line as the user sees it, with an LLM and without the rules.

    The script's newest profile must have a cost for the line. No edit runs, and nothing is rented,
    until `UserInterface.review_edit` has agreed to one. If none is kept, `rejected` says why.
    """
    assistant = required_assistant(context)
    if options.goal != "speed":
        raise ProfineError("A line is rewritten for speed. For memory, optimize the whole script.")
    if (measurements := latest_measurements(context.store, script)) is None:
        raise ProfineError("Nothing was measured yet. Profile the script first.", script)
    version = current_version(context, script, also=measurements.snapshot)
    briefing = Briefing(script, version.files, measurements)
    if not briefing.has_cost_outside(place):
        briefing.cost_at(place)
    original, profile = Stack(version, measured=measurements), measurements.profile
    frozen = Context(context.project.overlaid(version.all_files), context.store)
    state = SearchState(best=original)
    rewrites = Rewrites(frozen, script, state, options, assistant)
    if quotes_for(context, context.settings.for_script(script).overridden_by(overrides), work_s=0):
        writer = rewrites.only_at(place)
        while not (writer.approved or writer.is_done):
            writer.get_drafts()
        if writer.is_done:
            state.reject(writer.rule, Trial(failure=writer.failure))
            return save_outcome(
                context, None, script, state, profile, rewrites, options, "finished"
            )
    with ExitStack() as opened:
        opened.callback(assistant.hang_up)
        started, pace = time.monotonic(), Pace.of_profile(profile)
        launcher = opened.enter_context(open_launcher(context, script, overrides, options.priced_s))
        launcher.leave_busy_cores()
        trials = Trials(launcher, Journal(None), original, options, started, pace)
        stacks = Stacks(frozen, script, original, trials, unwanted=())
        search = Search(trials, context.catalog, options, stacks.build, lambda *_: [], original)
        search.rewriter = rewrites
        rewrites.open(search, trials, stacks.add)

        def run() -> None:
            if not rewrites.writers:
                rewrites.only_at(place)
            search.run(profile)
            search.refine(trials.sharpen(search.best))

        ending = ending_of(context, search, run)
    return save_outcome(context, trials, script, search, profile, rewrites, options, ending)
