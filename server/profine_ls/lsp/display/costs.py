"""Measured costs in the code: heat and inlay hints."""

from collections.abc import Iterator
from typing import Any

from lsprotocol import types

from profine_ls.editor.inspection import Inspection
from profine_ls.lsp.documents import View
from profine_ls.lsp.positions import Columns
from profine_ls.records.profile import MIN_HOT_SHARE, LineCost
from profine_ls.report import markdown
from profine_ls.report.sentences import milliseconds


def heat(inspection: Inspection) -> list[dict[str, Any]]:
    return [
        {"line": line, "share": cost.share, "stale": is_stale}
        for line, cost, is_stale in _costs(inspection)
        if cost.share >= MIN_HOT_SHARE
    ]


def inlay_hints(columns: Columns, view: View, inspection: Inspection) -> list[types.InlayHint]:
    source, profile = inspection.source, inspection.profile
    hints = []
    labels: dict[int, list[str]] = {}
    for line, cost, _ in _costs(inspection):
        parts = labels[line] = [markdown.brief_cost(cost)] if cost.share >= MIN_HOT_SHARE else []
        if profile and cost.wait_ms and cost.wait_ms >= MIN_HOT_SHARE * profile.step_ms.mean:
            parts.append(f"waits {milliseconds(cost.wait_ms)}")
    for line, notes in inspection.notes.items():
        labels.setdefault(line, []).extend(note.brief for note in notes if note.brief)
    for line, parts in labels.items():
        if parts and line in view.own_lines(source):
            label = ("stale: " if line in inspection.stale_costs else "") + " · ".join(parts)
            end = columns.range(source, source.line_span(line)).end
            hints.append(types.InlayHint(end, label, padding_left=True))
    return hints


def _costs(inspection: Inspection) -> Iterator[tuple[int, LineCost, bool]]:
    for costs, is_stale in ((inspection.line_costs, False), (inspection.stale_costs, True)):
        yield from ((line, cost, is_stale) for line, cost in costs.items())
