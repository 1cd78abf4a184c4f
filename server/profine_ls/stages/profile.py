"""The profile stage."""

from profine_ls.context import Context
from profine_ls.measure.launcher import open_launcher
from profine_ls.measure.profiling import EXPECTED_S, chosen_plan, keep, measure_with
from profine_ls.measure.versions import current_version
from profine_ls.measure.whole_run import measure_whole_run
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.runs import RunKind
from profine_ls.runners.failures import NoSteps
from profine_ls.settings.project import RunSettings


def profile(context: Context, script: str, overrides: RunSettings) -> ProfileRecord:
    """A script that has no training steps is profiled as one whole run."""
    version = current_version(context, script)
    with open_launcher(context, script, overrides, EXPECTED_S) as launcher:
        plan = chosen_plan(launcher)
        is_whole = launcher.settings.whole_run
        first = None if is_whole else launcher.attempt("Profiling", version, plan)
        has_no_steps = first is not None and isinstance(launcher.failure_of(first), NoSteps)
        if first is None or (has_no_steps and launcher.settings.step_line is None):
            measured = measure_whole_run(launcher, version, plan.detail, first)
        else:
            measured = measure_with(launcher, version, plan, first)
        kind: RunKind = "timing" if plan.detail == "timing" else "profile"
        return keep(launcher, version, measured, measured.record, kind)[0]
