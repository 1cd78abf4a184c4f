"""Rewrites moving averages that are kept by name: in state dicts, or in a dict of the script's own.

The loop stays, with its conditions, and only collects the tensors that it used to update.
"""

import ast
from collections.abc import Iterator, Sequence

from profine_ls.analysis.origins import origins
from profine_ls.analysis.python import syntax
from profine_ls.rules.base import Fix, Module, Program
from profine_ls.rules.spelling import fresh_name, spell
from profine_ls.rules.step.parameters.linear_update import Update, foreach_calls, read_update


def keyed_fix(program: Program, module: Module, loop: ast.For) -> Fix | None:
    if loop.orelse:
        return None
    is_state_dict = _is_state_dict(program, module, loop.iter)
    if any(isinstance(node, ast.Return | ast.Raise) for node in ast.walk(loop)):
        return None
    key, *values = map(ast.unparse, getattr(loop.target, "elts", [loop.target]))
    for block in _last_blocks(loop.body):
        entries = _Entries(key)
        replaced = _with_its_temporary(module, block)
        statement = entries.folded(replaced)
        targets = statement.targets if isinstance(statement, ast.Assign) else []
        is_rebound = bool(targets) and isinstance(targets[0], ast.Name)
        replaces_data = bool(targets) and not is_rebound
        if is_rebound:
            targets[:] = [ast.Attribute(targets[0], "data")]
        update = read_update([statement], {*entries.tables, *values})
        if update is None or update.target not in entries.tables:
            continue
        # In a state dict, that would change only the dict's own view of the tensor.
        if (replaces_data and is_state_dict) or not _is_average(loop, update):
            return None
        may_be_integer = is_state_dict and "copy_" in syntax.attributes_in(statement)
        may_be_integer &= "is_floating_point" not in syntax.attributes_in(loop)
        return _fix(module, loop, replaced, entries, update, is_rebound, may_be_integer)
    return None


class _Entries(ast.NodeTransformer):
    """This gives each `table[key]` a name, as if it were a variable of the loop."""

    def __init__(self, key: str) -> None:
        self.key = key
        self.tables: dict[str, str] = {}  # This maps each such name to its table.
        self._temporaries: dict[str, ast.AST] = {}

    def folded(self, statements: Sequence[ast.stmt]) -> ast.stmt:
        """Return a copy of the last statement, with the values of the others in it."""
        *earlier, last = (ast.parse(ast.unparse(statement)).body[0] for statement in statements)
        for statement in earlier:
            assert isinstance(statement, ast.Assign)
            self._temporaries[ast.unparse(statement.targets[0])] = self.visit(statement.value)
        result: ast.stmt = self.visit(last)
        return result

    def code_of(self, name: str) -> str:
        return f"{self.tables[name]}[{self.key}]" if name in self.tables else name

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return self._temporaries.get(node.id, node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        if syntax.variable(node.slice) != self.key or not (table := syntax.variable(node.value)):
            return self.generic_visit(node)
        name = f"entry_of_{table.replace('.', '_')}"
        self.tables[name] = table
        return ast.Name(name, ast.Load())


def _is_state_dict(program: Program, module: Module, source: ast.expr) -> bool:
    table = syntax.receiver(source) if syntax.method_name(source) in ("keys", "items") else source
    made = [syntax.method_name(origin) for _, origin in origins(program, module, table or source)]
    return made == ["state_dict"]


def _last_blocks(body: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
    """Yield the blocks that end a pass, so that nothing in it sees the update's result."""
    match body:
        case [*_, ast.If(body=first, orelse=second)]:
            yield from _last_blocks(first)
            yield from _last_blocks(second)
        case [*_, ast.Assign() | ast.Expr()]:
            yield body


def _with_its_temporary(module: Module, block: list[ast.stmt]) -> list[ast.stmt]:
    match block:
        case [*_, ast.Assign(targets=[ast.Name() as name]), last] if module.reads(name):
            if all(module.is_within(read, last) for read in module.reads(name)):
                return block[-2:]
    return block[-1:]


def _is_average(loop: ast.For, update: Update) -> bool:
    """Tell whether the update has two factors, which are the same for every tensor."""
    factors = [update.keep, update.take] if update.keep else []
    varies = syntax.variables_read(*factors) & syntax.variables_written(loop)
    return bool(factors) and not varies


def _fix(
    module: Module,
    loop: ast.For,
    replaced: Sequence[ast.stmt],
    entries: _Entries,
    update: Update,
    is_rebound: bool,
    may_be_integer: bool,
) -> Fix:
    torch = spell(module, "torch", loop)
    names, averages, latest, mixed = (
        fresh_name(module, name, loop) for name in ("names", "averages", "latest", "mixed")
    )
    collected = {names: entries.key} if is_rebound else {}
    collected[averages] = f"{entries.code_of(update.target)}.data"
    collected[latest] = f"{entries.code_of(update.source)}.data"
    into = mixed if is_rebound or may_be_integer else ""  # Neither may be scaled in place.
    calls = foreach_calls(torch.code, update, averages, latest, into)
    if into:
        stored = f"{entries.tables[update.target]}.update(zip({names}, {mixed}))"
        calls.append(stored if is_rebound else f"{torch.code}._foreach_copy_({averages}, {mixed})")
    if list(replaced) != loop.body:  # The foreach functions reject an empty list.
        calls = [f"if {averages}:", *(f"    {call}" for call in calls)]
    return Fix(
        before={
            loop: f"{', '.join(collected)} = {', '.join(['[]'] * len(collected))}",
            replaced[-1]: "\n".join(f"{name}.append({code})" for name, code in collected.items()),
        },
        removals=tuple(replaced),
        after={loop: "\n".join(calls)},
        imports=torch.imports,
    )
