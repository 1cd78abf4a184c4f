"""What a watched training says, for every front end."""

from collections.abc import Iterator

from profine_ls.attribution.bottlenecks import PARTS
from profine_ls.records.watch import Change, WatchRecord
from profine_ls.report.notes import Note
from profine_ls.report.sentences import duration, milliseconds, percent, size

_LEAST_PART = 0.005


def headline(record: WatchRecord) -> str:
    elapsed = duration(record.elapsed_s)
    if record.state == "starting":
        return f"It is starting, for {elapsed} so far."
    if record.state == "ended":
        ending = f", and ended with status {record.exit_code}" if record.exit_code else ""
        steps = f"{record.steps:,} steps" if record.profile else "no training step"
        return f"It took {steps} in {elapsed}{ending}."
    planned = f" of {record.planned_steps:,}" if record.planned_steps else ""
    return f"Step {record.steps:,}{planned}, after {elapsed}{_time_left(record)}."


def _time_left(record: WatchRecord) -> str:
    if record.left_s is None or record.profile is None or record.stall:
        return ""
    kinds = {found.kind for found in record.profile.unseen}
    which = " of this training" if "another_training" in kinds else ""
    unless = ", unless it stops early" if "early_exit" in kinds else ""
    return f"; about {duration(record.left_s)} left{which}{unless}"


def hours(record: WatchRecord) -> str:
    if record.profile is None or (training := record.profile.training) is None:
        return ""
    parts = sorted(training.parts_ms.items(), key=lambda part: -part[1])
    shares = {PARTS.get(name, name): ms / training.ms for name, ms in parts}
    return ", ".join(f"{name} {percent(s)}" for name, s in shares.items() if s >= _LEAST_PART)


def notes_of(record: WatchRecord) -> Iterator[Note]:
    """Yield what needs the user's attention, the most urgent first."""
    if record.stall:
        yield Note(None, "Stalled", record.stall.removesuffix("."))
    if record.fault:
        text = f"Profine stopped watching a process, which trains on ({record.fault})"
        yield Note(None, "Not watched", text)
    if (growth := record.host_growth_bytes_per_s) and record.host_full_in_s is not None:
        text = f"host memory grows by {size(60 * growth)} a minute"
        runs_out = record.state != "ended" and record.host_full_in_s < (record.left_s or 1e12)
        ending = f", and runs out in about {duration(record.host_full_in_s)}" if runs_out else ""
        yield Note(None, "Growth", text + ending)
    for found in record.stragglers:
        text = f"the others wait for rank {found.rank}"
        yield Note(found.place, "Straggler", text + (", most on this line" if found.place else ""))
    for change in reversed(record.changes):
        yield Note(change.place, "Change", _told(change))


def _told(change: Change) -> str:
    steps = (
        f"a step takes {milliseconds(change.after_ms)}, and took {milliseconds(change.before_ms)}"
    )
    if change.line_factor:
        what = f"this line takes {change.line_factor:.2g}× as long"
    elif change.place:
        what = f"this line takes {'more' if change.after_ms > change.before_ms else 'less'} time"
    else:
        what = "no one line has changed more than the others"
    denormals = (
        ". The weights or the optimizer's state hold denormal floats, which "
        "torch.set_flush_denormal(True) avoids"
    )
    return f"from step {change.step:,}, {what}; {steps}{denormals * change.has_denormals}"
