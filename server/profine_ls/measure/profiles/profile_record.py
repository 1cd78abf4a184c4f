"""Puts together what the ranks of a profile run measured."""

import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from profine_ls.analysis.configuration import keys_in
from profine_ls.attribution import leaks, occasional, periodic, slowdown
from profine_ls.attribution.attribute import Attribution, attribute
from profine_ls.attribution.costs import measured_costs, untraced_costs, without_device_bounds
from profine_ls.attribution.ranks import rank_summaries
from profine_ls.attribution.spikes import clean_steps, step_time
from profine_ls.attribution.surcharges import Surcharges
from profine_ls.attribution.trace.chrome import read_trace
from profine_ls.errors import ProfineError
from profine_ls.measure.launching.launcher import Launcher
from profine_ls.measure.launching.results import Execution, RunResult
from profine_ls.measure.profiles.run_estimate import whole_run_fields
from profine_ls.probe.wire.jobs import ProfilePlan
from profine_ls.probe.wire.results import ProbeResult, ProcessResult, WholeRunResult
from profine_ls.probe.wire.training import HelperLines, Transforms
from profine_ls.records.base import Location
from profine_ls.records.profile import (
    Breakdown,
    MeasuredPeaks,
    MemoryUse,
    Mode,
    PaddingUse,
    ProfileRecord,
    Slowdown,
    XlaUse,
)
from profine_ls.records.views import Counts, LineTotals
from profine_ls.report import sentences
from profine_ls.settings.hardware import find_device
from profine_ls.settings.kernels import Categories
from profine_ls.settings.tables import load_kernel_categories
from profine_ls.store.folder import new_run_id

_MODE_KEYS = {
    "anomaly_detection": "anomal",
    "deterministic_algorithms": "determinis",
    "activation_checkpointing": "(grad|activation).*(checkpoint|ckpt)|recomput",
}
HOST_ONLY = (
    "Without a trace of the device, lines show host time only, and a line that waits for the "
    "device is blamed for other lines' work."
)


@dataclass(frozen=True)
class Measured:
    record: ProfileRecord
    execution: Execution
    ranks: Sequence[ProcessResult]
    counts: list[Counts]  # There is one for each rank.


def counts_of(result: ProcessResult, attribution: Attribution | None = None) -> Counts:
    lines = LineTotals(
        steps=None if isinstance(result, WholeRunResult) else len(result.line_steps),
        ms=sum(sample.ms for step in result.line_steps for sample in step),
        rows=result.line_totals,
    )
    return Counts(
        lines=lines if result.line_steps else None,
        actions=result.actions,
        functions=result.functions,
        operators=attribution and attribution.operator_totals,
    )


def build_record(
    launcher: Launcher, outcome: RunResult, plan: ProfilePlan, warnings: list[str]
) -> Measured:
    traces = _attribute_ranks(launcher, outcome)
    result = next((rank for rank in outcome.ranks if rank.rank in plan.traced_ranks), None)
    if result is None:
        count = len(outcome.ranks)
        raise ProfineError(f"None of the ranks to trace exists: the script ran {count}, from 0.")
    attribution, clean = traces.get(result.rank), clean_steps(result)
    apart = occasional.work_apart(result, statistics.median(clean))
    if not plan.in_depth:  # A search needs the lines of all the work that its timings will meet.
        apart = [work for work in apart if work.every and work.every > len(clean)]
    surcharges = Surcharges(result, occasional.without_it(clean, apart))
    costs = _costs(launcher, outcome, result, attribution, surcharges.plain_ms)
    costs = surcharges.added_to(costs)
    loading = periodic.loading_lines(attribution) if attribution else set()
    whole_run = whole_run_fields(launcher, result, surcharges, costs.lines, loading, apart, plan)
    host_memory = leaks.host_memory(result, costs.growth)
    step = step_time(clean)
    samples = result.observed.samples_per_step if result.observed else None
    price = launcher.dollars_per_hour(outcome)
    record = ProfileRecord(
        **dict(costs),
        **launcher.record_fields(),
        run_id=new_run_id(),
        arguments=launcher.arguments,
        environment=result.environment,
        step_source=result.step_source,
        step_ms=step,
        step_timing="clean",
        warmup_steps=result.phase_ends["warmup"],
        timed_steps=len(clean),
        losses=result.losses,
        startup_ms=result.startup_ms,
        compilation=result.compilation,
        **whole_run,
        host_memory=host_memory,
        slowdowns=_slowdowns(result, surcharges.plain_ms),
        modes=[_with_its_key(launcher, result, mode) for mode in surcharges.modes(costs)],
        padding=result.padding and PaddingUse(**vars(result.padding)),
        peaks=_peaks(result, costs),
        slow_steps=periodic.slow_steps(
            surcharges.plain_ms, first_step=result.phase_ends["warmup"] + 1
        ),
        memory=_memory(result, costs),
        samples_per_second=samples and samples * len(outcome.ranks) * 1000 / step.mean,
        dollars_per_1000_steps=None if price is None else price * step.mean / 3600,
        steps_ms=[round(ms, 4) for ms in clean],
        chronology=attribution and attribution.chronology,
        ranks=rank_summaries(outcome.ranks, traces),
        observed=result.observed,
        facts=result.facts,
        warnings=[
            *warnings,
            *_warnings(launcher, outcome, result, costs),
            *_unseen_epoch_ends(result),
        ],
        rank=result.rank,
        detail=plan.detail,
        xla=_xla_use(result, len(clean)),
    )
    counts = [counts_of(rank, traces.get(rank.rank)) for rank in outcome.ranks]
    return Measured(record, outcome, outcome.ranks, counts)


