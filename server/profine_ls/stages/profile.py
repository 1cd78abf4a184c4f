"""The profile stage, which runs a script and stores what each line costs."""

import platform

from profine_ls.context import Context
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.measure.profiles.profiling import EXPECTED_S, chosen_plan, keep, measure_with
from profine_ls.measure.profiles.whole_run import measure_whole_run
from profine_ls.measure.versions import current_version
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.runs import RunKind
from profine_ls.runners.failures import NoSteps
from profine_ls.runners.interpreter import can_parse
from profine_ls.settings.project import RunSettings
from profine_ls.source.parsing import InvalidSyntax
from profine_ls.source.versions import CURRENT, Version


def profile(context: Context, script: str, overrides: RunSettings) -> ProfileRecord:
    """Profile the script's training steps, or its whole run if it has none."""
    version, warnings = _version_to_run(context, script, overrides)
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
        all_warnings = [*measured.record.warnings, *warnings]
        record = measured.record.model_copy(update={"warnings": all_warnings})
        return keep(launcher, version, measured, record, kind)[0]


def _version_to_run(
    context: Context, script: str, overrides: RunSettings
) -> tuple[Version, list[str]]:
    """Return the version and its warnings. The script's Python may know newer syntax."""
    try:
        return current_version(context, script), []
    except InvalidSyntax:
        source = context.project.read(script)
        settings = context.settings.for_script(script).overridden_by(overrides)
        if not can_parse(context.project.root, settings, source):
            raise
    warning = (
        f"Profine runs on Python {platform.python_version()}, which cannot parse {script}, so it "
        "has costs but no findings or edits. Install Profine with the script's Python for those."
    )
    return Version(CURRENT, {script: source}), [warning]
