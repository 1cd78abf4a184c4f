"""A report as Markdown, short enough for a pull request."""

import re
from collections.abc import Iterator, Sequence

from profine_ls.report import facts, gate, markdown, sentences, sweeps, watching
from profine_ls.report.contents import Report

_MAX_DIFF = 40_000  # This counts characters, of which a GitHub comment holds 65,536.


def render(report: Report) -> str:
    parts = [f"### {escape(report.script)}"]
    if report.benchmark and report.benchmark.gate:
        parts.append(f"**{escape(gate.decision(report.benchmark, report.benchmark.gate))}**")
    parts += [
        f"**{escape(report.verdict)}**",
        *_changes(report),
        *_profile(report),
        *_sweep(report),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _changes(report: Report) -> Iterator[str]:
    if proof := report.benchmark:
        if proof.slower_lines:
            yield _table(gate.LINE_HEADERS, list(map(gate.line_cells, proof.slower_lines)))
        yield from map(escape, gate.remarks(proof))
        yield "\n".join(
            f"- {label}: {escape(text)}" for label, text in facts.benchmark_facts(proof)
        )
    if report.search and report.search.accepted:
        gains = [(e.title, f"{e.gain:.2f}×" if e.gain else "") for e in report.search.accepted]
        yield _table(("Edit", "Gain, roughly"), gains)
    if proof and len(proof.diff) > _MAX_DIFF:
        yield "The diff is too long to show here."
    elif proof and proof.diff:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", proof.diff))])
        yield f"{fence}diff\n{proof.diff.rstrip()}\n{fence}"


def _profile(report: Report) -> Iterator[str]:
    if (profile := report.profile) is None:
        return
    yield escape(f"{sentences.step_with_mean(profile)} on the {sentences.machine(profile)}.")
    notes = watching.notes_of(report.watch) if report.watch else ()
    yield from (escape(f"{note}.") for note in notes)
    yield from map(escape, profile.warnings)
    rows = [
        (
            str(line),
            sentences.percent(line.share),
            line.cost,
            report.view.source_of(line),
        )
        for line in report.view.hot_lines
    ]
    yield _table(("Line", f"Share of the {profile.whole}", "Cost", "Source"), rows) if rows else ""


def _sweep(report: Report) -> Iterator[str]:
    if (record := report.sweep) is None:
        return
    headers = sweeps.headers(record)
    rows = []
    for row in record.rows:
        cells = sweeps.cells(record, row)
        cells += [""] * (len(headers) - len(cells))
        rows.append((*cells, sweeps.remark(row)))
    yield escape(f"On the {sentences.device(record.environment)}.")
    yield from map(escape, record.warnings)
    yield _table((*map(escape, headers), ""), rows)
    yield "\n".join(f"- {label}: {escape(text)}" for label, text in sweeps.facts(record))


def _table(headers: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    cells = [headers, ("---",) * len(headers), *(tuple(map(escape, row)) for row in rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def escape(text: str) -> str:
    """Escape Markdown, and keep an @, as in a decorator or main@{1}, from mentioning a user."""
    return markdown.escape(text).replace("@", "@\u200b")
