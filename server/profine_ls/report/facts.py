"""What a profile or a benchmark says, as labelled lines of text."""

from collections.abc import Iterator, Mapping

from profine_ls.attribution.bottlenecks import PARTS
from profine_ls.probe.wire.results import Observed
from profine_ls.probe.wire.targets import BuiltTarget
from profine_ls.records.base import EditClass
from profine_ls.records.changes import BenchmarkRecord
from profine_ls.records.profile import ProfileRecord
from profine_ls.report import sentences
from profine_ls.report.notes import GROWTH, NOT_SEEN, distance_from_limit, notes_of, rate, time_span
from profine_ls.report.sentences import NOTICEABLE_STARTUP_MS, counted, milliseconds, percent, size

Labelled = Iterator[tuple[str, str]]

_SHOWN = 5
_MIN_SHARE = 0.005
_MORE_MEMORY = 1.05
# These findings of the check say only that it passed in full.
_WITHOUT_A_LIMIT = {"same_as_written", "same_maths", "same_later", "sound_rounding", "losses_match"}


def profile_facts(record: ProfileRecord) -> Labelled:
    yield from measured_facts(record)
    yield from training_facts(record)
    yield from ((note.label, str(note)) for note in notes_of(record))


def profile_in_brief(record: ProfileRecord) -> Labelled:
    """Say where the run and the step go, and what else there is to act on, most urgent first."""
    yield from training_facts(record)
    if step_ms := sum(record.phases_ms.values()):
        yield "A step" if not record.whole_run else "Phases", _shares(record.phases_ms, step_ms)
    if device := record.device:
        work = f"{milliseconds(device.device_ms)} a step in {device.kernels:g} kernels"
        yield "GPU", f"works {work}, and is idle {milliseconds(device.idle_ms)}"
    if record.target and record.target.inputs:
        yield "Inputs", record.target.inputs
    notes = sorted(notes_of(record), key=lambda note: note.label not in (GROWTH, NOT_SEEN))
    yield from ((note.label, str(note)) for note in notes)
    if any(note.label == GROWTH for note in notes):
        yield from _memory(record)


def training_facts(record: ProfileRecord) -> Labelled:
    if training := record.training:
        parts = {PARTS.get(name, name): ms for name, ms in training.parts_ms.items()}
        text = f"{length_of(record)}: {_shares(parts, training.ms)}"
        if training.epoch_factor != 1:
            text += f". Across the epoch, a step takes {training.epoch_factor:.2g}× as long as here"
        label = "Whole run" if training.is_whole else "An epoch"
        yield "This training" if record.whole == "training" else label, text
    if record.not_estimated:
        yield "Whole run", f"not estimated: {record.not_estimated}"


def length_of(record: ProfileRecord) -> str:
    """Say how long the training takes, and in which direction that may be wrong."""
    assert record.training is not None
    length = f"{time_span(record.training.ms)} for {record.training.steps:,} steps"
    if record.training.is_measured:
        return length
    unseen = {found.kind: found for found in record.unseen}
    grows_slower = record.slowdowns or (record.unevenness and record.unevenness.grows_slower)
    lacks_a_rate = any(work.is_apart and work.every is None for work in record.periodic)
    may_be_longer = grows_slower or lacks_a_rate or unseen.keys() & {"outer_loop", "condition"}
    exit = unseen.get("early_exit") if record.training.is_whole else None
    ending = f", unless it stops early at {exit}" if exit else ""
    return f"{'at least' if may_be_longer else 'about'} {length}{ending}"


