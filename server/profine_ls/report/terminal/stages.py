"""Records as terminal output. The user's text is never read as markup or as control codes."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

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
from profine_ls.records.changes import AppliedEdit, ChangeManifest
from profine_ls.records.llm import Explanation, LineExplanation, LlmUse
from profine_ls.report import llm, sentences
from profine_ls.report.facts import observed_facts
from profine_ls.report.sentences import milliseconds, percent
from profine_ls.source.text import printable, split_lines

Output = Iterator[RenderableType]

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def plain(text: object, style: str = "") -> Text:
    return Text(printable(str(text)), style=style)


def architecture(record: ArchitectureRecord) -> Output:
    table = new_table("Part", "Found", "Where", "In the profile" if record.observed else "")
    for loop in record.training_loops:
        table.add_row("training loop", "", plain(loop))
    for label, components in record.components.items():
        for component in components:
            used = {True: "used", False: "not used", None: ""}[component.confirmed]
            table.add_row(label, plain(component.name), plain(component), used)
    for part in record.llm_parts:
        label = f"{part.kind.replace('_', ' ')} (says the LLM)"
        table.add_row(label, plain(part.name), plain(part))
    yield plain(f"Read {record.script}: {sentences.counted(len(record.files), 'file')}.", "bold")
    yield table if table.rows else plain("No part of a training script was found.")
    if record.observed:
        yield from (plain(f"Observed: {fact}") for fact in observed_facts(record.observed))
    yield from usage(record.llm)


def bottlenecks(report: BottleneckReport) -> Output:
    yield plain(report.summary, "bold")
    for limit in report.limits:
        saving = f"fixing it saves at most {milliseconds(limit.max_saving_ms)} a step"
        yield plain(
            f"{limit.bound.replace('_', ' ').capitalize()}: {percent(limit.share)}; {saving}."
        )
        yield plain(f"  Evidence: {'; '.join(limit.evidence)}.")
        separator = "; " if any(line.cell for line in limit.lines) else ", "
        yield plain(f"  Lines: {separator.join(map(str, limit.lines))}")
    yield plain("The costliest lines", "bold")
    for found in report.bottlenecks:
        yield plain(f"  {found}: {sentences.cost(found.cost_ms, found.share)}. {found.reason}")
    yield from _explanation(report.llm_explanation, report.llm)


def line_explanation(record: LineExplanation) -> Output:
    yield plain(llm.measured(record), "bold")
    yield from _explanation(record.llm_explanation, record.llm)


def suggestions(report: SuggestionReport) -> Output:
    if not report.suggestions:
        yield plain("No rule applies to this script.")
    optional = [f for f in report.suggestions if f.level == "on_request" and not f.always_listed]
    small = [f for f in report.suggestions if f.is_small and f not in optional and not f.no_effect]
    for found in (found for found in report.suggestions if found not in (*optional, *small)):
        yield plain(f"{found.rank}. {found.title} [{found.rule}]", "bold")
        if any(finding.fix_level == "needs_proof" for finding in found.findings):
            yield plain(
                "   Its fix needs proof: `optimize` tries it, or `edit` and `benchmark`.", "dim"
            )
        if found.no_effect:
            yield plain(f"   No effect here: {found.no_effect}.", "dim")
        elif found.cost_ms is not None and found.share is not None:
            yield plain(f"   {sentences.worth(found, report.whole)}")
        yield from (plain(f"   {finding}: {finding.message}") for finding in found.findings)
        if found.llm_reason:
            yield plain(f"   The LLM says: {found.llm_reason}", "italic")
        if found.against_prefs:
            yield plain("   By the LLM's reading, your preferences rule it out.", "yellow")
    if usable := [f"{found.rank}. {found.rule}" for found in optional if not found.no_effect]:
        yield plain(f"On request: {', '.join(usable)}.", "dim")
    if small:
        names = ", ".join(f"{found.rank}. {found.rule}" for found in small)
        yield plain(f"Under 1% of the step each: {names}.", "dim")
    absent = defaultdict(list)
    for skipped in report.not_suggested if report.run_id else ():
        absent[skipped.reason].append(skipped.rule)
    for reason, rules in absent.items():
        yield plain(f"Not suggested, {', '.join(rules)}: {reason}.", "dim")
    if report.run_id is None:
        advice = (
            "Profile the script to rank these by cost, and to find what its text does not show."
        )
        yield plain(f"Nothing was measured. {advice}", "yellow")
    for spot in report.hot_spots:
        cost = sentences.measured_cost(spot.cost_ms, spot.share, spot.whole)
        asking = f"`edit --optimization {spot}` asks the LLM to rewrite it"
        yield plain(f"No rule covers the code around {spot}: {cost}. {asking}.")
    if any(found.rank_by_cost for found in report.suggestions):
        yield plain("The LLM chose this order. The costs are measured.", "dim")
    yield from usage(report.llm)


def manifest(record: ChangeManifest, folder: str) -> Output:
    if record.diff:
        yield diff(record.diff)
    for applied in record.applied:
        yield plain(f"Applied {applied.rule}: {applied.title}.")
        yield from _authorship(applied)
    if record.arguments is not None:
        yield plain(sentences.needs_arguments(record.arguments), "bold")
    yield from (plain(f"Skipped {edit.rule}: {edit.reason}.", "dim") for edit in record.skipped)
    written = f"The edited copies are in {folder}; your own files are unchanged."
    yield plain(written if record.applied else "There was nothing to edit.", "bold")
    if any(applied.llm for applied in record.applied):
        yield plain("The LLM's edits have not been run. Read them, then benchmark.", "yellow")
    yield from usage(record.llm)


def check(record: CheckRecord) -> Output:
    yield from (_finding(finding) for finding in record.findings)
    for hint in record.hints:
        yield plain(
            f"{hint}: {hint.message} Run `profine profile {shlex.quote(hint.file)}`.", "dim"
        )
    if record.fixed:
        yield plain(f"Fixed {sentences.counted(len(record.fixed), 'finding')}.", "bold")
    classes = [f.edit_class for f in record.findings if f.fix_level in ("safe", "unsafe")]
    exact = classes.count(EditClass.EXACT)
    unsafe = len(classes) - exact - classes.count(EditClass.CHANGES_TRAINING)
    counts = {"--fix": exact, "--fix --unsafe-fixes": unsafe}
    offers = "".join(f", {count} fixable with {flags}" for flags, count in counts.items() if count)
    if unproven := [finding.fix_level for finding in record.findings].count("needs_proof"):
        offers += f", {unproven} for `optimize` to try"
    if record.findings or not record.errors:
        yield plain(f"{sentences.counted(len(record.findings), 'finding')}{offers}.", "bold")


def diff(patch: str) -> Text:
    text = Text()
    for line in split_lines(printable(patch)):
        is_header = line.startswith(("--- ", "+++ "))
        text.append(line, "bold" if is_header else _DIFF_STYLES.get(line[0], ""))
    return text


def _explanation(explanation: Explanation | None, use: LlmUse | None) -> Output:
    if explanation and use:
        yield plain(llm.attribution(use), "bold")
        yield from (plain(f"  {line}", "italic") for line in llm.explanation_lines(explanation))
    yield from usage(use)


def _authorship(edit: AppliedEdit) -> Output:
    yield from (plain(f"  {note}") for note in (llm.edit_notes(edit.llm) if edit.llm else ()))


def usage(use: LlmUse | None) -> Output:
    if use:
        yield plain(llm.usage(use), "dim")


def _finding(finding: FindingEntry) -> Text:
    column = f", column {finding.column}" if finding.cell else f":{finding.column}"
    place = plain(f"{finding}{column}: ", "bold")
    colour = "yellow" if finding.level == "warning" else "cyan"
    return place + plain(f"{finding.rule} ", colour) + plain(finding.message)


def new_table(*headers: str, right_aligned: Sequence[str] = ()) -> Table:
    table = Table(box=None, header_style="dim", padding=(0, 2, 0, 0), pad_edge=False)
    for header in headers:
        is_last = header == headers[-1]
        justify = "right" if header in right_aligned else "left"
        table.add_column(header, justify=justify, no_wrap=not is_last)  # type: ignore[arg-type]
    return table


def labelled(rows: Iterable[tuple[str, str]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in rows:
        table.add_row(plain(label, "dim"), plain(text))
    return table
