"""The actions view: the step's phases, Lightning's hooks, and `record_function` ranges."""

from profine_ls.probe.wire.results import ActionTotals
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.views import ViewTable
from profine_ls.report.views import tables
from profine_ls.report.views.tables import Options, Row

_TITLES = {"hook": "Lightning hooks", "range": "record_function ranges"}
_ORDERS = {"total": "total_ms", "mean": "mean_ms", "calls": "count", "name": "name"}


def actions(
    totals: ActionTotals | None, profile: ProfileRecord | None, options: Options
) -> tuple[str, list[ViewTable]]:
    """Return the view's note and tables. `profile` gives the phases, if it is this rank's."""
    groups: dict[str, list[Row]] = {}
    notes = []
    if profile is not None and (step_ms := sum(profile.phases_ms.values())):
        steps = profile.timed_steps
        groups["Phases"] = [
            _row(name, steps, ms * steps, step_ms * steps)
            for name, ms in profile.phases_ms.items()
            if ms
        ]
        notes.append(f"Phases divide the {steps} clean steps, with their device work.")
    if totals is not None and totals.rows:
        for action in totals.rows:
            row = _row(action.name, action.count, action.total_ms, totals.ms)
            groups.setdefault(_TITLES[action.kind], []).append(row)
        notes.append(f"{tables.span(totals)} for hooks and ranges, on the host; they may nest.")
    shown = tables.columns(
        count=("Count", "count"),
        mean_ms=("Mean", "ms"),
        total_ms=("Total", "ms"),
        share=("%", "share"),
        name=("Action", "text"),
    )
    return " ".join(notes), [
        tables.table(title, shown, rows, options, _ORDERS, usual_limit=0)
        for title, rows in groups.items()
    ]


def _row(name: str, count: int, total_ms: float, whole_ms: float) -> Row:
    return {
        "name": name,
        "count": count,
        "mean_ms": total_ms / count,
        "total_ms": total_ms,
        "share": total_ms / whole_ms,
    }
