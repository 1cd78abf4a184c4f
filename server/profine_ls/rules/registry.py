"""Finds the code of a catalog entry, in the package of its kind."""

import importlib
import pkgutil
from collections.abc import Iterator
from functools import cache, partial

from profine_ls.analysis.training_code import written_loops, written_trainers
from profine_ls.rules.base import WHOLE_STEP, Finding, Lint, Module, Program, Rule
from profine_ls.settings.tables import Optimization, RuleKind

_PACKAGES: dict[RuleKind, str] = {
    "lint": "lints",
    "switch": "switches",
    "step": "step",
    "transformation": "transformations",
}


@cache
def built_in_rules(kind: RuleKind) -> dict[str, Lint | Rule]:
    package = importlib.import_module(f"{__package__}.{_PACKAGES[kind]}")
    files = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    members = (vars(importlib.import_module(file.name)) for file in files)
    return {rule.id: rule for member in members for rule in member.get("RULES", ())}


def is_built_in(name: str, entry: Optimization) -> bool:
    return bool(entry.options) or name in built_in_rules(entry.kind)


def rule_for(name: str, entry: Optimization) -> Lint | Rule:
    """Return the rule of a catalog entry. A switch that only frameworks have needs no code."""
    own = Lint(name, partial(_own_advice, entry)) if entry.kind == "lint" else Rule(name)
    return built_in_rules(entry.kind).get(name, own)


def _own_advice(entry: Optimization, program: Program, module: Module) -> Iterator[Finding]:
    """Show a project's own entry at the calls that it names, or else where training starts."""
    message = f"{entry.title}: {entry.explanation}"
    if entry.calls:
        yield from (Finding(module, call, message) for call in module.calls_to(*entry.calls))
        return
    loops = [loop for where, loop in program.analysis(written_loops) if where is module]
    for node in [*loops, *written_trainers(module)][:1]:
        yield Finding(module, node, message, cost_lines=WHOLE_STEP)
