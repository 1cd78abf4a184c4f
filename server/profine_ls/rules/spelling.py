"""Writes new code the way that the file already names things."""

import ast
import itertools
import re
from collections.abc import Iterable
from typing import NamedTuple

from profine_ls.analysis.python.syntax import keyword, string
from profine_ls.rules.base import Fix, Module, with_keywords
from profine_ls.source.statements import words_in

_ATOMS = ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.Constant
_USUAL_ALIASES = {"numpy": "np", "torch.nn.functional": "F"}
MAX_LINE_LENGTH = 100


class Spelling(NamedTuple):
    code: str
    imports: tuple[str, ...] = ()


def spell(module: Module, library: str, at: ast.expr | ast.stmt) -> Spelling:
    """Return how to refer to a library at a node, with the import that this takes, if any."""
    known = [
        name + library[len(binding.imported) :]
        for name in module.fact(_imported_names).get(library.partition(".")[0], ())
        for binding in module.bindings(name, at)[:1]
        if binding.imported and f"{library}.".startswith(f"{binding.imported}.")
        if _is_usable(module, name, at)
    ]
    if known:
        return Spelling(min(known, key=len))
    if library.startswith("torch.") and library not in _USUAL_ALIASES:
        torch = spell(module, "torch", at)
        return torch._replace(code=torch.code + library.removeprefix("torch"))
    alias = _USUAL_ALIASES.get(library, library)
    if _means_something_else(module, alias, library, at):
        alias = library.rpartition(".")[2]
    while _means_something_else(module, alias, library, at):
        alias += "_"
    statement = f"import {library}" if alias == library else f"import {library} as {alias}"
    return Spelling(alias, (statement,))


def spell_member(module: Module, dotted: str, at: ast.expr | ast.stmt) -> Spelling:
    """Return how to refer to a member of a submodule that its package may not load."""
    package, _, member = dotted.rpartition(".")
    for name, binding in module.imports():
        is_loaded = binding.imported in (dotted, package) and module.bindings(name, at)[:1] == [
            binding
        ]
        if is_loaded and _is_usable(module, name, at):
            return Spelling(name + dotted[len(binding.imported or "") :])
    name = member
    while module.is_name_used(name):
        name = f"{package.partition('.')[0]}_{name}"
    alias = "" if name == member else f" as {name}"
    return Spelling(name, (f"from {package} import {member}{alias}",))


def fresh_name(module: Module, name: str, at: ast.AST, taken: Iterable[str] = ()) -> str:
    """Return a name for a new variable, which hides none that the scope uses."""
    taken = {*taken, *(words_in(module.scope_of(at)) if module.is_name_used(name) else ())}
    names = (f"{name}_{number}" if number > 1 else name for number in itertools.count(1))
    return next(new for new in names if new not in taken and not module.bindings(new, at))


def quoted(module: Module, text: str) -> str:
    quote = "'" if module.source.text.count("'") > module.source.text.count('"') else '"'
    return f"{quote}{text}{quote}"


def with_options(module: Module, call: ast.Call, /, **values: str) -> Fix:
    """Set keyword arguments. Any `**options` of the call win, or a name could come twice."""
    unpacked = next((given.value for given in call.keywords if given.arg is None), None)
    new = {name: code for name, code in values.items() if keyword(call, name) is None}
    if unpacked is None or not new:
        return with_keywords(call, **values)
    items = ", ".join(f"{quoted(module, name)}: {code}" for name, code in new.items())
    merged = Fix(replacements={unpacked: f"{{{items}, **{operand(module, unpacked)}}}"})
    return merged | with_keywords(call, **{n: c for n, c in values.items() if n not in new})


def sets_option(call: ast.Call, name: str) -> bool:
    """Tell whether the call sets the option, as a keyword or as `with_options` writes it."""
    return keyword(call, name) is not None or name in map(string, ast.walk(call))


def _imported_names(module: Module) -> dict[str, dict[str, None]]:
    """Group the imported names by library."""
    names: dict[str, dict[str, None]] = {}
    for name, binding in module.imports():
        names.setdefault((binding.imported or "").partition(".")[0], {})[name] = None
    return names


def _means_something_else(module: Module, name: str, library: str, at: ast.AST) -> bool:
    """Tell whether the name is bound to anything but an import of this library."""
    bindings = [*module.bindings(name, at), *module.bindings(name, module.tree)]
    return any(binding.imported != library for binding in bindings)


def _is_usable(module: Module, name: str, at: ast.expr | ast.stmt) -> bool:
    """Tell whether the name is certain to be that import when the node runs."""
    bindings = module.bindings(name, at)
    if len({binding.imported for binding in bindings}) > 1:
        return False
    statement = module.statement_of(bindings[0].node)
    block = module.parent(statement)
    runs_later = module.function_of(at) is not None and block is module.tree
    return any(block is outer for outer in module.ancestors(at)) and (
        statement.lineno < at.lineno or runs_later
    )


def text_of(module: Module, node: ast.expr) -> str:
    """Return the node as the author wrote it, or on one line if it spans several."""
    return module.source.segment(node) if node.lineno == node.end_lineno else ast.unparse(node)


def operand(module: Module, node: ast.expr) -> str:
    """Return the node's text, in parentheses if an operator beside it could split it."""
    text = text_of(module, node)
    return text if isinstance(node, _ATOMS) else f"({text})"


def call_text(module: Module, replaced: ast.expr, function: str, arguments: list[str]) -> str:
    """Write a call to stand in place of a node, wrapped if its line would grow too long."""
    start = module.source.span(replaced).start
    one_line = f"{function}({', '.join(arguments)})"
    if start.column + len(one_line) <= MAX_LINE_LENGTH:
        return one_line
    margin = re.match(r"[ \t]*", module.source.line(start.line))
    indent = margin[0] if margin else ""
    inner = indent + ("\t" if "\t" in indent else "    ")
    together = inner + ", ".join(arguments)
    if len(together) > MAX_LINE_LENGTH:
        together = "\n".join(f"{inner}{argument}," for argument in arguments)
    return f"{function}(\n{together}\n{indent})"


def defined_above(module: Module, node: ast.AST, definition: str) -> Fix:
    """Put a definition before the top-level statement that holds the node."""
    first = next(statement for statement in module.tree.body if module.is_within(node, statement))
    return Fix(before={first: f"\n\n{definition}\n\n\n"})
