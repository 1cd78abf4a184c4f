"""Caches tensors that every step builds with the same result, such as masks and position tables."""

import ast
import textwrap
from collections.abc import Iterator, Sequence

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.loops import conditions_of
from profine_ls.analysis.python.module import Function
from profine_ls.analysis.python.syntax import last_name, lines_of, variable, variables_written
from profine_ls.rules.base import Finding, Fix, Module, Rule
from profine_ls.rules.spelling import call_text, defined_above, fresh_name, spell, text_of
from profine_ls.rules.step.constants import FACTORIES, Constants, changes_in_place

_MESSAGE = "This tensor is built again in every step, with the same result. Build it once."
_MIN_OPERATORS = 2  # A single operator costs no more than a cache lookup.


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    if facts.uses(
        "CUDAGraph", "graphed_step", "graphed_gradients", "make_graphed_callables", "jit"
    ):
        return
    covered: set[ast.AST] = set()
    # These names are taken by new functions, which may all be written at once.
    functions: list[str] = []
    for repeated in dict.fromkeys(_repeated_functions(facts, module)):
        covered.update(ast.walk(repeated))
        decorators, imports = _caching(module, repeated)
        fix = Fix(decorators={repeated: "\n".join(decorators)}, imports=imports)
        yield Finding(module, repeated, _MESSAGE, fix)
    for call in sorted(module.calls_to(*FACTORIES), key=lambda c: (c.lineno, c.col_offset)):
        function = module.function_of(call)
        if call in covered or function is None or function.decorator_list:
            continue
        if conditions_of(module, call, function) or not facts.runs_in_every_step(module, call):
            continue
        constants = Constants(facts.program, module)
        statements = constants.statements_from(module.statement_of(call))
        root = None if statements else constants.expression_around(call)
        parts: Sequence[ast.stmt | ast.expr] = statements or ([root] if root else [])
        covered.update(node for part in parts for node in ast.walk(part))
        operators = constants.operators_in(parts)
        varies = any(facts.under(part, "varying_number") for part in parts)
        if operators >= _MIN_OPERATORS and not varies:
            lines = frozenset((module.path, line) for part in parts for line in lines_of(part))
            if moved := _moved(module, constants, parts, functions):
                yield Finding(module, call, _MESSAGE, moved, lines)


def _repeated_functions(facts: StepFacts, module: Module) -> Iterator[Function]:
    """Yield the functions that a run saw return the same tensor in every step."""
    seen = (event.site for event in facts.events("repeated"))
    calls = {call: where for where, call in seen if isinstance(call, ast.Call)}
    for call, caller in calls.items():
        target = facts.program.definition(caller, call.func)
        if not target or target.module is not module or not isinstance(target.node, Function):
            continue
        free = (n for n in ast.walk(target.node) if isinstance(n, ast.Name))
        outer = (b for n in free for b in module.bindings(n.id, n) if not b.imported)
        is_closed = all(module.is_within(b.node, target.node) for b in outer)
        kept = variables_written(caller.statement_of(call))
        if is_closed and not target.node.decorator_list and not _is_changed(caller, call, kept):
            yield target.node


def _is_changed(module: Module, node: ast.expr | ast.stmt, names: set[str]) -> bool:
    """Tell whether later code changes the result in place, and with it the cached tensor."""
    later = (s for s in ast.walk(module.scope_of(node)) if isinstance(s, ast.stmt))
    outer = module.parent(node)
    return (isinstance(outer, ast.Attribute) and outer.attr.endswith("_")) or any(
        changes_in_place(statement) & names
        for statement in later
        if statement.lineno > (node.end_lineno or 0)
    )


def _caching(module: Module, at: ast.stmt) -> tuple[list[str], tuple[str, ...]]:
    """Return the decorators and imports of a cache whose tensors serve evaluation and training."""
    functools, torch = spell(module, "functools", at), spell(module, "torch", at)
    decorators = [f"{functools.code}.lru_cache(maxsize=16)", f"{torch.code}.inference_mode(False)"]
    return decorators, (*functools.imports, *torch.imports)


def _moved(
    module: Module, constants: Constants, parts: Sequence[ast.stmt | ast.expr], functions: list[str]
) -> Fix | None:
    """Move the code into a cached function of the sizes, device and settings that it reads."""
    first, last = parts[0], parts[-1]
    holder = module.statement_of(last)
    results = [
        name
        for name in sorted(variables_written(*parts))
        if any(use.lineno > (last.end_lineno or 0) for use in _reads_of(module, name, holder))
    ]
    is_expression = isinstance(last, ast.expr)
    kept = variables_written(holder) if getattr(holder, "value", None) is last else set(results)
    if not (results or is_expression) or _is_changed(module, last, kept):
        return None  # It is a buffer that the step fills.
    inputs = constants.inputs_of(parts)
    parameters: dict[str, str] = {}
    taken = {*variables_written(*parts), *(n.id for n in inputs if isinstance(n, ast.Name))}
    for node in inputs:
        if (text := text_of(module, node)) not in parameters:
            stem = last_name(node) if variable(node) else "size"
            names = (stem if count == 1 else f"{stem}_{count}" for count in range(1, 99))
            is_own = isinstance(node, ast.Name)
            parameters[text] = stem if is_own else next(n for n in names if n not in taken)
            taken.add(parameters[text])
    renamed = {node: parameters[text_of(module, node)] for node in inputs}
    body = [_with_names(part, renamed) for part in parts]
    body = [f"return {body[0]}"] if is_expression else [*body, f"return {', '.join(results)}"]
    if len(results) == 1 and body[-2].startswith(start := f"{results[0]} = "):
        body[-2:] = [f"return {body[-2].removeprefix(start)}"]
    top = next(statement for statement in module.tree.body if module.is_within(first, statement))
    name = fresh_name(
        module, f"cached_{'_'.join(results or sorted(kept)) or 'constant'}", top, functions
    )
    functions.append(name)
    decorators, imports = _caching(module, top)
    header = [*(f"@{d}" for d in decorators), f"def {name}({', '.join(parameters.values())}):"]
    fix = defined_above(
        module, first, "\n".join([*header, textwrap.indent("\n".join(body), "    ")])
    )
    if isinstance(last, ast.expr):
        use = Fix(replacements={last: call_text(module, last, name, list(parameters))})
    else:
        statements = tuple(map(module.statement_of, parts))
        line = f"{', '.join(results)} = {name}({', '.join(parameters)})"
        use = Fix(before={statements[0]: line}, removals=statements)
    return fix | use | Fix(imports=imports)


def _reads_of(module: Module, name: str, at: ast.stmt) -> list[ast.Name]:
    bound = module.bindings(name, at)[-1].node
    return module.reads(bound) if isinstance(bound, ast.Name) else []


def _with_names(part: ast.AST, names: dict[ast.expr, str]) -> str:
    """Return the part's code, with some expressions replaced by names."""
    copy = ast.parse(ast.unparse(part)).body[0]
    pairs = zip(
        ast.walk(part),
        ast.walk(getattr(copy, "value", copy) if isinstance(part, ast.expr) else copy),
        strict=True,
    )
    renamed = {twin: names[node] for node, twin in pairs if node in names}

    class Renamer(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            return ast.Name(renamed[node]) if node in renamed else self.generic_visit(node)

    return ast.unparse(Renamer().visit(copy))


RULES = [Rule("constant_in_forward", find)]
