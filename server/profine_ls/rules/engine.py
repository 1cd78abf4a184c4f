"""Runs the rules, and applies their fixes."""

import ast
import importlib.util
import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from profine_ls.reading.module import Module
from profine_ls.reading.program import Program
from profine_ls.reading.syntax import lines_of
from profine_ls.records.analysis import FindingEntry
from profine_ls.rules.base import Finding, Fix, Rule
from profine_ls.settings.tables import Optimization
from profine_ls.source.text import SourceFile, Span

_log = logging.getLogger(__name__)
_IGNORE = re.compile(r"#\s*profine:\s*ignore(?:\[([^\]]*)\])?")


@dataclass(frozen=True)
class Issue:
    """A finding, with its catalog entry."""

    rule: str
    entry: Optimization
    finding: Finding

    @property
    def path(self) -> str:
        return self.finding.module.path

    @property
    def span(self) -> Span:
        return self.finding.module.source.span(self.finding.node)

    @property
    def fixable(self) -> bool:
        return isinstance(self.finding.fix, Fix)

    @property
    def message(self) -> str:
        declined = "" if self.fixable else f" No automatic fix: {self.finding.fix}."
        return self.finding.message + declined

    @property
    def cost_lines(self) -> frozenset[tuple[str, int]]:
        if self.finding.cost_lines is not None:
            return self.finding.cost_lines
        return frozenset((self.path, line) for line in lines_of(self.finding.node))

    def to_entry(self) -> FindingEntry:
        return FindingEntry(
            rule=self.rule,
            file=self.path,
            line=self.span.start.line,
            column=self.span.start.column + 1,
            message=self.message,
            fixable=self.fixable,
            edit_class=self.entry.edit_class,
        )


@cache
def rule_for(name: str) -> Rule | None:
    """A catalog entry's rule is the `RULE` in the file of the same name."""
    module = f"{__package__}.{name}"
    if not name.isidentifier() or importlib.util.find_spec(module) is None:
        return None
    rule: Rule | None = getattr(importlib.import_module(module), "RULE", None)
    return rule


def find_issues(
    program: Program, catalog: Mapping[str, Optimization], paths: Collection[str] | None = None
) -> list[Issue]:
    issues = []
    for path in program.modules.keys() if paths is None else program.modules.keys() & paths:
        module = program.modules[path]
        if not module.imports_library("torch"):
            continue
        for rule in filter(None, map(rule_for, catalog)):
            try:
                found = list(rule.find(program, module))
            except Exception as error:  # one rule's fault must not silence the others
                _log.warning("The rule %s failed on %s: %r", rule.id, path, error)
                continue
            issues += [
                Issue(rule.id, catalog[rule.id], finding)
                for finding in found
                if not _is_silenced(module, finding.node, rule.id)
            ]
    return sorted(issues, key=lambda issue: (issue.path, issue.span))


def apply_fixes(issues: Iterable[Issue]) -> dict[str, SourceFile]:
    """The changed files. A fix that overlaps an earlier one is left for another pass."""
    from profine_ls.rules.rewriting import rewrite  # libcst is slow to import

    fixes: dict[Module, list[Fix]] = defaultdict(list)
    taken: set[ast.AST] = set()
    for issue in issues:
        if isinstance(fix := issue.finding.fix, Fix):
            changed = (*fix.replacements, *fix.new_keywords, *fix.unwrapped_calls, *fix.removals)
            touched = {node for top in changed for node in ast.walk(top) if hasattr(node, "lineno")}
            if taken.isdisjoint(touched):
                taken |= touched
                fixes[issue.finding.module].append(fix)
    return {module.path: rewrite(module, own) for module, own in fixes.items()}


def _is_silenced(module: Module, node: ast.expr | ast.stmt, rule: str) -> bool:
    comments = (_IGNORE.search(module.source.line(line)) for line in lines_of(node))
    return any(
        comment[1] is None or rule in re.split(r"[\s,]+", comment[1])
        for comment in comments
        if comment
    )