def measured_facts(record: ProfileRecord) -> Labelled:
    step_ms = sum(record.phases_ms.values())
    if record.target:
        yield from target_facts(record.target)
    elif not record.whole_run:
        yield "Step", f"counted by {record.step_source}"
    if step_ms:
        yield "Phases", _shares(record.phases_ms, step_ms)
    if categories := _shares(dict(list(record.categories_ms.items())[:_SHOWN]), step_ms):
        yield "Kernels" if record.device else "Operators", categories
    if rates := list(_rates(record)):
        yield "Rates", "; ".join(rates)
    if distance := distance_from_limit(record):
        yield "Limits", distance
    yield from _memory(record)
    yield from _outside_the_step(record)
    yield from _communication(record)


def target_facts(target: BuiltTarget) -> Labelled:
    size = "" if target.parameters is None else f", with {target.parameters:,} parameters"
    yield "Target", f"{target.construction or target.label}{size}"
    if target.inputs:
        yield "Inputs", target.inputs
    if target.seen_in:
        yield "Arguments", f"from the profile {target.seen_in}, unless given; values are random"


def observed_facts(seen: Observed) -> Iterator[str]:
    for model in seen.models:
        yield f"{model.name} with {model.parameters:,} parameters in {', '.join(model.dtypes)}"
    for loader in seen.loaders:
        workers = counted(loader.workers, "worker")
        yield f"batches of {loader.batch_size or 'any size'} from {loader.dataset}, {workers}"
    yield from seen.optimizers
    yield from (f"autocast to {precision}" for precision in seen.precisions)
    yield from filter(None, [seen.strategy])


def _shares(parts: Mapping[str, float], total: float) -> str:
    shown = {name: ms / total for name, ms in parts.items() if ms >= _MIN_SHARE * total}
    return ", ".join(f"{name} {percent(share)}" for name, share in shown.items())


def _rates(record: ProfileRecord) -> Iterator[str]:
    if record.samples_per_second:
        is_loaded = record.observed and record.observed.samples_from == "loader"
        unit = "samples" if is_loaded else "input rows"
        yield f"{record.samples_per_second:,.0f} {unit}/s"
    found = record.arithmetic
    if found and (found.peak_flops_per_second or not record.peaks):
        achieved, peak = found.flops_per_second, found.peak_flops_per_second
        reached = f" ({percent(achieved / peak)} of the {found.precision} peak)" if peak else ""
        yield f"an estimated {rate(achieved, 'FLOP')}{reached}"
    if record.dollars_per_1000_steps is not None:
        yield f"an estimated ${record.dollars_per_1000_steps:.3g} per 1,000 steps"


def _memory(record: ProfileRecord) -> Labelled:
    host, on_cpu = record.host_memory, record.environment.device == "cpu"
    grows = " for now" if record.growth or (host and host.growth) else ""
    if memory := record.memory:
        headroom = memory.headroom_bytes
        free = "" if headroom is None else f", with {size(headroom)} to spare{grows}"
        yield "Memory", f"peak {size(memory.peak_bytes)}{free}"
    if host and not (on_cpu and memory and host.used_bytes <= 1.1 * memory.peak_bytes):
        total = f" of {size(host.total_bytes)}" if host.total_bytes else ""
        yield "Host memory", f"{size(host.used_bytes)}{total}, in all its processes"


def _outside_the_step(record: ProfileRecord) -> Labelled:
    if record.startup_ms is not None:
        yield "Start-up", f"{record.startup_ms / 1000:.1f} s to the end of the first step"
    if compilation := record.compilation:
        yield "Compiling", f"{compilation.ms / 1000:.1f} s"
    if xla := record.xla:
        late = f"{xla.timed_compilations} of them in the timed steps"
        yield (
            "Compiling",
            f"{counted(xla.compilations, 'graph')} in {xla.compile_ms / 1000:.1f} s, {late}",
        )
        on_host = (f"{name} {count:.3g} a step" for name, count in xla.fallbacks.items())
        yield "Host fallbacks", ", ".join(on_host) or "none in the timed steps"
    if slow := record.slow_steps:
        worst = max(slow, key=lambda found: found.extra_ms)
        others = f", the slowest of {len(slow)}" if len(slow) > 1 else ""
        yield "Slow step", f"step {worst.step} took {milliseconds(worst.extra_ms)} longer{others}"


