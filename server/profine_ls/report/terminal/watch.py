"""A watched training and a sampled job as terminal output."""

import os
from collections.abc import Sequence

from rich.text import Text

from profine_ls.records.watch import RunningJob, SampledProcess, WatchRecord
from profine_ls.report import watching
from profine_ls.report.notes import Note
from profine_ls.report.profile_view import ProfileView
from profine_ls.report.sentences import milliseconds, percent, size
from profine_ls.report.terminal.stages import Output, new_table, plain
from profine_ls.source.project import Files

LIVE_ROWS = 7

_BARS = "▁▂▃▄▅▆"  # Taller ones would run into the row above.
_LABEL_WIDTH, _VALUE_WIDTH, _MAX_BARS = 12, 10, 60
_SHOWN_LINES, _SHOWN_NOTES, _SHOWN_FRAMES = 5, 5, 12


def live_view(record: WatchRecord, width: int) -> list[Text]:
    """Return exactly LIVE_ROWS rows."""
    title = plain(f"── {record.script}: {watching.headline(record)} ", "bold")
    rows = [title + plain("─" * max(0, width - title.cell_len), "dim")]
    rows += _measurements(record, width)
    for top in ProfileView(record.profile, {}).hot_lines[:1] if record.profile else ():
        rows.append(_row("Costliest", f"{top}: {top.cost}, {percent(top.share)} of the run"))
    notes = [_note(note) for note in watching.notes_of(record)]
    # The most urgent note has the last row, whatever else there is.
    rows = [*rows[: LIVE_ROWS - min(1, len(notes))], *notes, *[Text()] * LIVE_ROWS]
    return rows[:LIVE_ROWS]


def summary(record: WatchRecord, sources: Files, width: int) -> Output:
    yield plain(f"{record.script}: {watching.headline(record)}", "bold")
    yield from _measurements(record, width)
    yield from map(_note, list(watching.notes_of(record))[:_SHOWN_NOTES])
    if record.profile is None:
        return
    view = ProfileView(record.profile, sources)
    table = new_table("Line", "Of run", "Cost", "Source", right_aligned=["Of run", "Cost"])
    for line in view.hot_lines[:_SHOWN_LINES]:
        table.add_row(plain(line), percent(line.share), line.cost, _source(view.source_of(line)))
    yield from ("", table) if table.rows else ()
    yield from (plain(warning, "yellow") for warning in record.profile.warnings)
    yield plain("`profine report` has the rest.", "dim")


def running_job(job: RunningJob) -> Output:
    for process in job.processes:
        role = "A loader's worker" if process.is_worker else "Process"
        yield plain(f"{role} {process.pid}, over {job.seconds:g} s", "bold")
        table = new_table("Line", "Share", "Source", right_aligned=["Share"])
        for line in process.lines:
            place = plain(f"{_short(line.file)}:{line.line}")
            table.add_row(place, percent(line.share), _source(line.source))
        yield from [table] if table.rows else []
        yield from _stack(process)
        yield ""


def _stack(process: SampledProcess) -> Output:
    yield plain(
        f"Its most frequent stack, in {percent(process.stack_share)} of the samples:", "dim"
    )
    own = {line.file for line in process.lines}
    innermost = len(process.stack) - _SHOWN_FRAMES // 2
    frames = [f for n, f in enumerate(process.stack) if f.file in own or n >= innermost]
    for frame in frames[-_SHOWN_FRAMES:]:
        yield plain(f"  {frame.function} at {_short(frame.file)}:{frame.line}")


def _short(path: str) -> str:
    return path.rpartition(f"-packages{os.sep}")[2].removeprefix(os.getcwd() + os.sep)


def _source(code: str) -> Text:
    text = plain(code)
    text.no_wrap, text.overflow = True, "ellipsis"
    return text


def _measurements(record: WatchRecord, width: int) -> list[Text]:
    if not (points := record.history):
        return []
    bars = max(1, min(_MAX_BARS, width - _LABEL_WIDTH - _VALUE_WIDTH))
    rows = [_curve("Step", milliseconds(points[-1].step_ms), [p.step_ms for p in points], bars)]
    on_host = [point.host_bytes for point in points if point.host_bytes]
    on_device = [point.device_bytes for point in points if point.device_bytes]
    for label, sizes in (("Host memory", on_host), ("GPU memory", on_device)):
        rows += [_curve(label, size(sizes[-1]), sizes, bars)] if sizes else []
    return [*rows, _row("Time", watching.hours(record))]


def _curve(label: str, latest: str, values: Sequence[float], bars: int) -> Text:
    count = min(bars, len(values))
    groups = [
        values[len(values) * n // count : len(values) * (n + 1) // count] for n in range(count)
    ]
    means = [sum(group) / len(group) for group in groups]
    drawn = "".join(_BARS[round((len(_BARS) - 1) * mean / max(means))] for mean in means)
    return _row(label, latest.ljust(_VALUE_WIDTH)) + plain(drawn, "blue")


def _row(label: str, text: str) -> Text:
    return Text.assemble((label.ljust(_LABEL_WIDTH), "dim"), plain(text))


def _note(note: Note) -> Text:
    return Text.assemble((note.label.ljust(_LABEL_WIDTH), "bold red"), plain(note))
