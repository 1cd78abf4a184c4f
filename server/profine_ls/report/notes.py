"""What a profile says about a line beyond its cost in the step."""

from collections.abc import Iterator
from typing import NamedTuple

from profine_ls.attribution.training_time import AFFORDABLE_SHARE
from profine_ls.records.base import Location
from profine_ls.records.profile import Bound, LineCost, PeriodicWork, ProfileRecord
from profine_ls.report.sentences import counted, duration, milliseconds, percent, size

GROWTH, NOT_SEEN = "Growth", "Not seen"
_SHOWN = 5  # This many notes of each kind are shown.
_LEAST_PADDING, _LEAST_MODE_SHARE = 0.05, 0.05
_NEAR_THE_LIMIT = 0.7
_LIMITED_BY_A_PEAK: tuple[Bound, ...] = ("compute", "memory_bandwidth")
_RATE_UNITS = ((1e12, "T"), (1e9, "G"), (1e6, "M"))
_WORK = {
    "evaluation": "Evaluation",
    "saving": "Saving",
    "loading": "Loader start",
    "garbage_collection": "Garbage collection",
    "other": "Periodic",
}
_UNSEEN = {
    "another_training": "another training begins here, and only the first was measured",
    "after_training": "what follows the training, from here on",
    "outer_loop": "what this loop does around the steps",
    "condition": "the work that this line makes due now and then",
}
_REMEDIES = {
    "extra_threads": ". Give it one thread for each core",
    "denormals": ". torch.set_flush_denormal(True) avoids them",
}
_LEAST_START_UP_MS = 1000


class Note(NamedTuple):
    place: Location | None
    label: str
    text: str
    brief: str | None = None  # If set, this is shown at the end of the line.

    def __str__(self) -> str:
        return f"{self.place}: {self.text}" if self.place else self.text


def notes_of(profile: ProfileRecord) -> Iterator[Note]:
    yield from (_periodic(work, profile) for work in profile.periodic[:_SHOWN])
    yield from _startup(profile)
    yield from _growth(profile)
    yield from _host_growth(profile)
    yield from _stragglers(profile)
    yield from _unevenness(profile)
    for line in profile.slowdowns[:_SHOWN]:
        first, last = milliseconds(line.first_ms), milliseconds(line.last_ms)
        text = f"{first} at step {line.first_step:,}, and {last} at step {line.last_step:,}"
        yield Note(line, "Grows slower", text, "grows slower")
    yield from _modes(profile)
    if (padding := profile.padding) and padding.share >= _LEAST_PADDING:
        batches = "a batch" if padding.batches == 1 else f"{padding.batches} batches"
        text = f"{percent(padding.share)} of the tokens in {batches}"
        if padding.share - padding.share_at_longest >= _LEAST_PADDING:
            text += f"; {percent(padding.share_at_longest)} if each were padded to its longest row"
        yield Note(padding, "Padding", text, f"{percent(padding.share)} padding")
    yield from _compiler_events(profile)
    for found in profile.unseen[:_SHOWN]:
        if found.kind in _UNSEEN:
            yield Note(found, NOT_SEEN, _UNSEEN[found.kind])


def _stragglers(profile: ProfileRecord) -> Iterator[Note]:
    for rank in [rank for rank in profile.ranks if rank.straggler][:_SHOWN]:
        text = f"the others wait for rank {rank.rank}{f' on {rank.node}' if rank.node else ''}"
        if rank.slow_line_ms is not None:
            text += f", where this line takes {milliseconds(rank.slow_line_ms)} longer"
        yield Note(rank.slow_line, "Straggler", text, f"holds up rank {rank.rank}")


def time_span(ms: float) -> str:
    return milliseconds(ms) if ms < 1000 else duration(ms / 1000)


def rate(per_second: float, unit: str) -> str:
    scale, name = next((u for u in _RATE_UNITS if per_second >= u[0]), _RATE_UNITS[-1])
    return f"{per_second / scale:,.1f} {name}{unit}/s"


