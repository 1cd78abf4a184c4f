"""Applies fixes, and finds again after each round, since one edit changes what the next sees."""

import ast
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from profine_ls.errors import ProfineError
from profine_ls.rules.base import Fix, Module, Program
from profine_ls.rules.engine import Issue, find_issues
from profine_ls.source.text import SourceFile

_MAX_ROUNDS_PER_RULE = 8


@dataclass
class Fixed:
    program: Program  # This is the program after the edits.
    files: dict[str, SourceFile] = field(default_factory=dict)
    issues: list[Issue] = field(default_factory=list)
    errors: list[ProfineError] = field(default_factory=list)


def apply_fixes(issues: Iterable[Issue]) -> dict[str, SourceFile]:
    """Return the changed files. A fix that overlaps an earlier one is left for another round."""
    return _rewritten(_compatible(issues))


def fix_all(
    program: Program,
    issues: Sequence[Issue],
    order: Iterable[str],
    paths: Collection[str] | None = None,
    is_wanted: Callable[[Issue], bool] = lambda _: True,
) -> Fixed:
    """Apply the issues' rules in `order`, in the issues' files. Only `paths` may change."""
    fixed = Fixed(program)
    entries = {issue.rule: issue.entry for issue in issues}
    for rule in filter(entries.__contains__, order):
        entry = entries[rule]
        pending = {issue.path for issue in issues if issue.rule == rule and issue.fixable}
        pending -= {issue.path for issue in fixed.issues if entry.excludes(issue.entry)}
        for _ in range(_MAX_ROUNDS_PER_RULE):
            found = find_issues(fixed.program, {rule: entry}, sorted(pending), [rule])
            allowed = [
                issue
                for issue in found
                if paths is None or all(module.path in paths for module, _ in _parts(issue))
                if is_wanted(issue)
            ]
            changed = _fix_round(fixed, _compatible(allowed))
            # Only what had to wait is tried again, or a batch would keep doubling.
            done = set(map(id, fixed.issues))
            pending = {issue.path for issue in allowed if issue.fixable and id(issue) not in done}
            pending -= {error.file for error in fixed.errors}
            if not changed or not pending:
                break
    return fixed


def _fix_round(fixed: Fixed, issues: list[Issue]) -> bool:
    """Apply the fixes and tell whether a file changed. A file that fails holds up no other."""
    changed: dict[str, SourceFile] = {}
    by_path = defaultdict(list)
    for issue in issues:
        by_path[issue.path].append(issue)
    for own in by_path.values():
        if any(module.path in changed for issue in own for module, _ in _parts(issue)):
            continue
        try:
            if rewritten := _rewritten(own):
                changed |= rewritten
                fixed.issues += own
        except ProfineError as error:
            fixed.errors.append(error)
    if not changed:
        return False
    fixed.files |= changed
    fixed.program = fixed.program.revised(changed)
    return True


def _parts(issue: Issue) -> Iterator[tuple[Module, Fix]]:
    if isinstance(fix := issue.finding.fix, Fix):
        parts = [(issue.finding.module, fix)]
        for _, part in parts:
            parts += part.elsewhere.items()
        yield from parts


def _compatible(issues: Iterable[Issue]) -> list[Issue]:
    chosen = []
    taken: set[ast.AST] = set()
    for issue in issues:
        touched = {node for _, fix in _parts(issue) for node in _touched(fix)}
        if issue.fixable and taken.isdisjoint(touched):
            taken |= touched
            chosen.append(issue)
    return chosen


def _touched(fix: Fix) -> Iterator[ast.AST]:
    yield from fix.beside
    for top in fix.rewritten:
        yield from (node for node in ast.walk(top) if hasattr(node, "lineno"))


def _rewritten(issues: list[Issue]) -> dict[str, SourceFile]:
    from profine_ls.rules.rewriting.files import rewrite  # Importing libcst is slow.

    fixes: dict[Module, Fix] = defaultdict(Fix)
    for issue in issues:
        for module, fix in _parts(issue):
            fixes[module] |= fix
    created = {path: text for fix in fixes.values() for path, text in fix.new_files.items()}
    settings = {key: text for fix in fixes.values() for key, text in fix.settings.items()}
    files = {module.path: rewrite(module, fix) for module, fix in fixes.items()}
    changed = {m.path: files[m.path] for m in fixes if files[m.path].text != m.source.text}
    for key in sorted(settings, key=lambda key: -key.start):
        text = changed.get(key.file.path, key.file).text
        edited = text[: key.start] + settings[key] + text[key.end :]
        changed[key.file.path] = key.file.with_text(edited)
    return changed | {path: SourceFile(path, text) for path, text in created.items()}
