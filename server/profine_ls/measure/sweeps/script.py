"""Sweeps a training script over the values of one of its own arguments, with one run for each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from profine_ls.context import Context
from profine_ls.errors import Cancelled, ProfineError
from profine_ls.measure.launching.launcher import Launcher
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.measure.profiles import profiling
from profine_ls.measure.sweeps.rows import latency_of, with_best_marked
from profine_ls.measure.sweeps.target import keep_sweep
from profine_ls.measure.versions import current_version
from profine_ls.probe.wire.jobs import WindowsPlan
from profine_ls.probe.wire.results import ProbeResult, SweepEnding
from profine_ls.records.sweep import SweepRecord, SweepRow
from profine_ls.runners.failures import ScriptFailed
from profine_ls.settings.project import MIN_TIMED_STEPS, RunSettings
from profine_ls.settings.sweeps import SweepSettings
from profine_ls.source.versions import Version
from profine_ls.store.folder import new_run_id

_BATCH = re.compile(r"(batch[-_]?(size)?|\bbsz?|_bsz?|^-b)=?$", re.IGNORECASE)
_USUAL_RUNS = 8
_OBSERVED_STEPS = 3  # These are the first step and those that count the samples.
_OUT_OF_MEMORY = ("out of memory", "memoryerror", "memory runs out", "can't allocate memory")


@dataclass(frozen=True)
class _Run:
    value: str
    failure: ProfineError | None = None
    result: ProbeResult | None = None
    steps_ms: Sequence[float] = ()
    samples: float | None = None  # This counts the samples in one step, over all ranks.

    def throughput(self, of_samples: bool) -> float:
        each = (self.samples if of_samples else None) or 1
        return each * 1000 * len(self.steps_ms) / sum(self.steps_ms)


def expected_s(options: SweepSettings) -> float:
    return profiling.EXPECTED_S * (len(options.values) if options.values else _USUAL_RUNS)


def sweep_script(
    context: Context, script: str, overrides: RunSettings, options: SweepSettings
) -> SweepRecord:
    argument = options.argument
    if argument is None:
        raise ProfineError(
            "Name the script's argument to vary, as in --argument=--batch-size --values 16,32,64; "
            f"or name a module, as in {script}:Model."
        )
    if options.runtimes or options.batch_sizes:
        raise ProfineError("--runtimes and --batch-sizes are for a module. A script has --values.")
    argument = argument if argument.startswith("-") or argument.endswith("=") else f"--{argument}"
    version = current_version(context, script)
    with open_launcher(context, script, overrides, expected_s(options)) as launcher:
        runs, ending = _run_all(launcher, version, argument, options)
        results = [run.result for run in runs if run.result]
        if not results:
            assert runs[0].failure is not None
            runs[0].failure.message = f"With {argument} {runs[0].value}: {runs[0].failure.message}"
            raise runs[0].failure
        of_samples = all(run.samples for run in runs if run.result)
        record = SweepRecord(
            **launcher.record_fields(),
            run_id=new_run_id(),
            target=None,
            argument=argument,
            environment=results[0].environment,
            unit="samples" if of_samples else "steps",
            rules=options.rules,
            rows=with_best_marked([_row(run, of_samples) for run in runs]),
            endings={argument: ending},
            warnings=list(_warnings(runs, of_samples, argument)),
            cancelled=ending == "cancelled",
        )
        return keep_sweep(launcher, version, record)


def with_argument(arguments: Sequence[str], name: str, value: str) -> tuple[list[str], str | None]:
    """Return the arguments with `name` set to `value`, and the value that it had."""
    joined = name if name.endswith("=") else f"{name}="
    for index in reversed(range(len(arguments))):
        before, found, after = arguments[:index], arguments[index], arguments[index + 1 :]
        if found.startswith(joined):
            return [*before, joined + value, *after], found.removeprefix(joined)
        if found == name and after:
            return [*before, name, value, *after[1:]], after[0]
    return [*arguments, *([name + value] if name == joined else [name, value])], None


def _run_all(
    launcher: Launcher, version: Version, argument: str, options: SweepSettings
) -> tuple[list[_Run], SweepEnding]:
    usual = launcher.arguments
    runs: list[_Run] = []
    for value in options.values or _doubling(with_argument(usual, argument, "")[1], options):
        earlier = [run.throughput(of_samples=True) for run in runs if run.result]
        plan = WindowsPlan(
            **vars(replace(profiling.usual_plan(launcher), detail="timing")),
            rules=options.rules,
            batch_size=int(value) if _BATCH.search(argument) and value.isdecimal() else None,
            earlier_throughputs=earlier,
        )
        try:
            with launcher.with_arguments(with_argument(usual, argument, value)[0]):
                run = _run(launcher, version, plan, f"Sweeping {argument} {value}", value)
        except (Cancelled, KeyboardInterrupt):
            # Ctrl-C does not set this, and a rented machine must not stay warm.
            launcher.context.cancel.set()
            if not earlier:
                raise
            return runs, "cancelled"
        runs.append(run)
        if run.failure is not None and not isinstance(run.failure, ScriptFailed):
            return runs, "failed"  # The machine is gone, but what it measured has been paid for.
        if options.values is not None:
            continue
        if run.failure is not None:
            is_full = any(sign in run.failure.message.lower() for sign in _OUT_OF_MEMORY)
            return runs, "memory" if is_full else "time" if run.failure.timed_out else "failed"
        if run.result is None or run.result.windows is None:
            return runs, "short"
        if run.result.windows.saturated:
            return runs, "saturated"
    return runs, "given" if options.values else "limit"


def _doubling(start: str | None, options: SweepSettings) -> Iterator[str]:
    if start is not None and not start.isdecimal():
        raise ProfineError(f"The value {start} cannot be doubled. List the values with --values.")
    value = int(start or 1)
    yield str(value)
    while (value := max(1, 2 * value)) <= options.max_batch_size:
        yield str(value)


def _run(
    launcher: Launcher, version: Version, plan: WindowsPlan, activity: str, value: str
) -> _Run:
    try:
        outcome = launcher.collect(launcher.attempt(activity, version, plan))
    except ProfineError as failure:
        return _Run(value, failure)
    result = outcome.result
    count = len(result.step_ms)
    if result.windows is not None:
        first = count - result.windows.steps
    else:  # The script ended before its time was stable.
        first = max(_OBSERVED_STEPS, min(result.phase_ends.get("warmup", count), count // 2))
    steps_ms = [ms for ms in result.step_ms[first:] if ms is not None]
    if result.windows is None and len(steps_ms) < MIN_TIMED_STEPS:
        return _Run(
            value, ScriptFailed(f"The script ended after {count} step(s).", launcher.script)
        )
    samples = result.observed.samples_per_step if result.observed else None
    return _Run(value, None, result, steps_ms, samples and samples * len(outcome.ranks))


def _row(run: _Run, of_samples: bool) -> SweepRow:
    value = int(run.value) if re.fullmatch(r"0|[1-9][0-9]*", run.value) else run.value
    if run.result is None:
        return SweepRow(runtime=None, value=value, error=str(run.failure))
    windows = run.result.windows
    return SweepRow(
        runtime=None,
        value=value,
        latency_ms=latency_of(run.steps_ms),
        throughput=run.throughput(of_samples),
        peak_memory_bytes=run.result.peak_memory_bytes,
        stable=bool(windows and windows.stable),
        windows=windows.count if windows else None,
        prepare_s=run.result.startup_ms / 1000,
    )


def _warnings(runs: Sequence[_Run], of_samples: bool, argument: str) -> Iterator[str]:
    counts = [run.samples for run in runs if run.result]
    if not of_samples:
        yield "The samples in a step are unknown, so steps are compared, whatever each holds."
    elif len(counts) > len(set(counts)) == 1 and _BATCH.search(argument):
        yield f"Every run had the same batch. Does the script read {argument}?"
    elif len(set(counts)) > 1:
        yield "Another batch size is another training. This compares speed, and not convergence."
    seen = (run.result.observed for run in runs if run.result)
    if any(observed and observed.samples_from == "argument" for observed in seen):
        yield "No loader or input showed the batch, so each step is assumed to hold that many."
    if short := [run.value for run in runs if run.result and run.result.windows is None]:
        yield f"The script ended before its time was stable, at {', '.join(short)}."
    if any(run.result and run.result.other_device_users for run in runs):
        yield "Another process is using this GPU, which slows the step."