def _with_its_key(launcher: Launcher, result: ProbeResult, mode: Mode) -> Mode:
    if mode.name not in _MODE_KEYS:
        return mode
    keys = [
        Location(file=key.file.path, line=key.line)
        for key in keys_in(launcher.context.project, result.configuration)
        if key.value is True and re.search(_MODE_KEYS[mode.name], "".join(key.names[-1:]).lower())
    ]
    return mode.model_copy(update={"setting": keys[0]}) if len(keys) == 1 else mode


def _attribute_ranks(launcher: Launcher, outcome: RunResult) -> dict[int, Attribution]:
    categories = Categories(load_kernel_categories(launcher.context.project.root))
    traces = {}
    for rank in outcome.ranks:
        if rank.trace is not None and rank.rank not in traces:
            launcher.context.raise_if_cancelled()
            trace = read_trace(launcher.fetch(outcome, rank.trace), launcher.script)
            if rank.trace_cut and len(max(t.step_marks for t in trace.threads.values())) < 2:
                trace.kernels.clear()  # Part of a step's kernels would pass for all of them.
                trace.allocations.clear()
            traces[rank.rank] = attribute(trace, categories, tf32=rank.tf32)
    return traces


def _costs(
    launcher: Launcher,
    outcome: RunResult,
    result: ProbeResult,
    attribution: Attribution | None,
    clean: list[float],
) -> Breakdown:
    pools = launcher.results(outcome, "helper-", HelperLines)
    helpers = [line for pool in pools if pool.rank == result.rank for line in pool.lines]
    helpers += result.thread_lines
    if attribution is None:
        return untraced_costs(
            clean, result.line_steps, result.sampled_steps, result.waits, helpers, result.contention
        )
    known = find_device(launcher.context.project.root, result.environment.device_name)
    workers = [worker for worker in outcome.workers if worker.rank == result.rank]
    loaded = launcher.results(outcome, "transforms-", Transforms)
    transforms = [row for found in loaded if found.rank == result.rank for row in found.rows]
    peaks = known.tflops if known else {}
    costs = measured_costs(attribution, clean, result, workers, peaks, helpers, transforms)
    if result.environment.device == "cuda" and costs.device is None:
        costs = without_device_bounds(costs)
    return costs.model_copy(
        update={
            "growth": leaks.with_keepers(costs.growth, attribution, result),
            "arithmetic": None if result.trace_cut else costs.arithmetic,
        }
    )


def _slowdowns(result: ProbeResult, clean: list[float]) -> list[Slowdown]:
    early, late = result.early_line_steps, result.line_steps
    if not (early and late):
        return []
    first = result.phase_ends["early_timed"] - len(early) // 2
    last = result.phase_ends["line_timed"] - len(late) // 2
    return slowdown.slowdowns(early, late, (first, last), clean)


def _peaks(result: ProbeResult, costs: Breakdown) -> MeasuredPeaks | None:
    if result.peaks is None:
        return None
    rates = result.peaks.flops_per_second
    precision = costs.arithmetic.precision if costs.arithmetic else "fp32"
    return MeasuredPeaks(
        flops_per_second=rates.get(precision, rates["fp32"]),
        bytes_per_second=result.peaks.bytes_per_second,
        by_precision=rates,
    )


