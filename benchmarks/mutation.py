"""Mechanical mistakes: another constant, operator or call, or a statement left out."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

_OPERATORS = [(ast.Add, ast.Sub), (ast.Mult, ast.Div), (ast.Lt, ast.Gt), (ast.GtE, ast.Eq)]
_CALLS = [
    *[("relu", "gelu"), ("ReLU", "SiLU"), ("Tanh", "Softsign"), ("mean", "sum"), ("cos", "sin")],
    *[("train", "eval"), ("rand", "randn"), ("ones_like", "zeros_like"), ("detach", "clone")],
    *[("max", "min"), ("amax", "amin"), ("argmax", "argmin"), ("triu", "tril"), ("abs", "square")],
    *[("Adam", "AdamW"), ("softplus", "elu"), ("std", "var"), ("no_grad", "enable_grad")],
]
_OTHER_OPERATOR = {a: b for pair in _OPERATORS for a, b in (pair, pair[::-1])}
_OTHER_CALL = {a: b for pair in _CALLS for a, b in (pair, pair[::-1])}


@dataclass(frozen=True)
class Mutant:
    description: str
    text: str


def mutants_of(text: str) -> list[Mutant]:
    lines, found = text.splitlines(keepends=True), []
    for node in ast.walk(ast.parse(text)):
        for new in _replacements(node):
            assert isinstance(node, ast.expr | ast.stmt)
            line = lines[node.lineno - 1]
            if node.end_lineno == node.lineno:
                old = line[node.col_offset : node.end_col_offset]
                changed = line[: node.col_offset] + new + line[node.end_col_offset :]
                mutated = "".join([*lines[: node.lineno - 1], changed, *lines[node.lineno :]])
                found.append(Mutant(f"line {node.lineno}: {old} → {new}", mutated))
    return found


def _replacements(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Constant(value=bool(value)):
            yield str(not value)
        case ast.Constant(value=int(value)):
            yield str(value + 1)
        case ast.Constant(value=float(value)):
            yield f"{value * 0.9 or 0.1:.6g}"
        case ast.BinOp(left, operator, right) if type(operator) in _OTHER_OPERATOR:
            yield f"({ast.unparse(ast.BinOp(left, _OTHER_OPERATOR[type(operator)](), right))})"
        case ast.Compare(left, [operator], right) if type(operator) in _OTHER_OPERATOR:
            yield ast.unparse(ast.Compare(left, [_OTHER_OPERATOR[type(operator)]()], right))
        case ast.Attribute(owner, name) if name in _OTHER_CALL:
            yield ast.unparse(ast.Attribute(owner, _OTHER_CALL[name]))
        case ast.Name(name) if name in _OTHER_CALL:
            yield _OTHER_CALL[name]
        case ast.Expr(ast.Call()) | ast.AugAssign():
            yield "pass"
        case ast.Assign([target], value) if ast.unparse(target) in map(
            ast.unparse, ast.walk(value)
        ):
            yield "pass"
