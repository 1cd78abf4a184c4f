"""Runs the rules."""

import ast
import logging
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from profine_ls.analysis.facts import facts_of
from profine_ls.analysis.frameworks import LIBRARIES
from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Program
from profine_ls.analysis.python.rebinding import names_are_certain
from profine_ls.analysis.python.syntax import lines_of, words_in
from profine_ls.analysis.requirements import Pins
from profine_ls.analysis.unused import UnusedCode
from profine_ls.analysis.workloads import (
    may_be_large,
    may_be_small,
    may_have_images,
    may_have_large_products,
)
from profine_ls.records.analysis import FixLevel, Level
from profine_ls.records.base import EditClass
from profine_ls.records.cells import reason_with_cell
from profine_ls.rules.base import Finding, Fix, Reason, Rule, because
from profine_ls.rules.registry import rule_for
from profine_ls.rules.run_arguments import OtherArguments
from profine_ls.rules.silencing import is_silenced, own_lines
from profine_ls.settings.tables import Optimization
from profine_ls.source.text import Span

_log = logging.getLogger(__name__)
_MODEL_KINDS = {
    "large_model": may_be_large,
    "large_products": may_have_large_products,
    "images": may_have_images,
    "small_model": may_be_small,
}


@dataclass(frozen=True)
class Issue:
    """A finding, with its catalog entry."""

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
    def level(self) -> Level:
        return "on_request" if self.finding.marginal else self.entry.level

    @property
    def fixable(self) -> bool:
        return isinstance(self.finding.fix, Fix)

    @property
    def arguments(self) -> list[str] | None:
        """Those with which the script would run, if the fix is to them."""
        fix = self.finding.fix
        return fix.arguments if isinstance(fix, OtherArguments) else None

    @cached_property
    def fix_level(self) -> FixLevel | None:
        if not self.fixable:
            return None
        if self.entry.edit_class is EditClass.EXACT:
            is_safe = self.finding.is_safe and names_are_certain(self.program, self.finding.module)
            return "safe" if is_safe else "needs_proof"
        if self.finding.needs_proof or not self._follows_from_the_text():
            return "needs_proof"
        return "unsafe"

    def _follows_from_the_text(self) -> bool:
        """A run saw one path through the code, so what rests on it must be tried first."""
        module = self.finding.module
        if facts_of(self.program, module) is None:
            return True
        text_only = self.program.analysis(Program.without_facts)
        found = _findings(rule_for(self.rule, self.entry), text_only, module)
        return any(other.fix == self.finding.fix for other in found)

    @property
    def obstacle(self) -> Reason | None:
        if not isinstance(self.finding.fix, Reason):
            return None
        return reason_with_cell(self.finding.fix, self.finding.module.source, self.program.sources)

    @property
    def cost_lines(self) -> frozenset[tuple[str, int]]:
        if self.finding.cost_lines is not None:
            return self.finding.cost_lines
        return frozenset((self.path, line) for line in lines_of(self.finding.node))

    @property
    def found_lines(self) -> list[int]:
        """Those whose running shows that the finding ran: its own, and its statement's."""
        module, node = self.finding.module, self.finding.node
        return list(dict.fromkeys([node.lineno, module.statement_of(node).lineno]))


def find_issues(
    program: Program,
    catalog: Mapping[str, Optimization],
    paths: Collection[str] | None = None,
    requested: Collection[str] = (),
) -> list[Issue]:
    """What is shown only on request is left out, unless its rule is among `requested`."""
    wanted = [n for n, entry in catalog.items() if entry.level != "on_request" or n in requested]
    rules = [rule_for(name, catalog[name]) for name in wanted]
    issues = []
    for path in program.modules if paths is None else paths:
        module = program.modules.get(path)
        if module is None or not _uses_torch(program, module):
            continue
        for rule in rules:
            issues += [
                Issue(rule.id, catalog[rule.id], finding, program)
                for finding in _weighed(rule, catalog[rule.id], program, module)
                if rule.id in requested or not finding.marginal
                if not _is_in_a_test(module, finding.node)
                if not is_silenced(module, finding.node, rule.id)
            ]
    return sorted(issues, key=lambda issue: (issue.path, issue.span))


def why_nothing_was_found(program: Program, rule: str, entry: Optimization) -> Reason:
    explain, facts = rule_for(rule, entry).why_absent, facts_of(program)
    if explain is None:
        return because("no_match")
    if facts is None:
        return because("needs_profile")
    return explain(program, facts)


def _uses_torch(program: Program, module: Module) -> bool:
    facts = facts_of(program, module)
    return module.imports_library(*LIBRARIES) or bool(
        facts and facts.under(module.tree, "backward")
    )


def _weighed(
    rule: Rule, entry: Optimization, program: Program, module: Module
) -> Iterator[Finding]:
    """Its findings, in the light of the kind of model, of what is used, and of its torch."""
    for finding in _findings(rule, program, module):
        if isinstance(finding.fix, Reason) and finding.fix.code == "rule_crashed":
            yield finding
            continue
        if entry.pays_off_with and not _MODEL_KINDS[entry.pays_off_with](program, module):
            finding = replace(finding, marginal=True)
        if program.profile is None and not finding.marginal:
            is_unused = program.analysis(UnusedCode).holds(module, finding.node)
            finding = replace(finding, marginal=is_unused)
        if program.profile is None and (needed := entry.min_torch_on_any_device):
            finding = _with_the_projects_torch(program, finding, needed)
        yield finding


def _with_the_projects_torch(program: Program, found: Finding, needed: tuple[int, int]) -> Finding:
    pin = program.analysis(Pins).nearest_to(found.module)
    if pin is None or pin.release >= needed:
        return found
    reason = because("torch_is_pinned", file=pin.file, version="{}.{}".format(*needed))
    return replace(found, fix=reason if pin.is_binding else found.fix, marginal=True)


def _is_in_a_test(module: Module, node: ast.AST) -> bool:
    owner = module.class_of(node)
    return owner is not None and "TestCase" in words_in(*owner.bases)


def _findings(rule: Rule, program: Program, module: Module) -> list[Finding]:
    try:
        return list(rule.find(program, module))
    except Exception as error:  # one rule's fault must not silence the others
        _log.debug("The rule %s crashed on %s", rule.id, module.path, exc_info=True)
        crash = because("rule_crashed", rule=rule.id, error=repr(error))
        return [Finding(module, module.tree.body[0], "This file could not be checked.", crash)]
