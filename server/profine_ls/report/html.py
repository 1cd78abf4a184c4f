"""A report as one page, without scripts or outside resources, for a browser or a webview."""

from collections.abc import Callable

import jinja2

from profine_ls.profiles.bottlenecks import explain, interpret
from profine_ls.report import charts, facts, sentences
from profine_ls.report.contents import Report
from profine_ls.source.text import split_lines

# Gives the address that opens a file at a line.
Linker = Callable[[str, int], str]


def render(report: Report, link: Linker | None = None) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        ms=sentences.milliseconds, percent=sentences.percent, size=sentences.size
    )
    helpers = {"sentences": sentences, "facts": facts, "explain": explain, "lines_in": split_lines}
    templates.globals.update(helpers, report=report, link=link)
    diagnosis = interpret(report.profile).summary if report.profile else None
    return templates.get_template("report.html").render(diagnosis=diagnosis, charts=_charts(report))


def _charts(report: Report) -> dict[str, str]:
    drawn: dict[str, str] = {}
    profile, benchmark = report.profile, report.benchmark
    if benchmark and any(loss is not None for loss in benchmark.baseline.losses):
        sides = {"Before": benchmark.baseline, "After": benchmark.candidate}
        curves = {name: list(enumerate(side.losses, 1)) for name, side in sides.items()}
        drawn["losses"] = charts.line_chart(curves, "Step", "Loss", from_zero=False)
    if profile and profile.chronology and len(profile.chronology.memory) > 1:
        held = [(ms, size / 1e6) for ms, size in profile.chronology.memory]
        drawn["memory"] = charts.line_chart({"Memory": held}, "Milliseconds into the step", "MB")
    if profile and len(profile.steps_ms) > 1:
        drawn["steps"] = charts.line_chart(
            {"Step": list(enumerate(profile.steps_ms, 1))}, "Timed step", "ms"
        )
    return drawn
