"""Has an LLM rewrite one hot line, and benchmarks the result."""

import time
from contextlib import ExitStack

from profine_ls.assist.assistant import required_assistant
from profine_ls.assist.briefing import Briefing
from profine_ls.assist.tasks import line_task
from profine_ls.context import Context
from profine_ls.edits.stack import Stack
from profine_ls.errors import ProfineError
from profine_ls.measure.launching.launcher import open_launcher
from profine_ls.measure.pace import Pace
from profine_ls.measure.versions import current_version
from profine_ls.records.base import Location
from profine_ls.search.journal import Journal
from profine_ls.search.options import SearchOptions
from profine_ls.search.rewrites import Rewrites
from profine_ls.search.state import SearchState
from profine_ls.search.trials import Trials
from profine_ls.settings.project import RunSettings
from profine_ls.stages.optimize import Optimized, ending_of, save_outcome
from profine_ls.store.measurements import latest_measurements


def rewrite_line(
    context: Context, script: str, place: Location, overrides: RunSettings, options: SearchOptions
) -> Optimized:
    """Optimize one line of the code as the user sees it, with an LLM and without the rules.

    The script's newest profile must have a cost for the line. Nothing is run or rented until
    `UserInterface.review_edit` has agreed to an edit. If none is kept, `record.rejected` says why.
    """
    assistant = required_assistant(context)
    if options.goal != "speed":
        raise ProfineError("A line is rewritten for speed. For memory, optimize the whole script.")
    if (measurements := latest_measurements(context.store, script)) is None:
        raise ProfineError("Nothing was measured yet. Profile the script first.", script)
    version = current_version(context, script, also=measurements.snapshot)
    briefing = Briefing(script, version.files, measurements)
    briefing.cost_at(place)
    original, profile = Stack(version), measurements.profile
    state, opened = SearchState(best=original), list[Trials]()
    with ExitStack() as machine:

        def trials() -> Trials:
            if not opened:
                started = time.monotonic()
                launcher = machine.enter_context(
                    open_launcher(context, script, overrides, options.priced_s)
                )
                launcher.leave_busy_cores()
                arguments = Journal(None), original, options, started, Pace.of_profile(profile)
                opened.append(Trials(launcher, *arguments))
            return opened[0]

        def on_waited(seconds: float) -> None:
            for running in opened:
                running.extend_deadline(seconds)

        rewrites = Rewrites(assistant, script, state, options, trials, on_waited)
        ending = ending_of(context, state, lambda: rewrites.attempt(line_task(place), briefing))
    used = opened[0] if opened else None
    return save_outcome(context, used, script, state, profile, rewrites, options, ending)
