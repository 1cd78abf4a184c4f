"""Finds a large output layer whose logits are stored only to be passed to the loss."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.origins import origins
from profine_ls.analysis.python.syntax import (
    has_unpacking,
    lines_of,
    method_name,
    receiver,
    variable,
)
from profine_ls.rules.base import Finding, Fix, Module, Rule, because
from profine_ls.rules.lints.formulas.chain import Chain
from profine_ls.rules.lints.formulas.operations import FUNCTIONAL, runs_with_its_statement
from profine_ls.rules.spelling import call_text, operand, spell, text_of

_MESSAGE = "All the logits are stored for the loss; the fused function needs a few rows at a time."
_FLATTENING = ("view", "reshape", "flatten")


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    for loss in module.calls_to(f"{FUNCTIONAL}.cross_entropy"):
        if len(loss.args) != 2 or has_unpacking(loss) or not runs_with_its_statement(module, loss):
            continue
        if not facts.ran(module, loss):
            continue
        chain, logits = Chain(module, loss), _without_cast(loss.args[0])
        is_flattened = method_name(logits) in _FLATTENING
        names = [node for node in ast.walk(logits) if isinstance(node, ast.Name)]
        head = _without_cast((receiver(logits) or logits) if is_flattened else logits)
        match head, isinstance(head, ast.Name) and chain.previous_statement(head):
            case ast.Name(id=name), ast.Assign(targets=[ast.Name()], value=value) as statement:
                for read in (read for read in names if read.id == name):
                    chain.take(read, statement)
                head = _without_cast(value)
        if not (isinstance(head, ast.Call) and len(head.args) == 1 and variable(head.func)):
            continue
        layers = [where.callee(made) for where, made in origins(facts.program, module, head.func)]
        if layers != ["torch.nn.Linear"] or facts.events("second_derivative"):
            continue
        lines = frozenset((module.path, n) for node in (head, loss) for n in lines_of(node))
        if use := chain.outside_use():
            reason = because("result_not_returned", name=use.id, line=use.lineno)
            yield Finding(module, loss, _MESSAGE, reason, lines)
        elif not chain.is_changed_later(head.args[0]):
            fix = _fix(module, loss, head, is_flattened)
            fix |= Fix(removals=tuple(dict.fromkeys(chain.statements)))
            yield Finding(module, loss, _MESSAGE, fix, lines)


def _without_cast(logits: ast.expr) -> ast.expr:
    """Drop a `.float()`, since the fused function sums in float32 by itself."""
    return (receiver(logits) or logits) if method_name(logits) == "float" else logits


def _fix(module: Module, loss: ast.Call, head: ast.Call, is_flattened: bool) -> Fix:
    functional, nn = spell(module, FUNCTIONAL, loss), spell(module, "torch.nn", loss)
    layer = text_of(module, head.func)
    arguments = [
        operand(module, head.args[0]) + (".flatten(0, -2)" if is_flattened else ""),
        f"{layer}.weight",
        text_of(module, loss.args[1]),
        f"linear_bias={layer}.bias",
        *map(ast.unparse, loss.keywords),
        f"options={nn.code}.LinearCrossEntropyOptions()",
    ]
    code = call_text(module, loss, f"{functional.code}.linear_cross_entropy", arguments)
    return Fix(replacements={loss: code}, imports=(*functional.imports, *nn.imports))


RULES = [Rule("linear_cross_entropy", find)]
