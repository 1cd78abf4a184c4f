"""Measured costs in the code: heat and inlay hints."""

from collections import defaultdict
from typing import Any

from lsprotocol import types

from profine_ls.editor.inspection import Inspection
from profine_ls.lsp.documents import View
from profine_ls.lsp.positions import Columns
from profine_ls.records.profile import MIN_HOT_SHARE
from profine_ls.report import markdown
from profine_ls.report.sentences import milliseconds, percent


def heat(inspection: Inspection) -> list[dict[str, Any]]:
    shares = inspection.profile.run_shares if inspection.profile else {}
    current = {line: hot.share for line, hot in inspection.hot_lines.items()}
    stale = {line: shares.get(cost.key, 0.0) for line, cost in inspection.stale_costs.items()}
    return [
        {"line": line, "share": share, "stale": line in stale}
        for line, share in {**current, **stale}.items()
    ]


def inlay_hints(columns: Columns, view: View, inspection: Inspection) -> list[types.InlayHint]:
    if (profile := inspection.profile) is None:
        return []
    source, hints = inspection.source, []
    labels: dict[int, list[str]] = defaultdict(list)
    for line, hot in inspection.hot_lines.items():
        labels[line] += [hot.cost, percent(hot.share)]
    for line, cost in inspection.stale_costs.items():
        labels[line].append(markdown.brief_cost(cost, profile))
    for line, cost in {**inspection.line_costs, **inspection.stale_costs}.items():
        if cost.wait_ms and cost.wait_ms >= MIN_HOT_SHARE * profile.step_ms.mean:
            labels[line].append(f"waits {milliseconds(cost.wait_ms)}")
    for line, notes in inspection.notes.items():
        labels[line].extend(note.brief for note in notes if note.brief)
    for line, parts in labels.items():
        if parts and line in view.own_lines(source):
            label = ("stale: " if line in inspection.stale_costs else "") + " · ".join(parts)
            end = columns.range(source, source.line_span(line)).end
            hints.append(types.InlayHint(end, label, padding_left=True))
    return hints
