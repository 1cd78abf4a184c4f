"""Records as terminal output. The user's text is never read as markup or as control codes."""

import re
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from profine_ls.records.analysis import (
    ArchitectureRecord,
    BottleneckReport,
    CheckRecord,
    FindingEntry,
    SuggestionReport,
)
from profine_ls.records.base import EditClass
from profine_ls.records.changes import BenchmarkRecord, ChangeManifest, OptimizeRecord
from profine_ls.report import sentences
from profine_ls.report.facts import benchmark_facts, observed_facts
from profine_ls.report.sentences import milliseconds, percent
from profine_ls.source.text import split_lines

View = Iterator[RenderableType]

_CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_VERDICT_STYLES = {"faster": "bold green", "slower": "bold red", "incorrect": "bold red"}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def printable(text: str) -> str:
    return _CONTROL_CODES.sub("\ufffd", text.replace("\r\n", "\n"))


def plain(text: object, style: str = "") -> Text:
    return Text(printable(str(text)), style=style)


def architecture(record: ArchitectureRecord) -> View:
    table = new_table("Part", "Found", "Where", "In the profile" if record.observed else "")
    for loop in record.training_loops:
        table.add_row("training loop", "", plain(loop))
    parts = {
        "model": record.models,
        "optimizer": record.optimizers,
        "loader": record.loaders,
        "precision": record.precision,
        "distributed": record.distributed,
        "compilation": record.compilation,
    }
    for label, components in parts.items():
        for component in components:
            used = {True: "used", False: "not used", None: ""}[component.confirmed]
            table.add_row(label, plain(component.name), plain(component), used)
    yield plain(f"Read {record.script}: {sentences.counted(len(record.files), 'file')}.", "bold")
    yield table if table.rows else plain("No part of a training script was found.")
    if record.observed:
        yield from (plain(f"Observed: {fact}") for fact in observed_facts(record.observed))


def bottlenecks(report: BottleneckReport) -> View:
    yield plain(report.summary, "bold")
    for limit in report.limits:
        saving = f"fixing it saves at most {milliseconds(limit.max_saving_ms)} a step"
        yield plain(
            f"{limit.bound.replace('_', ' ').capitalize()}: {percent(limit.share)}; {saving}."
        )
        yield plain(f"  Evidence: {'; '.join(limit.evidence)}.")
        yield plain(f"  Lines: {', '.join(map(str, limit.lines))}")
    yield plain("The costliest lines", "bold")
    for found in report.bottlenecks:
        yield plain(f"  {found}: {sentences.cost(found.cost_ms, found.share)}. {found.reason}")


def suggestions(report: SuggestionReport) -> View:
    if not report.suggestions:
        yield plain("No rule applies to this script.")
    optional = [found for found in report.suggestions if found.level == "on_request"]
    for found in (found for found in report.suggestions if found not in optional):
        yield plain(f"{found.rank}. {found.title} [{found.rule}]", "bold")
        if found.no_effect:
            yield plain(f"   No effect here: {found.no_effect}.", "dim")
        elif found.cost_ms is not None and found.share is not None:
            subject = "It acts on" if found.whole_step else "Its lines cost"
            yield plain(f"   {subject} {sentences.cost(found.cost_ms, found.share)}.")
        yield from (plain(f"   {finding}: {finding.message}") for finding in found.findings)
    if usable := [f"{found.rank}. {found.rule}" for found in optional if not found.no_effect]:
        yield plain(f"On request: {', '.join(usable)}.", "dim")
    if report.suggestions and report.run_id is None:
        yield plain("Nothing was measured. Profile the script to rank these by cost.", "yellow")


def manifest(record: ChangeManifest, folder: str) -> View:
    if record.diff:
        yield diff(record.diff)
    yield from (plain(f"Applied {edit.rule}: {edit.title}.") for edit in record.applied)
    yield from (plain(f"Skipped {edit.rule}: {edit.reason}.", "dim") for edit in record.skipped)
    written = f"The edited copies are in {folder}; your own files are unchanged."
    yield plain(written if record.applied else "There was nothing to edit.", "bold")


def benchmark(record: BenchmarkRecord, summary: str | None = None) -> View:
    style = _VERDICT_STYLES.get(record.verdict, "bold")
    yield plain(summary or sentences.benchmark_summary(record), style)
    yield from (plain(f"  {label}: {text}") for label, text in benchmark_facts(record))


def optimize(record: OptimizeRecord, folder: str) -> View:
    if record.diff:
        yield diff(record.diff)
    for kept in record.accepted:
        gain = "" if kept.gain is None else f" (about {kept.gain:.2f}×)"
        yield plain(f"Kept {kept.rule}: {kept.title}{gain}.")
    for edit in record.rejected:
        yield plain(sentences.rejection(edit), "yellow" if edit.unverified else "dim")
    yield ""
    if record.benchmark is None:
        yield plain(sentences.optimize_summary(record), "bold")
        return
    yield from benchmark(record.benchmark, sentences.optimize_summary(record))
    pending = f"Your files are unchanged. The edited copies and the patch are in {folder}."
    yield plain("The edits were written to your files." if record.applied else pending)


def check(record: CheckRecord) -> View:
    yield from (_finding(finding) for finding in record.findings)
    if record.fixed:
        yield plain(f"Fixed {sentences.counted(len(record.fixed), 'finding')}.", "bold")
    classes = [finding.edit_class for finding in record.findings if finding.fixable]
    exact = classes.count(EditClass.EXACT)
    unsafe = len(classes) - exact - classes.count(EditClass.CHANGES_TRAINING)
    counts = {"--fix": exact, "--fix --unsafe-fixes": unsafe}
    offers = "".join(f", {count} fixable with {flags}" for flags, count in counts.items() if count)
    if record.findings or not record.errors:
        yield plain(f"{sentences.counted(len(record.findings), 'finding')}{offers}.", "bold")


def diff(patch: str) -> Text:
    text = Text()
    for line in split_lines(printable(patch)):
        is_header = line.startswith(("--- ", "+++ "))
        text.append(line, "bold" if is_header else _DIFF_STYLES.get(line[0], ""))
    return text


def _finding(finding: FindingEntry) -> Text:
    place = plain(f"{finding}:{finding.column}: ", "bold")
    colour = "yellow" if finding.level == "warning" else "cyan"
    return place + plain(f"{finding.rule} ", colour) + plain(finding.message)


def new_table(*headers: str, right_aligned: Sequence[str] = ()) -> Table:
    table = Table(box=None, header_style="dim", padding=(0, 2, 0, 0), pad_edge=False)
    for header in headers:
        is_last = header == headers[-1]
        justify = "right" if header in right_aligned else "left"
        table.add_column(header, justify=justify, no_wrap=not is_last)  # type: ignore[arg-type]
    return table
