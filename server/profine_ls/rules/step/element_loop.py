"""Finds a Python loop over the elements of a tensor."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.syntax import names_in, variable, variables_read, variables_written
from profine_ls.rules.base import Finding, Module, Rule


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    covered: set[ast.AST] = set()
    for loop in module.nodes(ast.For):
        is_counted = isinstance(loop.iter, ast.Call) and variable(loop.iter.func) == "range"
        if loop in covered or not is_counted or loop in facts.loops_in(module):
            continue
        if _works_on_elements(facts, loop):
            covered.update(ast.walk(loop))
            message = (
                "This loop runs operators for one index at a time. Apply them to the whole tensor."
            )
            yield Finding(module, loop, message)


def _works_on_elements(facts: StepFacts, loop: ast.For) -> bool:
    statements = [
        n for n in ast.walk(loop) if isinstance(n, ast.stmt) and not isinstance(n, ast.For | ast.If)
    ]
    if not all(isinstance(statement, ast.Assign | ast.AugAssign) for statement in statements):
        return False
    indexed = [
        node
        for node in ast.walk(loop)
        if isinstance(node, ast.Subscript) and names_in(node.slice) & names_in(loop.target)
    ]
    is_hit = any(not e.in_loader for node in indexed for e in facts.under(node, "indexing"))
    calls_layers = facts.under(loop, "forward", "inference")
    return is_hit and not calls_layers and not _is_recurrence(statements)


def _is_recurrence(statements: list[ast.stmt]) -> bool:
    """Tell whether a pass reads what an earlier one wrote. A plain sum does not count."""
    ordered = sorted(statements, key=lambda statement: statement.lineno)
    for position, statement in enumerate(ordered):
        assert isinstance(statement, ast.Assign | ast.AugAssign)
        set_earlier = {
            variable(t) for s in ordered[:position] if isinstance(s, ast.Assign) for t in s.targets
        }
        if variables_read(statement.value) & variables_written(*ordered) - set_earlier:
            return True
    return False


RULES = [Rule("element_loop", find)]
