"""What the views share: their options, ordering, and cells as text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from profine_ls.errors import ProfineError
from profine_ls.probe.wire.results import Period
from profine_ls.records.views import Column, ViewRecord, ViewTable
from profine_ls.report import sentences

Cell = str | int | float | None
Row = dict[str, Cell]
Grouping = Literal["name", "shape", "module"]

USUAL_ROWS = 25

_FLOP_UNITS = ((1e12, " T"), (1e9, " G"), (1e6, " M"), (1e3, " k"), (1.0, ""))


@dataclass(frozen=True)
class Options:
    sort: str | None = None
    limit: int | None = None  # A limit of 0 shows every row.
    group_by: Grouping = "name"
    match: str | None = None  # A row's name or file must contain this text.


def columns(**described: tuple[str, str]) -> list[Column]:
    return [
        Column.model_validate({"key": key, "title": title, "kind": kind})
        for key, (title, kind) in described.items()
    ]


def table(
    title: str,
    shown: list[Column],
    rows: Sequence[Row],
    options: Options,
    orders: Mapping[str, str],
    usual_limit: int = USUAL_ROWS,
) -> ViewTable:
    """Filter, sort and cut rows. `orders` maps each --sort value to a column, the default first."""
    key = orders[order_of(options, orders)]
    texts = [column.key for column in shown if column.kind == "text"]
    matching = [row for row in rows if matches(options, *(row[name] for name in texts))]
    if key in texts:
        matching.sort(key=lambda row: str(row[key]))
    else:
        matching.sort(key=lambda row: -float(row[key] or 0))
    limit = usual_limit if options.limit is None else options.limit
    kept = matching[:limit] if limit else matching
    return ViewTable(title=title, columns=shown, rows=kept, left_out=len(matching) - len(kept))


def order_of(options: Options, orders: Sequence[str] | Mapping[str, str]) -> str:
    if options.sort is not None and options.sort not in orders:
        raise ProfineError(f"This view has no {options.sort}. Sort by {', '.join(orders)}.")
    return options.sort or next(iter(orders))


def matches(options: Options, *texts: Cell) -> bool:
    return any((options.match or "").lower() in str(text).lower() for text in texts)


def span(period: Period) -> str:
    return f"{steps_of(period)} ({sentences.milliseconds(period.ms)})"


def steps_of(period: Period) -> str:
    steps = "the whole run" if period.steps is None else sentences.counted(period.steps, "step")
    return f"Totals over {steps}"


def cell_text(value: Cell, column: Column) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if column.kind == "ms":
        return f"{value * 1000:.1f} µs" if value < 0.1 else sentences.milliseconds(value)
    if column.kind == "share":
        return f"{value:.1%}"
    if column.kind == "bytes":
        return sentences.size(value) if value >= 1000 else f"{value} B" if value else ""
    if column.kind == "flops":
        scale, name = next((unit for unit in _FLOP_UNITS if value >= unit[0]), _FLOP_UNITS[-1])
        return f"{value / scale:,.1f}{name}" if value else ""
    return str(value) if column.key == "line" else f"{value:,}"


def text_lines(view: ViewRecord) -> Iterator[tuple[str, bool]]:
    """Yield each line of the view as plain text, and whether it is a heading."""
    yield view.note, False
    for part in view.tables:
        yield "", False
        yield "  ".join(filter(None, [part.title, part.note])), True
        cells = [[cell_text(row[c.key], c) for c in part.columns] for row in part.rows]
        cells = [[column.title for column in part.columns], *cells] if cells else []
        widths = [max(map(len, texts)) for texts in zip(*cells, strict=True)]
        for texts in cells:
            aligned = (
                text.ljust(width) if column.kind in ("text", "source") else text.rjust(width)
                for text, width, column in zip(texts, widths, part.columns, strict=True)
            )
            yield "  ".join(aligned).rstrip(), False
        if part.left_out:
            yield f"{sentences.counted(part.left_out, 'more row')}; see --limit.", False


def as_text(view: ViewRecord) -> str:
    return "".join(f"{line}\n" for line, _ in text_lines(view))
