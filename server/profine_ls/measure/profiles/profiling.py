"""Plans a profile, runs it and stores it."""

import gzip
import io
from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

from profine_ls.errors import ProfineError
from profine_ls.measure.launching.launcher import Launcher
from profine_ls.measure.launching.results import Execution, RunResult
from profine_ls.measure.profiles.profile_record import Measured, build_record
from profine_ls.measure.versions import with_files_of_run
from profine_ls.probe.wire.jobs import ProfilePlan
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.base import dump_result
from profine_ls.records.cells import with_cells
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.runs import RunKind
from profine_ls.records.views import Counts
from profine_ls.source.notebooks.notebook import is_notebook
from profine_ls.source.versions import Version
from profine_ls.store.folder import TRACE, XLA_TRACE, file_name, serialize

ProfileT = TypeVar("ProfileT", bound=ProfileRecord)
EXPECTED_S = 60.0
_MIN_STEPS = 4  # Each phase needs one step.
_TRACED_RANKS = 8
_OBSERVED_STEPS, _ROUGHLY_OBSERVED_STEPS = 12, 4
_ROUGH_PHASE_S, _ROUGH_STEPS = 1.0, 16


def profile_version(launcher: Launcher, version: Version) -> tuple[ProfileRecord, Version]:
    """Profile a version, and return it too, with the files that only the run showed it to use."""
    plan = replace(usual_plan(launcher), viewed=None, observed=_OBSERVED_STEPS, beyond_steps=True)
    measured = measure_with(launcher, version, plan)
    return keep(launcher, version, measured, measured.record, "profile")


def rough_profile(
    launcher: Launcher, version: Version, step_s: float, beyond_steps: bool = False
) -> ProfileRecord:
    """Take a short, forked profile without views, which only roughly ranks the lines."""
    plan = replace(usual_plan(launcher), beyond_steps=beyond_steps)
    phase_s = min(plan.phase_budget_s, max(_ROUGH_PHASE_S, _ROUGH_STEPS * step_s))
    plan = replace(plan, phase_budget_s=phase_s, observed=_ROUGHLY_OBSERVED_STEPS, may_fork=True)
    return measure_with(launcher, version, plan).record


def usual_plan(launcher: Launcher) -> ProfilePlan:
    warmup, timed = launcher.requested_steps()
    rows = [row for entry in launcher.context.catalog.values() for row in entry.options]
    return ProfilePlan(
        warmup=warmup,
        timed=timed,
        traced=launcher.settings.trace_steps or ProfilePlan.traced,
        traced_ranks=launcher.settings.trace_ranks or list(range(_TRACED_RANKS * launcher.nodes)),
        phase_budget_s=min(ProfilePlan.phase_budget_s, launcher.timeout_s / 8),
        wait=launcher.settings.wait or 0,
        options=sorted({name for row in rows for name in (row.option, *row.unless)}),
    )


def chosen_plan(launcher: Launcher) -> ProfilePlan:
    """Return the usual plan with the settings that only `profile` follows."""
    settings = launcher.settings
    if settings.whole_run and (settings.nvtx or settings.xla_trace or settings.step_line):
        raise ProfineError("--whole-run has no steps for --nvtx, --xla-trace or --step-line.")
    in_depth = (settings.detail or "full") == "full" and not settings.nvtx
    return replace(
        usual_plan(launcher),
        detail=settings.detail or "full",
        viewed=None,
        observed=0 if settings.nvtx else _OBSERVED_STEPS,
        nvtx=bool(settings.nvtx),
        xla_trace=bool(settings.xla_trace),
        beyond_steps=in_depth,
        in_depth=in_depth,
    )