def _communication(record: ProfileRecord) -> Labelled:
    """Describe each rank's communication, or on several nodes that of each node's idlest rank."""
    talks = {} if record.ranks else {"Collectives": record.communication}
    ranks = [rank for rank in record.ranks if rank.communication]
    for rank in sorted(
        ranks, key=lambda r: r.communication.exposed_ms if r.node and r.communication else 0
    ):
        talks[f"Node {rank.node}" if rank.node else f"Rank {rank.rank}"] = rank.communication
    for label, talk in talks.items():
        if talk is not None:
            exposed, total = milliseconds(talk.exposed_ms), milliseconds(talk.total_ms)
            yield label, f"{exposed} of {total} of traced communication is not overlapped"


def benchmark_facts(record: BenchmarkRecord) -> Labelled:
    for label, side in (("Baseline", record.baseline), ("Candidate", record.candidate)):
        step = f"; {milliseconds(side.step_ms.mean)} a step" if side.step_ms else ""
        yield label, f"{side.name}{step}"
    runs = f"{counted(record.pairs, 'pair')} of runs, {record.timed_steps} timed steps each"
    runs += " from across the epoch" if record.timed_across_the_epoch else ""
    threads = record.environment.threads if record.environment.device == "cpu" else None
    if record.pairs:
        yield "Timing", f"{runs}, on {counted(threads, 'thread')}" if threads else runs
    yield from (("Check", reason) for reason in record.equivalence.reasons)
    if origin := sentences.origin(record.equivalence):
        yield "Begins", origin
    if coverage := record.equivalence.coverage:
        yield "Compared", sentences.compared(coverage)
        if not_reached := sentences.not_reached(coverage):
            yield "Never ran", not_reached
    if memory := sentences.memory_change(record):
        yield "Peak memory", memory
    if whole_run := record.whole_run:
        after = whole_run.candidate_ms
        changes = (
            f"{PARTS.get(part, part)} {time_span(ms)} → {time_span(after.get(part, 0.0))}"
            for part, ms in whole_run.baseline_ms.items()
        )
        yield "Whole run" if whole_run.is_whole else "An epoch", ", ".join(changes)
        yield "Step", sentences.gain(record.speedup)
    elif record.payoff:
        yield "Start-up", sentences.startup_change(record.payoff)
    if savings := sentences.savings(record):
        yield "Saves", savings


def proof_in_brief(record: BenchmarkRecord) -> Labelled:
    """Say what the edit saves or costs, what was proven, and every limit of that."""
    sameness, payoff = record.equivalence, record.payoff
    if savings := sentences.savings(record):
        yield "Saves", savings
    if payoff and not record.whole_run and (payoff.extra_startup_ms or 0) >= NOTICEABLE_STARTUP_MS:
        yield "Start-up", sentences.startup_change(payoff)
    if (record.memory_ratio or 1) > _MORE_MEMORY and (memory := sentences.memory_change(record)):
        yield "Peak memory", memory
    if origin := sentences.origin(sameness):
        yield "Differs", f"first {origin}"
    if sameness.status != "same":
        return
    if sameness.coverage and sameness.tolerance_class is not EditClass.CHANGES_TRAINING:
        is_rougher = sameness.tolerance_class is EditClass.REDUCED_PRECISION
        rounding = ", up to the rounding of a lower precision" if is_rougher else ""
        yield "Proven", f"the same {sentences.compared(sameness.coverage)}{rounding}"
    if sameness.coverage and (missed := sentences.not_reached(sameness.coverage)):
        yield "Not proven", f"{missed}, which the check's short runs did not reach"
    for cause, reason in zip(sameness.causes, sameness.reasons, strict=False):
        if cause.code not in _WITHOUT_A_LIMIT:
            yield "Note", reason
