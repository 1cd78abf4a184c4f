"""Profiles a script from its first line to its last, as a line profiler does."""

from profine_ls.attribution.costs import untraced_costs
from profine_ls.attribution.spikes import step_time
from profine_ls.errors import ProfineError
from profine_ls.measure.launching.launcher import Launcher
from profine_ls.measure.launching.results import Execution
from profine_ls.measure.profiles.profile_record import HOST_ONLY, Measured, counts_of
from profine_ls.probe.wire.jobs import Detail, Profiler, WholeRunPlan
from profine_ls.probe.wire.results import WholeRunResult
from profine_ls.records.profile import ProfileRecord
from profine_ls.source.versions import Version
from profine_ls.store.folder import new_run_id

_NO_STEPS = (
    "No training step was seen, so the whole run was profiled. "
    "If it has a loop to measure, name that with --step-line."
)


def measure_whole_run(
    launcher: Launcher, version: Version, detail: Detail, clean: Execution | None
) -> Measured:
    """Run the script once for each profiler. `clean` is a run that found no steps."""
    warnings = [] if clean is None else [_NO_STEPS]

    def run(activity: str, profiler: Profiler | None) -> Execution:
        execution = launcher.attempt(activity, version, WholeRunPlan(profiler=profiler))
        if failure := launcher.failure_of(execution):
            raise failure
        return execution

    # Timing a few actions a step costs next to nothing, so they share the clean run.
    may_have_actions = detail != "timing" and (clean is None or clean.ended.reached == "torch")
    if clean is None or may_have_actions:
        clean = run("Timing the whole run", "actions" if may_have_actions else None)
    ranks = _ranks(launcher, clean)
    later: list[tuple[str, Profiler, tuple[str, ...]]] = [
        ("Timing the lines", "lines", ("line_steps", "line_totals")),
        ("Counting the calls", "functions", ("functions",)),
    ]
    for activity, profiler, fields in later[: ("timing", "lines", "full").index(detail)]:
        for number, seen in _ranks(launcher, run(activity, profiler)).items():
            for field in fields if number in ranks else ():
                setattr(ranks[number], field, getattr(seen, field))

    first = next(iter(ranks.values()))
    if first.line_steps and first.environment.device != "cpu":
        warnings.append(HOST_ONLY)
    record = ProfileRecord(
        **dict(untraced_costs([first.ms], first.line_steps)),
        **launcher.record_fields(),
        run_id=new_run_id(),
        arguments=launcher.arguments,
        environment=first.environment,
        step_source="the whole run",
        step_ms=step_time([first.ms]),
        step_timing="clean",
        warmup_steps=None,
        timed_steps=1,
        losses=[],
        warnings=warnings,
        detail=detail,
        whole_run=True,
    )
    return Measured(record, clean, list(ranks.values()), list(map(counts_of, ranks.values())))


def _ranks(launcher: Launcher, execution: Execution) -> dict[int, WholeRunResult]:
    """Return each rank's result, from the longest-lived of the processes with that rank."""
    results = launcher.results(execution, "whole-", WholeRunResult)
    ranks = {result.rank: result for result in sorted(results, key=lambda r: (r.rank, r.ms))}
    if not ranks:
        message = "The script ended abruptly, before its measurements could be saved."
        raise ProfineError(message, launcher.script)
    return ranks
