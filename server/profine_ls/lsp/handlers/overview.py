"""The rows of a side view: bottlenecks, suggestions and past runs."""

import contextlib
import posixpath
import shlex
from collections.abc import Iterator
from typing import Any

from profine_ls.attribution.bottlenecks import interpret
from profine_ls.edits.pending import proven_edit
from profine_ls.edits.suggestions import suggestions_for
from profine_ls.errors import ProfineError
from profine_ls.lsp.documents import View
from profine_ls.records.base import Location
from profine_ls.report import sentences
from profine_ls.report.profile_view import ProfileView
from profine_ls.report.run_comparison import result_in_brief, run_name, subject_of
from profine_ls.store.history import costs_shown_in, measurements_for, past_run, stored_runs
from profine_ls.store.measurements import Measurements

Row = dict[str, Any]


def overview_of(view: View, script: str) -> dict[str, Any]:
    measured = measurements_for(view.context.store, script)
    shown, summary = costs_shown_in(view.context.store, view.path, measured), None
    if shown is not None:
        profile = shown.profile
        summary = f"{sentences.step_with_mean(profile)}. {interpret(profile).summary}"
    return {
        "script": script,
        "summary": summary,
        "bottlenecks": list(_bottlenecks(view, shown)) if shown else [],
        "suggestions": [*_proven(view, script), *_suggestions(view, script, measured)],
        "runs": list(_runs(view, script, measured)),
    }


def _bottlenecks(view: View, measured: Measurements) -> Iterator[Row]:
    project, shown = view.context.project, ProfileView(measured.profile, measured.snapshot)
    for cost in (cost for cost in shown.hot_lines if cost.file in measured.snapshot):
        code, today = measured.snapshot[cost.file].line(cost.line), measured.today(cost, project)
        is_stale = today is None or project.read(today.file).line(today.line) != code
        share = sentences.percent(cost.share)
        yield {
            "label": f"{share}  {_briefly(today) if today else 'gone'}",
            "description": ("changed: " if is_stale and today else "") + code.strip(),
            "tooltip": (
                f"{today or cost}: {cost.cost} · {share} of the {shown.profile.whole}. {cost.why}"
            ),
            "stale": is_stale,
            **(_place(view, today) if today else {}),
        }
    for note in shown.notes:
        if note.brief and note.place and (today := measured.today(note.place, project)):
            yield {
                "label": f"{note.label}  {_briefly(today)}",
                "description": note.text,
                "tooltip": f"{today}: {note.text}.",
                "stale": False,
                **_place(view, today),
            }


def _proven(view: View, script: str) -> Iterator[Row]:
    """Yield a row for the search's proven edit, whose notification is easily lost."""
    with contextlib.suppress(ProfineError):
        proposal = proven_edit(view.context, script)
        yield {
            "label": proposal.title,
            "description": ", ".join(edit.rule for edit in proposal.edits),
            "tooltip": proposal.evidence,
            "fix": {"optimized": True},
        }


def _suggestions(view: View, script: str, measured: Measurements | None) -> Iterator[Row]:
    for found in suggestions_for(view.context, script, measured):
        if found.no_effect or found.level == "on_request":
            continue
        first, cost = found.findings[0], ""
        if measured and found.run_share:
            cost = f" {sentences.worth(found, measured.profile.whole)}"
        share = f"{sentences.percent(found.run_share)}  " if found.run_share else ""
        share = "" if found.whole_step else share
        yield {
            "label": share + _briefly(first),
            "description": found.title,
            "tooltip": f"{first}: {found.title}. {first.message}{cost}",
            "fix": {"rule": found.rule} if found.fixable else None,
            **_place(view, first),
        }


def _runs(view: View, script: str, measured: Measurements | None) -> Iterator[Row]:
    """Yield a row for each stored run of the script or of its modules."""
    store, files = view.context.store, {script, view.path, *(measured.snapshot if measured else ())}
    for run in stored_runs(store):
        file = (run.target or "").rpartition(":")[0]
        if run.script != script and (run.script or (file and file not in files)):
            continue
        with contextlib.suppress(ProfineError):  # The run's record is damaged.
            command = shlex.join([subject_of(run), *run.arguments])
            name = run_name(run, store.has_search(run))
            yield {
                "label": result_in_brief(past_run(store, run.id).result),
                "description": f"{name} · {subject_of(run)}",
                "tooltip": f"{name}: {command}, on {run.hardware or 'unknown hardware'}",
                "run": run.id,
                "kind": run.kind,
            }


def _briefly(place: Location) -> str:
    """Name a place so that it fits a narrow row. The tooltip has all of it."""
    if place.cell:
        return f"cell {place.cell}, line {place.cell_line}"
    return f"{posixpath.basename(place.file)}:{place.line}"


def _place(view: View, place: Location) -> Row:
    return {"uri": view.identify(place.file)[0], "line": place.line}
