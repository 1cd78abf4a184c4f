"""A profile as terminal output: the answer, the lines, the findings and the next action."""

from collections.abc import Sequence

from rich.table import Table

from profine_ls.attribution import parts
from profine_ls.records.profile import MIN_HOT_SHARE, ProfileRecord
from profine_ls.report import sentences
from profine_ls.report.facts import profile_facts, profile_in_brief
from profine_ls.report.profile_view import HotLine, ProfileView
from profine_ls.report.sentences import milliseconds, percent
from profine_ls.report.terminal.stages import Output, labelled, new_table, plain
from profine_ls.source.project import Files

_MIN_PART_SHARE = 0.03
_LINES, _FEWEST_LINES, _ROWS = 6, 3, 14  # Lines and findings share the rows of one screen.


def profile(record: ProfileRecord, sources: Files, next_action: str, in_full: bool) -> Output:
    view = ProfileView(record, sources)
    top = view.hot_lines[0] if view.hot_lines else None
    step = f"{sentences.step_with_mean(record)} on the {sentences.machine(record)}."
    yield plain(f"{view.headline}. {top.why}" if top else step, "bold")
    yield from [plain(step)] if top else ()
    facts = list((profile_facts if in_full else profile_in_brief)(record))
    count = max(_FEWEST_LINES, min(_LINES, _ROWS - len(facts)))
    if lines := view.hot_lines if in_full else view.hot_lines[:count]:
        yield from ("", line_table(view, lines, in_full))
    if record.unattributed_share >= MIN_HOT_SHARE and record.granularity != "step":
        share = f"{percent(record.unattributed_share)} of the {sentences.unit(record)}"
        yield plain(f"{share} is on no line of yours.")
    if in_full and any(part.parts for part in record.parts):
        yield from ("", _parts(record))
    shown = facts if in_full else facts[: _ROWS - len(lines)]
    if left := len(facts) - len(shown):
        shown.append(("", f"and {left} more, which -v shows"))
    yield from ("", labelled(shown)) if shown else ()
    yield from (plain(warning, "yellow") for warning in record.warnings)
    yield from ("", plain(next_action))


def line_table(view: ProfileView, lines: Sequence[HotLine], in_full: bool = False) -> Table:
    record = view.profile
    on_device = ["Device"] if record.device and in_full else []
    backward = ["Backward"] if record.traced_steps and in_full else []
    numbers = ["Share" if record.whole == "step" else f"Of {record.whole}", "Cost"]
    numbers += [*on_device, *backward]
    table = new_table(record.granularity.capitalize(), *numbers, "Source", right_aligned=numbers)
    for line in lines:
        times: list[float | None] = []
        if on_device:
            times.append(line.in_step.device_ms if line.in_step else None)
        if backward:
            times.append(line.in_step.backward_ms if line.in_step else None)
        source = plain(view.source_of(line))
        source.no_wrap, source.overflow = True, "ellipsis"
        cells = [milliseconds(ms) if ms and ms >= 0.005 else "" for ms in times]
        table.add_row(plain(line), percent(line.share), line.cost, *cells, source)
    return table


def _parts(record: ProfileRecord) -> Table:
    numbers = ["Share", "Cost", "Backward"]
    table = new_table("Part", *numbers, right_aligned=numbers)
    step_ms = sum(part.ms for part in record.parts)
    for depth, part in parts.rows(record.parts, _MIN_PART_SHARE * step_ms):
        backward = milliseconds(part.backward_ms) if part.backward_ms >= 0.005 else ""
        name = plain("  " * depth + part.name)
        table.add_row(name, percent(part.ms / step_ms), milliseconds(part.ms), backward)
    return table
