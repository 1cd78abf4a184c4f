"""An annotated listing of each function that ran."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from profine_ls.errors import ProfineError
from profine_ls.probe.wire.results import LineTotal
from profine_ls.records.views import LineTotals, ViewTable
from profine_ls.report import sentences
from profine_ls.report.views import tables
from profine_ls.report.views.tables import Options, Row
from profine_ls.source.parsing import parse
from profine_ls.source.project import Files
from profine_ls.source.text import FileLine, SourceFile

Costs = Mapping[FileLine, float]

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_MARKS = ("profile", "line_profiler.profile")
_TOP = "<module>"


@dataclass
class _Scope:
    source: SourceFile
    name: str
    lines: range
    is_marked: bool = False
    inner: list[range] = field(default_factory=list)  # These are the bodies of nested definitions.
    totals: dict[int, LineTotal] = field(default_factory=dict)

    @property
    def ms(self) -> float:
        return sum(total.ms for total in self.totals.values())


def listing(
    totals: LineTotals, sources: Files, costs: Costs, options: Options
) -> tuple[str, list[ViewTable]]:
    """List the functions that ran. Unless a match is given, @profile narrows the list."""
    by_file: dict[str, list[LineTotal]] = defaultdict(list)
    for total in totals.rows:
        by_file[total.file].append(total)
    scopes = [scope for path in sorted(sources) for scope in _scopes(sources[path], by_file[path])]
    marked = [scope for scope in scopes if scope.is_marked] if options.match is None else []
    shown = marked or [
        scope
        for scope in scopes
        if any(total.hits for total in scope.totals.values())
        and tables.matches(options, f"{scope.source.path}:{scope.name}")
    ]
    if tables.order_of(options, ("total", "name")) == "total":
        shown.sort(key=lambda scope: -scope.ms)
    note = (
        f"{tables.steps_of(totals)}, on the host. A line's time includes what it calls, and the "
        "timer's own cost."
    )
    if costs:
        note += " Cost is its own part of a clean step, with its backward and device work."
    if marked:
        note += " Only functions marked with @profile are listed; --match '' lists all."
    return note, [_table(scope, costs) for scope in shown[: options.limit or None]]


def _table(scope: _Scope, costs: Costs) -> ViewTable:
    path, whole = scope.source.path, scope.ms
    in_cells = scope.source.cell_line(1) is not None
    rows: list[Row] = []
    for number in _listed(scope):
        total = scope.totals.get(number)
        row: Row = {
            "line": number,
            **({"cell": scope.source.line_label(number)} if in_cells else {}),
            "hits": total.hits if total and total.hits else None,
            "ms": total.ms if total else None,
            "per_hit_ms": total.ms / total.hits if total and total.hits else None,
            "share": total.ms / whole if total and whole else None,
            "source": scope.source.line(number).rstrip().expandtabs(4),
        }
        if costs:
            row["cost_ms"] = costs.get((path, number)) if total else None
        rows.append(row)
    shown = tables.columns(
        **({"cell": ("Cell:line", "count")} if in_cells else {"line": ("Line", "count")}),
        hits=("Hits", "count"),
        ms=("Time", "ms"),
        per_hit_ms=("Per hit", "ms"),
        share=("% time", "share"),
        **({"cost_ms": ("Cost a step", "ms")} if costs else {}),
        source=("Source", "source"),
    )
    return ViewTable(
        title=f"{scope.name} in {path}:{scope.lines.start}",
        note=sentences.milliseconds(whole) if scope.totals else "did not run",
        file=path,
        columns=shown,
        rows=rows,
    )


def _listed(scope: _Scope) -> list[int]:
    if not scope.totals:
        return []
    lines = range(min(scope.totals), max(scope.totals) + 1) if scope.name == _TOP else scope.lines
    hidden = {number for body in scope.inner for number in body} - scope.totals.keys()
    return [number for number in lines if number not in hidden]


def _scopes(source: SourceFile, totals: list[LineTotal]) -> list[_Scope]:
    if not totals and "profile" not in source.text:
        return []
    try:
        tree = parse(source)
    except ProfineError:  # The script's Python is newer than the server's.
        return _scopes_by_name(source, totals)
    top = _Scope(source, _TOP, range(1, len(source.lines) + 1))
    scopes = [top, *_definitions(tree, top, "")]
    by_name: dict[str, list[_Scope]] = defaultdict(list)
    for scope in reversed(scopes):  # The innermost scope comes first.
        by_name[scope.name.rpartition(".")[2]].append(scope)
    # Comprehensions and lambdas match none: their time is in the line that runs them.
    for total in totals:
        if own := next((s for s in by_name[total.function] if total.line in s.lines), None):
            own.totals[total.line] = total
    return scopes


def _scopes_by_name(source: SourceFile, totals: list[LineTotal]) -> list[_Scope]:
    by_name: dict[str, dict[int, LineTotal]] = defaultdict(dict)
    for total in totals:
        by_name[total.function][total.line] = total
    return [
        _Scope(source, name, range(min(own), max(own) + 1), totals=own)
        for name, own in by_name.items()
    ]


def _definitions(node: ast.AST, outer: _Scope, prefix: str) -> Iterator[_Scope]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, _Definition):
            if not isinstance(child, ast.expr):
                yield from _definitions(child, outer, prefix)
            continue
        first = min(part.lineno for part in (child, *child.decorator_list))
        end = (child.end_lineno or first) + 1
        is_marked = any(ast.unparse(mark) in _MARKS for mark in child.decorator_list)
        scope = _Scope(outer.source, prefix + child.name, range(first, end), is_marked)
        outer.inner.append(range(child.body[0].lineno, end))
        inner = list(_definitions(child, scope, f"{scope.name}."))
        if is_marked and isinstance(child, ast.ClassDef):
            scope.is_marked = False
            for method in inner:
                method.is_marked = True
        yield from (scope, *inner)
