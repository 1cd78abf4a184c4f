"""Runs the rules."""

import ast
import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from profine_ls.analysis.facts import StepFacts, facts_of
from profine_ls.analysis.python.program import Located
from profine_ls.analysis.python.rebinding import names_are_certain
from profine_ls.analysis.python.syntax import lines_of, own_lines
from profine_ls.analysis.steps import why_no_step
from profine_ls.analysis.training_code import LIBRARIES
from profine_ls.records.analysis import FixLevel
from profine_ls.records.base import EditClass, Location
from profine_ls.records.cells import reason_with_cell
from profine_ls.rules.base import Finding, Fix, Lint, Module, Program, Reason, Rule, because
from profine_ls.rules.options import (
    option_findings,
    option_that_is_off,
    switching_code,
    written_option_findings,
)
from profine_ls.rules.registry import rule_for
from profine_ls.rules.run_arguments import OtherArguments
from profine_ls.rules.silencing import is_silenced
from profine_ls.settings.tables import Optimization
from profine_ls.source.statements import words_in
from profine_ls.source.text import Lines, Span

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Issue:
    """This is a finding, with its catalog entry."""

    rule: str
    entry: Optimization
    finding: Finding
    program: Program

    @property
    def path(self) -> str:
        return self.finding.module.path

    @property
    def span(self) -> Span:
        source, node = self.finding.module.source, self.finding.node
        is_whole = own_lines(node) == lines_of(node)
        return source.span(node) if is_whole else source.line_span(node.lineno)

    @property
    def fixable(self) -> bool:
        return isinstance(self.finding.fix, Fix)

    @property
    def arguments(self) -> list[str] | None:
        """Return the script's new arguments, if the fix changes those instead of a file."""
        fix = self.finding.fix
        return fix.arguments if isinstance(fix, OtherArguments) else None

    @cached_property
    def fix_level(self) -> FixLevel | None:
        if not self.fixable:
            return None
        if self.entry.kind != "lint":  # A run saw only one path through the code.
            return "needs_proof"
        if self.entry.edit_class is EditClass.EXACT:
            is_safe = self.finding.is_safe and names_are_certain(self.program, self.finding.module)
            return "safe" if is_safe else "needs_proof"
        return "needs_proof" if self.finding.needs_proof else "unsafe"

    @property
    def obstacle(self) -> Reason | None:
        if not isinstance(self.finding.fix, Reason):
            return None
        return reason_with_cell(self.finding.fix, self.finding.module.source, self.program.sources)

    @property
    def place(self) -> Location:
        """Return the statement that must have run for the fix to count as tested."""
        return Location(
            file=self.path, line=self.finding.module.statement_of(self.finding.node).lineno
        )

    @property
    def cost_lines(self) -> Lines:
        if self.finding.cost_lines is not None:
            return self.finding.cost_lines
        return frozenset((self.path, line) for line in lines_of(self.finding.node))


def find_issues(
    program: Program,
    catalog: Mapping[str, Optimization],
    paths: Collection[str] | None = None,
    requested: Collection[str] = (),
) -> list[Issue]:
    """Run the rules that are `requested` or shown by default.

    Only a profile can tell whether a suggestion is worth reading, so it waits for one.
    """
    shown = ("warning", "suggestion") if program.profile else ("warning",)
    wanted = [name for name, entry in catalog.items() if entry.level in shown or name in requested]
    issues = [
        Issue(name, catalog[name], finding, program)
        for path in (program.modules if paths is None else paths)
        if (module := program.modules.get(path))
        if module.imports_library(*LIBRARIES) or facts_of(program, module)
        for name in wanted
        for finding in _guarded_findings(name, catalog[name], program, module)
        if not _is_in_a_test(module, finding.node) and not is_silenced(module, finding.node, name)
    ]
    return sorted(issues, key=lambda issue: (issue.path, issue.span))


def why_nothing_was_found(program: Program, name: str, entry: Optimization) -> Reason:
    rule, facts = rule_for(name, entry), facts_of(program)
    if isinstance(rule, Lint):
        return because("no_match")
    if entry.kind == "transformation":
        return because("only_in_a_search")
    if facts is None:
        return because("needs_profile")
    in_library = why_no_step(facts) if entry.is_main else None
    return _why_not(rule, entry, facts) or in_library or because("no_match")


def _guarded_findings(
    name: str, entry: Optimization, program: Program, module: Module
) -> list[Finding]:
    try:
        return _findings(name, entry, program, module)
    except Exception as error:  # One rule's fault must not silence the others.
        _log.debug("The rule %s crashed on %s", name, module.path, exc_info=True)
        crash = because("rule_crashed", rule=name, error=repr(error))
        return [Finding(module, module.tree.body[0], "This file could not be checked.", crash)]


def _findings(name: str, entry: Optimization, program: Program, module: Module) -> list[Finding]:
    facts = facts_of(program, module)
    if facts is None and entry.kind != "lint":
        return []
    rule = rule_for(name, entry)
    if facts and isinstance(rule, Rule) and _why_not(rule, entry, facts):
        return []
    if facts and (option := option_that_is_off(facts, entry)):
        return list(option_findings(facts, module, entry, option))
    if isinstance(rule, Lint):
        return [*rule.find(program, module), *written_option_findings(module, entry)]
    return list(rule.find(facts, module)) if facts else []


def _why_not(rule: Rule, entry: Optimization, facts: StepFacts) -> Reason | None:
    turning_on = (Located(m, node) for m in facts.modules for node in switching_code(m, entry))
    if any(facts.is_new(*found) for found in turning_on):
        return because("edited_since_profile")
    return rule.why_not(facts)


def _is_in_a_test(module: Module, node: ast.AST) -> bool:
    owner = module.class_of(node)
    return owner is not None and "TestCase" in words_in(*owner.bases)