def _memory(result: ProbeResult, costs: Breakdown) -> MemoryUse | None:
    peak, total = result.peak_memory_bytes, result.total_memory_bytes
    if peak is None:
        return None
    available = result.available_memory_bytes
    used = result.reserved_memory_bytes or peak
    if result.environment.device == "cpu" and result.host_memory:
        used = max(used, result.host_memory.used_bytes)
    headroom = available and max(0, available - used)
    growth = sum(found.bytes_per_step for found in costs.growth)
    return MemoryUse(
        peak_bytes=peak,
        reserved_bytes=result.reserved_memory_bytes,
        total_bytes=total,
        headroom_bytes=headroom,
        steps_until_full=headroom // growth if headroom is not None and growth else None,
    )


def _xla_use(result: ProbeResult, steps: int) -> XlaUse | None:
    if result.xla is None:
        return None
    before, after = result.xla
    timed = {name: n - before.fallbacks.get(name, 0) for name, n in after.fallbacks.items()}
    return XlaUse(
        compilations=after.compilations,
        compile_ms=after.compile_ms,
        timed_compilations=after.compilations - before.compilations,
        fallbacks={name: count / steps for name, count in timed.items() if count},
    )


def _warnings(
    launcher: Launcher, outcome: RunResult, result: ProbeResult, costs: Breakdown
) -> Iterator[str]:
    if result.diverged:
        yield "The loss is NaN or infinite in every step, so this training learns nothing."
    for folder, size in outcome.ended.prepared.items():
        yield (
            f"The script wrote {sentences.size(size)} to {folder} before its first step. Each run "
            f'does so again, in a scratch folder. To keep it, set shared_folders = ["{folder}"] in '
            "[tool.profine]."
        )
    if held := sorted({each.peer for each in outcome.ended.held}):
        yield (
            f"What the script sends to {', '.join(held)} was held back, so its time is not "
            "counted. `allow_hosts` in [tool.profine] lets it through."
        )
    if result.environment.device == "mps":
        yield (
            "On MPS the step is timed on the host, which waits for the GPU at the end of each "
            "step, so the time may be a little high. There are no operators and no memory figures."
        )
    if result.cannot_trace:
        yield "This build of torch has no Kineto, so there are no operators and no backward times."
    if result.trace_cut:
        yield "The trace reached its size limit, so operators and backward times are partial."
    if result.silenced_profilers:
        yield f"The script's use of {' and '.join(result.silenced_profilers)} was switched off."
    if result.python_profiler:
        yield "A Python profiler of the script's own was running, and slowed the timed steps."
    if launcher.settings.xla_trace and not result.xla_trace:
        cause = "XLA gave no trace" if result.xla else "The script does not train with torch_xla"
        yield f"{cause}, so --xla-trace captured nothing."
    if not costs.traced_steps:
        if costs.lines and result.environment.device != "cpu":
            yield HOST_ONLY
    elif result.environment.device == "cuda" and costs.device is None:
        yield (
            "The trace lacks the GPU's kernels, so lines show host time only, and a line that "
            "waits for the GPU is blamed for other lines' work. The step time is still right."
        )
    if result.environment.device == "cpu" and launcher.spent_dollars is not None:
        yield f"The script trained on the CPU, although {launcher.hardware} has a GPU."
    if result.other_device_users:
        yield "Another process is using this GPU, which slows the step and blurs its costs."
    if launcher.settings.step_line is not None:
        yield "Watching the named loop slows Python code a little, so the step time may be high."
    if len(outcome.ranks) > 1 and costs.lines:
        yield f"The lines' costs are those of rank {result.rank}."


def _unseen_epoch_ends(result: ProbeResult) -> Iterator[str]:
    if result.epoch_ends and result.epoch_ends.is_cut_off:
        yield (
            "The end of an epoch was not seen whole (it took too long, failed, or started another "
            "program), so the work between epochs takes at least what is shown."
        )
    has_epochs = result.observed and result.observed.loaders
    if has_epochs and result.cannot_cut_epochs:
        yield (
            "The work between epochs was not measured, since on this machine an epoch that ends "
            "early could publish a barely trained model."
        )
