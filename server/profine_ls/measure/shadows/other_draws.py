"""Checks an edit that draws other random numbers from the same distribution.

Shadow calls test the units that draw. A third version, which has the baseline's text of those
units and the rest of the edit, then faces the whole check. If the rewrite gives its rows in another
order, that version shuffles them, and so passes only if the training does not mind that.
"""

import ast
from collections.abc import Sequence
from dataclasses import replace

from profine_ls.comparison.coverage import Change
from profine_ls.comparison.equivalence import Claim
from profine_ls.measure.shadows.shadowing import Shadowing
from profine_ls.probe.host.station import PROBE_NAME
from profine_ls.probe.wire.shadows import Judged, Unit
from profine_ls.source.edits import unchanged_lines
from profine_ls.source.parsing import parse
from profine_ls.source.statements import first_line
from profine_ls.source.text import FileLine, Lines, SourceFile
from profine_ls.source.versions import Version

_SHUFFLING = f'@__import__("{PROBE_NAME}.shadowing.rows").shadowing.rows.shuffling_its_rows'


def with_other_draws(shadowing: Shadowing) -> list[Judged]:
    """Return the units that draw other numbers from the same distribution."""
    return [each for each in shadowing.judged if each.status == "same_in_distribution"]


def changes_only_numbers(baseline: Version, shadowing: Shadowing) -> bool:
    """Return whether a unit that draws was not rewritten, but only given another rate or bound."""

    def form(version: Version, unit: Unit) -> list[str]:
        statements = unit.statements_in(parse(version.files[unit.file]))
        for node in (node for statement in statements for node in ast.walk(statement)):
            if isinstance(node, ast.Constant) and type(node.value) in (int, float):
                node.value = 0
        return list(map(ast.dump, statements))

    drawing = (e.rewritten for e in shadowing.outermost if e.calls and e.status != "same")
    return any(form(baseline, e.before) == form(shadowing.candidate, e.after) for e in drawing)


def with_the_baselines_draws(baseline: Version, shadowing: Shadowing) -> Version:
    """Undo the edit in the units that draw, and in helpers that only work with those."""
    outermost, undone = shadowing.outermost, with_other_draws(shadowing)
    # An edited unit that is in doubt may use the new helpers, so it must be compared with them.
    if all(each.status.startswith("same") for each in outermost):
        undone += [each for each in shadowing.judged if not each.status.startswith("same")]
    candidate = shadowing.candidate
    files = {
        path: _undone(baseline.files[path], candidate.files[path], own)
        for path in candidate.files
        if (own := [each for each in undone if each.rewritten.after.file == path])
    }
    return candidate.edited(candidate.name, files)


def claim_for_the_rest(
    claim: Claim, candidate: Version, rest: Version, lines_run: Sequence[FileLine]
) -> Claim:
    """Leave to the third version only the changes that have not run in the candidate itself."""
    kept = {
        (path, old): (path, new)
        for path, file in candidate.all_files.items()
        for old, new in unchanged_lines(file, rest.all_files[path]).items()
    }

    def moved(lines: Lines) -> Lines:
        return frozenset(kept[line] for line in lines if line in kept)

    def left(change: Change) -> Change:
        lines = change.in_candidate
        # Lines that only the candidate has cannot run, which line 0 stands for.
        lost = frozenset((path, 0) for path, _ in lines)
        return replace(change, in_candidate=moved(lines) or lost, shown_at=change.place)

    changes = [left(each) for each in claim.changes if each.in_candidate.isdisjoint(lines_run)]
    edited = list(filter(None, map(moved, claim.edited)))
    return replace(claim, changes=changes, edited=edited, unused=moved(claim.unused))


def _undone(before: SourceFile, after: SourceFile, units: Sequence[Judged]) -> SourceFile:
    old, lines = [_ended(line) for line in before.lines], [_ended(line) for line in after.lines]
    old_tree, new_tree = parse(before), parse(after)
    for judged in sorted(units, key=lambda each: -each.rewritten.after.first_line):
        was, now = judged.rewritten.before, judged.rewritten.after
        own = old[was.first_line - 1 : was.last_line]
        if judged.in_another_order:
            (function,) = was.statements_in(old_tree)
            indent = old[function.lineno - 1][: function.col_offset]
            own.insert(function.lineno - was.first_line, f"{indent}{_SHUFFLING}\n")
        lines[now.first_line - 1 : now.last_line] = own
    # The old text may need imports and helpers that the edit has dropped.
    known = {_identity(statement) for statement in new_tree.body}
    first = min(each.rewritten.after.first_line for each in units)
    top = max(first_line(each) for each in new_tree.body if first_line(each) <= first)
    for statement in reversed(old_tree.body):
        is_declared = isinstance(statement, ast.FunctionDef | ast.Import | ast.ImportFrom)
        if is_declared and _identity(statement) not in known:
            lines[top - 1 : top - 1] = old[first_line(statement) - 1 : statement.end_lineno]
    return after.with_text("".join(lines))


def _identity(statement: ast.stmt) -> str:
    return getattr(statement, "name", None) or ast.dump(statement)


def _ended(line: str) -> str:
    return line if line.endswith(("\n", "\r")) else f"{line}\n"