def distance_from_limit(profile: ProfileRecord, line: LineCost | None = None) -> str | None:
    """Describe how close a line, or else the whole step, comes to the measured peak rates."""
    lines, peaks = [line] if line else profile.lines, profile.peaks
    seconds = sum(cost.cost_ms for cost in lines) / 1000
    if peaks is None or not seconds or (line and (line.runs_in_helper or line.worker_ms)):
        return None
    bound_ms = sum(cost.bounds_ms.get(b, 0.0) for cost in lines for b in _LIMITED_BY_A_PEAK)
    if line and bound_ms / 1000 < seconds / 2:  # No peak says anything about Python or waiting.
        return None
    flops, moved = (
        sum(getattr(c, name) or 0.0 for c in lines) for name in ("flops", "moved_bytes")
    )
    uncounted = sum(cost.cost_ms for cost in lines if cost.moved_bytes is None) / 1000 / seconds
    at_peak_s = sum((cost.flops or 0.0) / peaks.flops_in(cost.precision) for cost in lines)
    flops_peak = flops / at_peak_s if flops else peaks.flops_per_second
    rates = {"FLOP": (flops, flops_peak), "B": (moved, peaks.bytes_per_second)}
    if uncounted > 0.5:
        del rates["B"]
    reached = {unit: (n / seconds, n / seconds / peak) for unit, (n, peak) in rates.items()}
    # Tensors that fit in a cache move faster than the large copy did.
    texts = [
        f"{rate(achieved, unit)} ({percent(part) if part <= 1 else 'all'} of the measured peak)"
        for unit, (achieved, part) in reached.items()
        if part >= 0.001
    ]
    if not texts:
        return None
    is_near = max(part for _, part in reached.values()) >= _NEAR_THE_LIMIT
    advice = "; only less work or lower precision would make it much faster" if is_near else ""
    return f"an estimated {' and '.join(texts)}{advice}"


