"""A report as Markdown, short enough for a pull request."""

import re
from collections.abc import Iterator, Sequence

from profine_ls.report import facts, sentences
from profine_ls.report.contents import Report
from profine_ls.report.markdown import escape


def render(report: Report) -> str:
    parts = [f"### {escape(report.script)}", f"**{escape(report.verdict)}**"]
    return "\n\n".join(filter(None, [*parts, *_changes(report), *_profile(report)])) + "\n"


def _changes(report: Report) -> Iterator[str]:
    if proof := report.benchmark:
        yield "\n".join(
            f"- {label}: {escape(text)}" for label, text in facts.benchmark_facts(proof)
        )
    if report.search and report.search.accepted:
        gains = [(e.title, f"{e.gain:.2f}×" if e.gain else "") for e in report.search.accepted]
        yield _table(("Edit", "Gain, roughly"), gains)
    if proof and proof.diff:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", proof.diff))])
        yield f"{fence}diff\n{proof.diff.rstrip()}\n{fence}"


def _profile(report: Report) -> Iterator[str]:
    if (profile := report.profile) is None:
        return
    yield escape(f"{sentences.step_with_mean(profile)} on the {sentences.machine(profile)}.")
    yield from map(escape, profile.warnings)
    rows = [
        (
            str(line),
            sentences.percent(line.share),
            sentences.milliseconds(line.cost_ms),
            report.source_of(line.file, line.line),
        )
        for line in report.hot_lines
    ]
    yield _table(("Line", "Share", "Cost", "Source"), rows) if rows else ""


def _table(headers: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    cells = [headers, ("---",) * len(headers), *(tuple(map(escape, row)) for row in rows)]
    # A decorator must not mention a user.
    return "\n".join(f"| {' | '.join(row)} |" for row in cells).replace("@", "@\u200b")
