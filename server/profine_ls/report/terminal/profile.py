"""A profile as terminal output."""

from rich.table import Table

from profine_ls.attribution import parts
from profine_ls.records.profile import MIN_HOT_SHARE, ProfileRecord
from profine_ls.report import sentences
from profine_ls.report.facts import profile_facts
from profine_ls.report.profile_view import ProfileView
from profine_ls.report.sentences import milliseconds, percent
from profine_ls.report.terminal.stages import Output, new_table, plain
from profine_ls.source.project import Files

_MIN_PART_SHARE = 0.03


def profile(record: ProfileRecord, sources: Files) -> Output:
    timing = f" (median of {record.timed_steps}; mean {milliseconds(record.step_ms.mean)})"
    timing = "" if record.whole_run else timing
    yield plain(f"{sentences.step(record)}{timing} on the {sentences.machine(record)}.", "bold")
    if device := record.device:
        work = f"{milliseconds(device.device_ms)} in {device.kernels:g} kernels"
        yield plain(f"The GPU works {work}, and is idle {milliseconds(device.idle_ms)}.")
    on_device = ["Device"] if record.device else []
    backward = ["Backward"] if record.traced_steps else []
    share = "Share" if record.whole == "step" else f"Of {record.whole}"
    numbers = [share, "Cost", *on_device, *backward]
    table = new_table(record.granularity.capitalize(), *numbers, "Source", right_aligned=numbers)
    view = ProfileView(record, sources)
    for line in view.hot_lines:
        times: list[float | None] = []
        if on_device:
            times.append(line.in_step.device_ms if line.in_step else None)
        if backward:
            times.append(line.in_step.backward_ms if line.in_step else None)
        source = plain(view.source_of(line))
        source.no_wrap, source.overflow = True, "ellipsis"
        cells = [milliseconds(ms) if ms and ms >= 0.005 else "" for ms in times]
        table.add_row(plain(line), percent(line.share), line.cost, *cells, source)
    if table.rows:
        yield table
    if record.unattributed_share >= MIN_HOT_SHARE and record.granularity != "step":
        share = f"{percent(record.unattributed_share)} of the {sentences.unit(record)}"
        yield plain(f"{share} is on no line of yours.")
    if any(part.parts for part in record.parts):
        yield from ("", _parts(record))
    facts = Table.grid(padding=(0, 2))
    for label, text in profile_facts(record):
        facts.add_row(plain(label, "dim"), plain(text))
    yield from ("", facts) if facts.rows else ()
    yield from (plain(warning, "yellow") for warning in record.warnings)


def _parts(record: ProfileRecord) -> Table:
    numbers = ["Share", "Cost", "Backward"]
    table = new_table("Part", *numbers, right_aligned=numbers)
    step_ms = sum(part.ms for part in record.parts)
    for depth, part in parts.rows(record.parts, _MIN_PART_SHARE * step_ms):
        name = plain("  " * depth + part.name, "dim" if part.name == parts.REST else "")
        backward = milliseconds(part.backward_ms) if part.backward_ms >= 0.005 else ""
        table.add_row(name, percent(part.ms / step_ms), milliseconds(part.ms), backward)
    return table
