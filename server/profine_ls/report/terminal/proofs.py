"""A benchmark and a search as terminal output: the answer, the diff, what is left, what is next."""

from collections.abc import Iterator

from profine_ls.records.changes import BenchmarkRecord, OptimizeRecord
from profine_ls.report import llm, sentences
from profine_ls.report.facts import Labelled, benchmark_facts, proof_in_brief
from profine_ls.report.profile_view import ProfileView
from profine_ls.report.terminal.profile import line_table
from profine_ls.report.terminal.stages import Output, diff, labelled, plain, usage

_VERDICT_STYLES = {"faster": "bold green", "slower": "bold red", "incorrect": "bold red"}
_LINES, _REASONS = 3, 3  # Further edits that were left out are only named.


def benchmark(record: BenchmarkRecord, in_full: bool) -> Output:
    yield plain(sentences.benchmark_summary(record), _VERDICT_STYLES.get(record.verdict, "bold"))
    sides = [("Before", record.baseline.name), ("After", record.candidate.name)]
    yield ""
    yield labelled(benchmark_facts(record) if in_full else [*sides, *proof_in_brief(record)])


def optimize(record: OptimizeRecord, profiled: ProfileView, in_full: bool) -> Output:
    proof = record.benchmark
    style = _VERDICT_STYLES.get(proof.verdict, "bold") if proof else "bold"
    yield from (plain(sentences.optimize_result(record), style), "")
    if record.diff:
        yield diff(record.diff)
    elif profiled.hot_lines and not record.accepted:
        yield from (line_table(profiled, profiled.hot_lines[:_LINES]), "")
    rows = [*_kept(record, profiled)]
    rows += (benchmark_facts if in_full else proof_in_brief)(proof) if proof else ()
    rows += _left_out(record, in_full)
    yield from [labelled(rows)] if rows else ()
    yield from usage(record.llm)
    yield from map(plain, filter(None, [sentences.undecided(record), sentences.uncovered(record)]))


def _kept(record: OptimizeRecord, profiled: ProfileView) -> Labelled:
    for top in profiled.hot_lines[:1] if record.accepted else ():
        share = f"{sentences.percent(top.share)} of the {profiled.profile.whole}"
        yield "Slowest", f"{top} took {share}: {profiled.source_of(top)}"
    for kept in record.accepted:
        scope = " on the whole run" if kept.of_whole_run else ""
        is_one_of_several = kept.gain is not None and len(record.accepted) > 1
        gain = f", roughly {kept.gain:.2f}×{scope} in a quick timing" if is_one_of_several else ""
        yield "Kept", f"{kept.title} [{kept.rule}]{gain}"
        yield from (("", note) for note in (llm.edit_notes(kept.llm) if kept.llm else ()))


def _left_out(record: OptimizeRecord, in_full: bool) -> Iterator[tuple[str, str]]:
    """List what was tried in vain, and first what may well be right."""
    tried = sorted((e for e in record.rejected if e.was_tried), key=lambda e: not e.unverified)
    untried = [edit for edit in record.rejected if not edit.was_tried]
    for edit in [*tried, *untried] if in_full else tried[:_REASONS]:
        advice = f". `edit --optimization {edit.rule}` writes it" if edit.unverified else ""
        label = "Unverified" if edit.unverified else "Left out" if edit.was_tried else "Not tried"
        yield label, f"{edit.rule}: {edit.reason}{advice}"
    if not in_full and tried[_REASONS:]:
        yield "Left out", ", ".join(edit.rule for edit in tried[_REASONS:])
    if not in_full and untried:
        yield "Not tried", f"{sentences.counted(len(untried), 'known edit')}; -v says why"
