"""The profile stage."""

import gzip
import io
import statistics
from collections.abc import Iterable, Sequence

from profine_ls.errors import ProfineError
from profine_ls.profiles.attribution import attribute
from profine_ls.profiles.chrome import read_trace
from profine_ls.profiles.costs import measured_costs
from profine_ls.records.probe import ProfilePlan
from profine_ls.records.profile import ProfileRecord, StepTime
from profine_ls.settings.project import RunSettings
from profine_ls.workflows.context import Context
from profine_ls.workflows.launcher import Launcher, Outcome, open_launcher
from profine_ls.workflows.store import file_name, new_run_id, serialize
from profine_ls.workflows.versions import Version, current_version, readable_files, store_run

_MIN_STEPS = 4  # one for each phase
_MAX_PHASE_S = 20.0


def profile(context: Context, script: str, overrides: RunSettings) -> ProfileRecord:
    version = current_version(context, script)
    with open_launcher(context, script, overrides) as launcher:
        return profile_version(launcher, version)[0]


def profile_version(launcher: Launcher, version: Version) -> tuple[ProfileRecord, Version]:
    """Also returns the version with the files that only the run showed to be imported."""
    context = launcher.context
    outcome, warnings = _run(launcher, version)
    context.observer.progress("Profiling: reading the trace")
    record = _build_record(launcher, outcome, warnings)
    seen = {*outcome.result.imported, *(line.file for line in record.lines)} - version.files.keys()
    version = version.edited(version.name, readable_files(context.project, seen))
    files = {file_name(ProfileRecord): serialize(record)}
    for number, rank in enumerate(outcome.ranks):
        files[f"ranks/{number}/result.json"] = rank.model_dump_json().encode()
        if rank.trace is not None:
            files[f"ranks/{number}/trace.json.gz"] = _compressed(
                launcher.fetch(outcome, rank.trace)
            )
    store_run(
        context,
        record.run_id,
        "profile",
        script=launcher.script,
        arguments=launcher.arguments,
        hardware=launcher.hardware,
        environment=record.environment,
        snapshot=version.files,
        files=files,
    )
    return context.store.save(record), version


def step_time(durations: Sequence[float]) -> StepTime:
    return StepTime(median=statistics.median(durations), mean=statistics.fmean(durations))


def _run(launcher: Launcher, version: Version) -> tuple[Outcome, list[str]]:
    warmup, timed = launcher.requested_steps()
    plan = ProfilePlan(
        warmup=warmup,
        timed=timed,
        line_timed=None,
        phase_budget_s=min(_MAX_PHASE_S, launcher.timeout_s / 8),
    )
    outcome = launcher.run("Profiling", {"profile": version}, plan)["profile"]
    if outcome.result.finished:
        return outcome, []
    steps = outcome.result.phase_ends["all"]
    if steps < _MIN_STEPS:
        message = f"The script ended after {steps} training step(s); a profile needs {_MIN_STEPS}."
        raise ProfineError(message, launcher.script)
    outcome = launcher.run("Profiling", {"profile": version}, _fitted(plan, steps))["profile"]
    if not outcome.result.finished:
        message = "The script ends after a different number of steps each time. Let it run longer."
        raise ProfineError(message, launcher.script)
    return outcome, [f"The script ends after {steps} steps, so the phases were fitted into them."]


def _fitted(plan: ProfilePlan, steps: int) -> ProfilePlan:
    traced = min(plan.traced, max(1, steps // 8))
    trace_warmup = min(plan.trace_warmup, steps // 8)
    line_timed = min(30, max(1, steps // 6))
    rest = steps - traced - trace_warmup - line_timed
    warmup = min(plan.warmup or 30, max(1, rest // 2 if plan.warmup else rest // 3))
    return ProfilePlan(
        warmup=warmup,
        timed=min(plan.timed or rest, rest - warmup),
        line_timed=line_timed,
        trace_warmup=trace_warmup,
        traced=traced,
        phase_budget_s=plan.phase_budget_s,
    )


def _build_record(launcher: Launcher, outcome: Outcome, warnings: list[str]) -> ProfileRecord:
    result = outcome.result
    assert result.trace is not None
    warmup = result.phase_ends["warmup"]
    clean = [ms for ms in result.step_ms[warmup:] if ms is not None]
    attribution = attribute(read_trace(launcher.fetch(outcome, result.trace), launcher.script))
    costs = measured_costs(attribution, clean, result, outcome.workers)
    if result.environment.device == "cuda" and costs.device is None:
        warnings.append(
            "The trace holds no GPU kernels, so lines show host time only, and a line that waits "
            "for the GPU is blamed for other lines' work. The step time is still right."
        )
    if len(outcome.ranks) > 1:
        warnings.append(f"{len(outcome.ranks)} processes trained; these costs are the first one's.")
    return ProfileRecord(
        script=launcher.script,
        project_root=launcher.context.root_from_output,
        run_id=new_run_id(),
        arguments=launcher.arguments,
        hardware=launcher.hardware,
        environment=result.environment,
        step_source=result.step_source,
        step_ms=step_time(clean),
        step_timing="clean",
        warmup_steps=warmup,
        timed_steps=len(clean),
        traced_steps=len(attribution.step_ms),
        startup_ms=result.startup_ms,
        peak_memory_bytes=result.peak_memory_bytes,
        losses=result.losses,
        device=costs.device,
        phases_ms=costs.phases_ms,
        unattributed_share=costs.unattributed_share,
        lines=costs.lines,
        warnings=warnings,
    )


def _compressed(chunks: Iterable[bytes]) -> bytes:
    buffer = io.BytesIO()
    with gzip.GzipFile(fileobj=buffer, mode="wb", compresslevel=3) as file:
        for chunk in chunks:
            file.write(chunk)
    return buffer.getvalue()
