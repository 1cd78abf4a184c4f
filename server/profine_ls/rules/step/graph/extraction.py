"""Turns captured statements into a decorated function, and a call of it."""

import ast
from collections.abc import Collection, Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.assignment import is_assigned_at
from profine_ls.analysis.python.loops import enclosing_loops
from profine_ls.analysis.python.module import Function
from profine_ls.analysis.python.syntax import variable
from profine_ls.rules.base import Fix, Module, because, combined
from profine_ls.rules.spelling import MAX_LINE_LENGTH, text_of
from profine_ls.rules.step.graph.hazards import Unsuitable
from profine_ls.rules.step.graph.plan import Plan
from profine_ls.rules.step.graph.variables import inputs_of, outputs_of

_CONDITIONAL = (ast.If, ast.IfExp, ast.BoolOp, ast.For, ast.While, ast.Try, ast.Match, ast.Lambda)


def decorator_of(plan: Plan) -> str:
    return "graphed_step" if plan.updates else "graphed_gradients"


def extraction(facts: StepFacts, plan: Plan, name: str) -> Fix:
    module, first = plan.module, plan.captured[0]
    kept = {tensor: n for values in plan.kept_values.values() for tensor, n in values.items()}
    outputs = list(dict.fromkeys([*outputs_of(module, plan.captured), *kept.values()]))
    inputs = inputs_of(facts, module, plan.captured, set(outputs) - set(kept.values()))
    is_method = _is_method(module, module.function_of(first))
    arguments = [name for name in inputs if not (is_method and name == "self")]
    margin, unit = _margin(module, first), _indentation(module, first)
    body = [*_body(plan, margin), *([f"return {', '.join(outputs)}"] if outputs else [])]
    own = ["self"] if is_method else []
    definition = [
        f"@{decorator_of(plan)}",
        _wrapped(f"def {name}", [*own, *arguments], ":", unit, unit if is_method else ""),
        *(unit + line if line else "" for line in body),
    ]
    callee = ".".join([*own, name])
    callee = f"{', '.join(outputs)} = {callee}" if outputs else callee
    early = [line for statement in plan.hoisted for line in _lines(module, statement, margin, True)]
    call = "\n".join([*early, _wrapped(callee, arguments, "", unit, margin)])
    return combined(
        [
            *_first_values(module, first, set(inputs) - _always_read(module, plan.captured)),
            _placed(module, first, "\n".join(definition), is_method),
            Fix(before={first: call}, moved=(*plan.captured, *plan.hoisted), replacements=kept),
            plan.preparations,
        ]
    )


def _is_method(module: Module, function: Function | None) -> bool:
    if function is None or not isinstance(module.parent(function), ast.ClassDef):
        return False
    return [a.arg for a in function.args.args[:1]] == ["self"]


def _placed(module: Module, statement: ast.stmt, definition: str, is_method: bool) -> Fix:
    """Place the definition where it runs once, so that its graphs last from epoch to epoch."""
    owners = [a for a in module.ancestors(statement) if isinstance(a, Function | ast.ClassDef)]
    if is_method:
        return Fix(after={owners[0]: f"\n{definition}"})
    if owners:
        return Fix(after={owners[-1]: f"\n\n{definition}"})
    loop = [statement, *enclosing_loops(module, statement)][-1]
    gap = "\n\n" if module.parent(loop) is module.tree else "\n"
    return Fix(before={loop: f"{gap}{definition}\n{gap}"})


def _always_read(module: Module, statements: list[ast.stmt]) -> set[str]:
    names = set()
    for statement in statements:
        for node in ast.walk(statement):
            around = (a for a in module.ancestors(node) if module.is_within(a, statement))
            is_read = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
            if is_read and not any(isinstance(a, _CONDITIONAL) for a in around):
                names.add(ast.unparse(node))
    return names


def _first_values(module: Module, call_site: ast.stmt, inputs: Collection[str]) -> Iterator[Fix]:
    """Initialize variables that only some branches set, since the call now always passes them."""
    scope = module.scope_of(call_site)
    for name in sorted(inputs):
        bound = [binding.node for binding in module.bindings(name, call_site)]
        if not bound or is_assigned_at(module, name, call_site):
            continue
        # A global, or a variable of an outer function, is set elsewhere.
        declared = (n for n in ast.walk(scope) if isinstance(n, ast.Global | ast.Nonlocal))
        if all(module.scope_of(node) is scope for node in bound) and not any(
            name in n.names for n in declared
        ):
            holder = next(s for s in scope.body if module.is_within(bound[0], s))
            yield Fix(before={holder: f"{name} = None"})


def _body(plan: Plan, margin: str) -> Iterator[str]:
    module = plan.module
    for statement in sorted(
        [*plan.captured, *plan.kept_values], key=lambda s: (s.lineno, s.col_offset)
    ):
        if statement in plan.kept_values:
            for tensor, name in plan.kept_values[statement].items():
                yield f"{name} = {text_of(module, tensor)}{'.clone()' if variable(tensor) else ''}"
        else:
            yield from _lines(module, statement, margin, statement is not plan.captured[0])


def _wrapped(start: str, arguments: list[str], end: str, unit: str, margin: str) -> str:
    line = f"{start}({', '.join(arguments)}){end}"
    if len(margin + line) <= MAX_LINE_LENGTH:
        return line
    return f"{start}(\n{unit}{', '.join(arguments)}\n){end}"


def _margin(module: Module, statement: ast.stmt) -> str:
    """Return what precedes the first statement of its line."""
    first = next(s for s in module.block_of(statement) if s.lineno == statement.lineno)
    return module.source.line(first.lineno)[: module.source.span(first).start.column]


def _indentation(module: Module, statement: ast.stmt) -> str:
    outer = next(a for a in module.ancestors(statement) if isinstance(a, ast.stmt | ast.Module))
    own = _margin(module, statement)
    return (
        own.removeprefix(_margin(module, outer)) if isinstance(outer, ast.stmt) else own
    ) or "    "


def _lines(module: Module, statement: ast.stmt, margin: str, with_comments: bool) -> list[str]:
    """Return a statement's lines without their indentation, and perhaps the comments above it."""
    block, source = module.block_of(statement), module.source
    start, end = statement.lineno, statement.end_lineno or statement.lineno
    strings = (n for n in ast.walk(statement) if isinstance(n, ast.Constant | ast.JoinedStr))
    if margin.strip() or any(text.lineno != text.end_lineno for text in strings):
        raise Unsuitable(because("cannot_move_line", line=start))
    lines = [source.line(number) for number in range(start, end + 1)]
    span, position = source.span(statement), block.index(statement)
    if any(later.lineno == end for later in block[position + 1 :]):
        # Another statement follows a semicolon.
        lines[-1] = lines[-1][: span.end.column]
    lines[0] = margin + lines[0][span.start.column :]
    starts_its_line = all(earlier.end_lineno != start for earlier in block[:position])
    while with_comments and starts_its_line and source.line(start - 1).strip()[:1] in ("", "#"):
        start -= 1
        lines.insert(0, source.line(start))
    return [line.removeprefix(margin).rstrip() for line in lines]