def measure_with(
    launcher: Launcher, version: Version, plan: ProfilePlan, first: Execution | None = None
) -> Measured:
    """Run the plan and build its record. `first` is a run of it that was already made."""
    outcome = launcher.collect(first or launcher.attempt("Profiling", version, plan))
    warnings = []
    if not outcome.result.finished:
        steps = outcome.result.phase_ends["all"]
        outcome = _run_again(launcher, version, plan, steps)
        subject = "The measured training" if is_notebook(launcher.script) else "The script"
        warnings = [f"{subject} ends after {steps} steps, so the phases were fitted into them."]
    launcher.context.ui.progress("Profiling: reading the trace")
    return build_record(launcher, outcome, plan, warnings)


def keep(
    launcher: Launcher, version: Version, measured: Measured, record: ProfileT, kind: RunKind
) -> tuple[ProfileT, Version]:
    """Store the run, and make its record the latest."""
    context = launcher.context
    first = measured.ranks[0]
    seen = [*first.imported, *first.configuration, *(line.file for line in record.lines)]
    version = with_files_of_run(context, version, seen)
    record = with_cells(record, version.files)
    files = {file_name(ProfileRecord): serialize(record)}
    for number, (rank, counts) in enumerate(zip(measured.ranks, measured.counts, strict=True)):
        folder = f"ranks/{number}"
        files[f"{folder}/{file_name(Counts)}"] = counts.model_dump_json().encode()
        if not isinstance(rank, ProbeResult):
            continue
        not_in_counts = replace(rank, line_totals=[], actions=None, functions=None)
        files[f"{folder}/result.json"] = dump_result(not_in_counts)
        if rank.trace is not None:
            files[f"{folder}/{TRACE}"] = _compressed(launcher.fetch(measured.execution, rank.trace))
        if rank.xla_trace is not None:
            chunks = launcher.fetch(measured.execution, rank.xla_trace)
            files[f"{folder}/{XLA_TRACE}"] = b"".join(chunks)
    target = record.target.label if record.target else None
    launcher.store_run(record.run_id, kind, record.environment, version, files, target)
    return context.store.save(record), version


def _run_again(launcher: Launcher, version: Version, plan: ProfilePlan, steps: int) -> RunResult:
    if steps < _MIN_STEPS:
        message = f"The script ended after {steps} training step(s); a profile needs {_MIN_STEPS}."
        raise ProfineError(f"{message} --whole-run profiles it without steps.", launcher.script)
    outcome = launcher.collect(launcher.attempt("Profiling", version, _fitted(plan, steps)))
    if not outcome.result.finished:
        message = "The script ends after a different number of steps each time. Let it run longer."
        if plan.xla_trace:
            message = "The script ended before XLA's trace did. Let it run longer."
        raise ProfineError(message, launcher.script)
    return outcome


def _fitted(plan: ProfilePlan, steps: int) -> ProfilePlan:
    traced = min(plan.traced, max(1, steps // 8))
    trace_warmup = min(plan.trace_warmup, steps // 8)
    line_timed = max(1, steps // 6, min(steps // 3, steps - 60))
    viewed = 0 if plan.viewed == 0 else min(3, steps // 16)
    observed = min(plan.observed, 2, steps // 6) if plan.detail == "full" else 0
    rest = steps - traced - trace_warmup - line_timed - (2 * viewed + 1 if viewed else 0) - observed
    if plan.detail == "timing" and not plan.nvtx:
        rest = steps
    wanted = plan.warmup and plan.warmup + plan.wait
    warmup = min(wanted or 30 + plan.wait, max(1, rest // 2 if wanted else rest // 3))
    timed = min(plan.timed or rest, rest - warmup)
    plan = replace(plan, wait=0, warmup=warmup, timed=timed, line_timed=line_timed, viewed=viewed)
    return replace(plan, trace_warmup=trace_warmup, traced=traced, observed=observed)


def _compressed(chunks: Iterable[bytes]) -> bytes:
    buffer = io.BytesIO()
    with gzip.GzipFile(fileobj=buffer, mode="wb", compresslevel=3) as file:
        for chunk in chunks:
            file.write(chunk)
    return buffer.getvalue()
