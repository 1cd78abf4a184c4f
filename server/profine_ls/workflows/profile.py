"""The profile stage."""

import gzip
import io
from collections.abc import Iterable

from profine_ls.errors import ProfineError
from profine_ls.records.probe import ProfilePlan
from profine_ls.records.profile import ProfileRecord
from profine_ls.settings.project import RunSettings
from profine_ls.workflows.context import Context
from profine_ls.workflows.launcher import Launcher, Outcome, open_launcher
from profine_ls.workflows.profile_record import build_record
from profine_ls.workflows.store import file_name, serialize
from profine_ls.workflows.versions import Version, current_version, readable_files

EXPECTED_S = 60.0

_MIN_STEPS = 4  # one for each phase
_TRACED_RANKS = 8
_MAX_PHASE_S = 20.0


def profile(context: Context, script: str, overrides: RunSettings) -> ProfileRecord:
    version = current_version(context, script)
    with open_launcher(context, script, overrides, EXPECTED_S) as launcher:
        return profile_version(launcher, version)[0]


def profile_version(launcher: Launcher, version: Version) -> tuple[ProfileRecord, Version]:
    """Also returns the version with the files that only the run showed to be imported."""
    context = launcher.context
    record, outcome = measure(launcher, version)
    seen = {*outcome.result.imported, *(line.file for line in record.lines)} - version.files.keys()
    version = version.edited(version.name, readable_files(context.project, seen))
    files = {file_name(ProfileRecord): serialize(record)}
    for number, rank in enumerate(outcome.ranks):
        files[f"ranks/{number}/result.json"] = rank.model_dump_json().encode()
        if rank.trace is not None:
            files[f"ranks/{number}/trace.json.gz"] = _compressed(
                launcher.fetch(outcome, rank.trace)
            )
    launcher.store_run(record.run_id, "profile", record.environment, version, files)
    return context.store.save(record), version


def measure(launcher: Launcher, version: Version) -> tuple[ProfileRecord, Outcome]:
    """A profile that is not stored."""
    outcome, warnings = _run(launcher, version)
    launcher.context.observer.progress("Profiling: reading the trace")
    return build_record(launcher, version, outcome, warnings), outcome


def _run(launcher: Launcher, version: Version) -> tuple[Outcome, list[str]]:
    warmup, timed = launcher.requested_steps()
    plan = ProfilePlan(
        warmup=warmup,
        timed=timed,
        traced_ranks=launcher.settings.trace_ranks or list(range(_TRACED_RANKS)),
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
    line_timed = max(1, steps // 6, min(steps // 3, steps - 60))
    rest = steps - traced - trace_warmup - line_timed
    warmup = min(plan.warmup or 30, max(1, rest // 2 if plan.warmup else rest // 3))
    timed = min(plan.timed or rest, rest - warmup)
    counts = {"warmup": warmup, "timed": timed, "line_timed": line_timed}
    return plan.model_copy(update={**counts, "trace_warmup": trace_warmup, "traced": traced})


def _compressed(chunks: Iterable[bytes]) -> bytes:
    buffer = io.BytesIO()
    with gzip.GzipFile(fileobj=buffer, mode="wb", compresslevel=3) as file:
        for chunk in chunks:
            file.write(chunk)
    return buffer.getvalue()
