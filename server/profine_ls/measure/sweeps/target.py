"""Sweeps a target over batch sizes and runtimes. Each runtime has a process of its own.

The run is stored with the kind "sweep", and holds no line costs.
"""

from collections.abc import Iterator
from dataclasses import replace

from profine_ls.context import Context
from profine_ls.errors import Cancelled, ProfineError
from profine_ls.measure.launching.launcher import Launcher
from profine_ls.measure.launching.opening import launcher_with
from profine_ls.measure.sweeps.rows import latency_of, with_best_marked
from profine_ls.measure.target_choice import ChosenTarget, choose
from profine_ls.probe.wire.jobs import Runtime, SweepPlan
from profine_ls.probe.wire.results import SweepPoint, SweepResult
from profine_ls.probe.wire.targets import BuiltTarget
from profine_ls.records.base import parse_result
from profine_ls.records.sweep import SweepRecord, SweepRow
from profine_ls.settings.project import RunSettings
from profine_ls.settings.sweeps import USUAL_RUNTIMES, SweepSettings
from profine_ls.settings.targets import TargetSettings
from profine_ls.source.versions import Version
from profine_ls.store.folder import file_name, new_run_id, serialize

_EXPECTED_S = 120.0  # This is the time for each runtime.
_WARMUP_CALLS = 5
_ONNX_ON_A_GPU = ["onnx", "onnxscript", "onnxruntime-gpu"]


def expected_s(options: SweepSettings) -> float:
    return _EXPECTED_S * len(options.runtimes or USUAL_RUNTIMES)


def with_packages(settings: RunSettings, options: SweepSettings) -> RunSettings:
    """Add the packages for ONNX, since a rented machine has only what the code imports."""
    if "onnx" not in (options.runtimes or USUAL_RUNTIMES):
        return settings
    own = settings.modal.pip
    more = [name for name in _ONNX_ON_A_GPU if not any(o.split("=")[0] == name for o in own)]
    return settings.model_copy(
        update={"modal": settings.modal.model_copy(update={"pip": [*own, *more]})}
    )


def sweep_target(
    context: Context,
    file: str,
    name: str,
    overrides: RunSettings,
    given: TargetSettings,
    options: SweepSettings,
) -> SweepRecord:
    if options.argument or options.values:
        raise ProfineError("--argument and --values are for a script. A target has --batch-sizes.")
    if overrides.launcher:
        raise ProfineError("A target is swept in one process. Leave out --launcher.")
    choice = choose(context, file, name, given, overrides, for_inference=True)
    runtimes = list(dict.fromkeys(options.runtimes or USUAL_RUNTIMES))
    settings = with_packages(choice.settings, options)
    with launcher_with(context, file, settings, expected_s(options)) as launcher:
        built, results, cancelled = None, {}, False
        for runtime in runtimes:
            launcher.swept = None
            try:
                built, results[runtime] = _run(launcher, choice, runtime, options, built)
            except (Cancelled, KeyboardInterrupt):
                # Ctrl-C does not set this, and a rented machine must not stay warm.
                context.cancel.set()
                if unfinished := _finished_so_far(launcher):
                    built, results[runtime] = unfinished
                if not any(p.error is None for result in results.values() for p in result.points):
                    raise
                cancelled = True
                break
            except ProfineError as error:
                if built is None:
                    raise
                # The machine is gone, but what it measured has been paid for.
                results[runtime] = SweepResult(points=[SweepPoint(batch=None, error=str(error))])
                break
        assert built is not None
        rows = [_row(runtime, point) for runtime in results for point in results[runtime].points]
        if not any(row.throughput for row in rows):
            raise ProfineError(f"{rows[0].runtime}: {rows[0].error}", file)
        environment = next(filter(None, (result.environment for result in results.values())))
        record = SweepRecord(
            **launcher.record_fields(),
            run_id=new_run_id(),
            target=replace(built, seen_in=choice.seen_in_run),
            argument=None,
            environment=environment,
            unit="samples" if any(row.value for row in rows) else "calls",
            rules=options.rules,
            rows=with_best_marked(rows),
            endings={runtime: result.ending or "failed" for runtime, result in results.items()},
            warnings=[*choice.warnings(built), *_warnings(launcher, environment.device)],
            cancelled=cancelled,
        )
        return keep_sweep(launcher, choice.version, record)


def keep_sweep(launcher: Launcher, version: Version, record: SweepRecord) -> SweepRecord:
    files = {file_name(SweepRecord): serialize(record)}
    target = record.target.label if record.target else None
    launcher.store_run(record.run_id, "sweep", record.environment, version, files, target)
    return launcher.context.store.save(record)


def _run(
    launcher: Launcher,
    choice: ChosenTarget,
    runtime: Runtime,
    options: SweepSettings,
    built: BuiltTarget | None,
) -> tuple[BuiltTarget, SweepResult]:
    """Sweep one runtime. A target that cannot be built raises, and a later failure is a row."""
    plan = SweepPlan(
        target=replace(choice.target, first_batch=min(options.batch_sizes or [2])),
        runtime=runtime,
        batch_sizes=options.batch_sizes and sorted(set(options.batch_sizes)),
        max_batch_size=options.max_batch_size,
        warmup=max(1, choice.settings.warmup or _WARMUP_CALLS),
        rtol=options.rtol,
        rules=options.rules,
    )
    execution = launcher.attempt(f"Sweeping {runtime}", choice.version, plan)
    built = built or next(iter(launcher.results(execution, "target-", BuiltTarget)), None)
    result = next(iter(launcher.results(execution, "sweep-", SweepResult)), SweepResult())
    if built is not None and result.ending is not None:
        return built, result
    failure = launcher.failure_of(execution) or ProfineError("The process ended by itself.")
    if built is None:
        raise failure
    is_late = execution.ended.outcome == "timeout"
    late = f"It did not finish within {launcher.timeout_s:g} s. Raise --timeout."
    cause = late if is_late else failure.message.replace("The script", "The process")
    points = [*result.points, SweepPoint(batch=result.attempting, error=cause)]
    return built, replace(result, points=points, ending="time" if is_late else None)


def _finished_so_far(launcher: Launcher) -> tuple[BuiltTarget, SweepResult] | None:
    if (swept := launcher.swept) is None:
        return None
    result = parse_result(SweepResult, swept.result.encode())
    built = parse_result(BuiltTarget, swept.target.encode())
    return built, replace(result, ending=result.ending or "cancelled")


def _row(runtime: Runtime, point: SweepPoint) -> SweepRow:
    if point.error is not None:
        return SweepRow(runtime=runtime, value=point.batch, error=point.error)
    latency = latency_of(point.latencies_ms)
    return SweepRow(
        runtime=runtime,
        value=point.batch,
        latency_ms=latency,
        throughput=(point.batch or 1) * 1000 / latency.mean,
        peak_memory_bytes=point.peak_memory_bytes,
        stable=point.stable,
        windows=point.windows,
        outputs=point.outputs,
        prepare_s=point.prepare_s,
    )


def _warnings(launcher: Launcher, device: str) -> Iterator[str]:
    if device == "cpu" and launcher.spent_dollars is not None:
        yield f"The target ran on the CPU, although {launcher.hardware} has a GPU."
