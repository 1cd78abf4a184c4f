"""A report as one page, without scripts or outside resources, for a browser or a webview."""

import contextlib
from collections.abc import Callable, Iterator

from profine_ls.attribution import parts
from profine_ls.attribution.bottlenecks import PARTS, interpret
from profine_ls.errors import ProfineError
from profine_ls.records.views import ViewName, ViewRecord, ViewTable
from profine_ls.report import charts, facts, markdown, notes, sweeps, watching
from profine_ls.report.contents import Report
from profine_ls.report.pages import render_page
from profine_ls.report.views.choice import view_of
from profine_ls.report.views.tables import Options, cell_text

# A linker gives the address that opens a file at a line.
Linker = Callable[[str, int], str]

_ROWS, _LISTINGS = 100, 40
_VIEWS: dict[ViewName, list[Options]] = {
    "lines": [Options(limit=_LISTINGS)],
    "actions": [Options(limit=_ROWS)],
    "functions": [Options(limit=_ROWS)],
    "operators": [
        Options(limit=_ROWS),
        Options(limit=_ROWS, group_by="shape"),
        Options(limit=_ROWS, group_by="module"),
    ],
}


def render(report: Report, link: Linker | None = None) -> str:
    helpers = {"facts": facts, "sweeps": sweeps, "cell_text": cell_text}
    return render_page(
        "report.html",
        **helpers,
        notes=notes,
        notes_on_watch=list(watching.notes_of(report.watch)) if report.watch else [],
        part_names=PARTS,
        part_rows=parts.rows,
        operator_rows=markdown.operator_rows,
        places=_places,
        report=report,
        link=link,
        diagnosis=interpret(report.profile).summary if report.profile else None,
        charts=_charts(report),
        views=list(_views(report)),
    )


def _views(report: Report) -> Iterator[ViewRecord]:
    if report.profile is None or report.rank is None:
        return
    for name, variants in _VIEWS.items():
        with contextlib.suppress(ProfineError):  # The run has no such view.
            views = [
                view_of(name, report.profile, report.sources, report.rank, v) for v in variants
            ]
            tables = [table for view in views for table in view.tables]
            yield views[0].model_copy(update={"tables": tables})


def _places(table: ViewTable) -> list[list[int]]:
    """Return each row's position in each column's order, so that CSS can sort the table."""
    places: list[list[int]] = [[] for _ in table.rows]
    for column in table.columns:
        cells = [row[column.key] for row in table.rows]
        order = sorted(
            enumerate(cells),
            key=lambda item: (0, item[1]) if isinstance(item[1], str) else (-(item[1] or 0), ""),
        )
        for place, (index, _) in enumerate(order):
            places[index].append(place)
    return places


def _charts(report: Report) -> dict[str, str]:
    drawn: dict[str, str] = {}
    profile, benchmark = report.profile, report.benchmark
    if benchmark and any(loss is not None for loss in benchmark.baseline.losses):
        sides = {"Before": benchmark.baseline, "After": benchmark.candidate}
        curves = {name: list(enumerate(side.losses, 1)) for name, side in sides.items()}
        drawn["losses"] = charts.line_chart(curves, "Step", "Loss", from_zero=False)
    if benchmark and (long := benchmark.validation):
        *seeds, edited = (
            list(zip(long.at_steps, curve, strict=True))
            for curve in (*long.baselines, long.candidate)
        )
        names = f"Before, {len(seeds)} seeds", "After"
        drawn["validation"] = charts.spread_chart(seeds, edited, names)
    if profile and profile.chronology and len(profile.chronology.memory) > 1:
        held = [(ms, size / 1e6) for ms, size in profile.chronology.memory]
        drawn["memory"] = charts.line_chart({"Memory": held}, "Milliseconds into the step", "MB")
    if profile and len(profile.steps_ms) > 1:
        drawn["steps"] = charts.line_chart(
            {"Step": list(enumerate(profile.steps_ms, 1))}, "Timed step", "ms"
        )
    if report.watch and len(points := report.watch.history) > 1:
        pace = {"Step": [(point.step, point.step_ms) for point in points]}
        drawn["pace"] = charts.line_chart(pace, "Step", "ms a step", is_small=True)
        sizes = {
            "Host": [(p.step, p.host_bytes / 1e9) for p in points if p.host_bytes],
            "GPU": [(p.step, p.device_bytes / 1e9) for p in points if p.device_bytes],
        }
        if known := {name: curve for name, curve in sizes.items() if curve}:
            drawn["held"] = charts.line_chart(known, "Step", "GB held", is_small=True)
    if sweep := report.sweep:
        best = sweep.best.throughput if sweep.best else None
        titles = sweep.argument or "Batch size", f"{sweep.unit.capitalize()} a second"
        drawn["throughput"] = charts.dot_chart(*sweeps.curves(sweep), *titles, marked=best)
    return drawn