def _periodic(work: PeriodicWork, profile: ProfileRecord) -> Note:
    when = "seen once" if work.every is None else f"every {work.every:,.0f} steps"
    if work.every_epochs:
        when = "each epoch" if work.every_epochs == 1 else f"every {work.every_epochs:g} epochs"
    text = f"{time_span(work.ms)}, {when}"
    if work.share:
        whole = "time" if profile.whole == "step" else profile.whole
        text += f": {percent(work.share)} of the {whole}"
    if work.affordable_every and work.every:
        interval = f"{work.affordable_every:,} steps"
        if work.every_epochs:
            epochs = -(-work.affordable_every * work.every_epochs // work.every)
            interval = f"{counted(int(epochs), 'epoch')} ({interval})"
        text += f". Once in {interval} would cost {AFFORDABLE_SHARE:.0%}"
    # Other work is in the line's cost already.
    brief = f"{time_span(work.ms)}, {when}" if work.is_apart or work.every_epochs else None
    return Note(work, _WORK[work.kind], text, brief)


def _startup(profile: ProfileRecord) -> Iterator[Note]:
    """Name the lines of a slow start, if no share of the whole run has ranked them."""
    for work in profile.startup[:_SHOWN] if profile.whole in ("step", "epoch") else ():
        if work.ms >= _LEAST_START_UP_MS:
            text = f"{time_span(work.ms)} before the first step"
            yield Note(work, "Slow start", text, text)


def _host_growth(profile: ProfileRecord) -> Iterator[Note]:
    memory, training = profile.host_memory, profile.training
    for found in memory.growth[:_SHOWN] if memory else ():
        amount = f"{size(found.bytes)} {'an epoch' if found.per == 'epoch' else 'a step'}"
        if found.cause == "copied_by_workers":
            text = (
                f"the loader's workers copy {found.holder} as they read it: {amount}, up to about "
                f"{size(found.limit_bytes or 0)}. They would share a tensor or an array"
            )
            yield Note(found.place, GROWTH, text, "copied by workers")
            continue
        subject = "keeps" if found.place else "the loader's workers keep"
        text = f"{subject} {amount} of host memory{_held_in(found.holder)}"
        if memory and memory.total_bytes:
            left = (memory.total_bytes - memory.used_bytes) / found.bytes
            per_unit = training.steps_per_epoch if training and found.per == "epoch" else 1.0
            text += _runs_out(left, found.per, per_unit, profile)
        yield Note(found.place, GROWTH, text, f"keeps {amount}")


def _held_in(holder: str | None) -> str:
    return f" in an {holder}" if holder else ""


def _runs_out(left: float, unit: str, steps_each: float | None, profile: ProfileRecord) -> str:
    text = f"; at this rate, memory runs out in about {float(f'{left:.2g}'):,.0f} {unit}s"
    training = profile.training
    is_later = training and training.is_whole and left * (steps_each or 0) > training.steps
    return f"{text}, which is after the run's end" if is_later else text


def _unevenness(profile: ProfileRecord) -> Iterator[Note]:
    if (found := profile.unevenness) is not None:
        text = "this line's time varies most from step to step, which lifts the mean"
        if found.grows_slower:
            text = "the steps grew slower while they were timed. `profine watch` follows that"
        elif found.place is None:
            text = (
                "the slow steps did not come again while the lines were timed, so other programs "
                "may have caused them. `profine watch` follows a whole training"
            )
        yield Note(found.place, "Uneven steps", text)


def _growth(profile: ProfileRecord) -> Iterator[Note]:
    keepers = dict.fromkeys(found.kept_at for found in profile.growth)
    left = profile.memory.steps_until_full if profile.memory else None
    ending = "" if left is None else _runs_out(left, "step", 1, profile)
    total = sum(found.bytes_per_step for found in profile.growth)
    for number, keeper in enumerate(list(keepers)[:_SHOWN]):
        kept = [found for found in profile.growth if found.kept_at == keeper]
        amount = sum(found.bytes_per_step for found in kept)
        if keeper is None:
            text, brief = f"allocates {size(amount)} a step that is not freed", "grows"
        else:
            source = "" if str(kept[0]) == str(keeper) else f", mostly allocated at {kept[0]}"
            text, brief = f"keeps {size(amount)} a step{_held_in(kept[0].kept_in)}{source}", "keeps"
        if number == 0 or amount >= 0.05 * total:
            text += ending if number == 0 else ""
            yield Note(keeper or kept[0], GROWTH, text, f"{brief} {size(amount)} a step")


def _modes(profile: ProfileRecord) -> Iterator[Note]:
    causes = {
        "extra_threads": "torch runs more threads than the job has cores, which",
        "denormals": "the weights or the optimizer's state hold denormal floats, which",
    }
    for mode in profile.modes:
        name, cause = mode.name.replace("_", " "), causes.get(mode.name)
        if mode.ms is None or mode.share is None:
            text = f"{cause} was not timed" if cause else "switched on; its cost was not measured"
        elif mode.share < _LEAST_MODE_SHARE:
            text = f"{cause or 'switched on, and'} costs under {_LEAST_MODE_SHARE:.0%} of the step"
        else:
            text = f"costs {milliseconds(mode.ms)}, {percent(mode.share)} of the step"
            text = " ".join(filter(None, [cause, text])) + _REMEDIES.get(mode.name, "")
        if mode.setting:
            text += f"; the key at {mode.setting} turns it on"
        yield Note(mode.switch, name.capitalize(), text, name)


def _compiler_events(profile: ProfileRecord) -> Iterator[Note]:
    costs = {(line.file, line.line): line for line in profile.lines}
    for event in profile.compilation.events[:_SHOWN] if profile.compilation else ():
        spent = []
        if event.ms:
            spent.append(f"{counted(event.count, 'more compilation')} took {time_span(event.ms)}")
        line = costs.get((event.file, event.line))
        if line and event.kind == "graph_break":
            spent.append(f"the line costs {milliseconds(line.cost_ms)} a step")
        name = event.kind.replace("_", " ")
        text = "; ".join([event.reason.rstrip("."), *spent])
        yield Note(Location(file=event.file, line=event.line), name.capitalize(), text, name)
