"""Finds the nodes of a file, as a run saw it, in the file as it is now."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property

from profine_ls.analysis.python.module import Function, Module
from profine_ls.analysis.python.syntax import last_name, lines_of
from profine_ls.probe.wire.facts import Site
from profine_ls.source.moves import matched

Code = ast.expr | ast.stmt


class Matching:
    """This pairs statements by their text, and then the expressions of those that changed."""

    def __init__(self, then: Module, now: Module) -> None:
        self._then, self._now = then, now

    def node_at(self, site: Site) -> Code | None:
        """Return today's node for a recorded site, or None if it has been edited away."""
        node = _node_at(self._then, site)
        return None if node is None else self.today(node)

    def today(self, node: Code) -> Code | None:
        return node if self._then is self._now else self._pairs.get(node)

    def as_it_ran(self, node: Code) -> Code | None:
        """Return the node as the run saw it, or None if it was written since."""
        return node if self._then is self._now else self._reversed.get(node)

    def scope_named(self, name: str, first_line: int) -> Function | ast.Module | None:
        """Return today's form of the function that a code object came from."""
        if name == "<module>":
            return self._now.tree
        for function in self._then.nodes(ast.FunctionDef):
            start = min([function.lineno, *(node.lineno for node in function.decorator_list)])
            if (function.name, start) == (name, first_line):
                title = _title(self._then, function)
                today = self._now.nodes(ast.FunctionDef)
                namesakes = [f for f in today if f.name == name and _title(self._now, f) == title]
                return next((f for f in namesakes if f is self.today(function)), None) or next(
                    iter(namesakes), None
                )
        return None

    def statements_on(self, line: int) -> Iterator[ast.stmt]:
        """Yield today's form of the unchanged statements that were on the line."""
        for statement in self._then.fact(_statements):
            if line in lines_of(statement) and isinstance(same := self.today(statement), ast.stmt):
                yield same

    @cached_property
    def _reversed(self) -> dict[Code, Code]:
        return {now: then for then, now in self._pairs.items()}

    @cached_property
    def _pairs(self) -> dict[Code, Code]:
        old, new = self._then.fact(_statements), self._now.fact(_statements)
        old_list, new_list = list(old), list(new)
        pairs: dict[Code, Code] = {}
        for first, second in matched(list(old.values()), list(new.values())).items():
            both = old_list[first], new_list[second]
            pairs.update(zip(*map(_own_nodes, both), strict=False))
        paired = set(pairs.values())
        left = [node for s in old if s not in pairs for node in _own_nodes(s)[1:]]
        right = [node for s in new if s not in paired for node in _own_nodes(s)[1:]]
        for key in (ast.unparse, _called_name, _arguments):
            found = dict(_paired(left, right, key))
            pairs |= found
            taken = set(found.values())
            left, right = [n for n in left if n not in found], [n for n in right if n not in taken]
        return pairs


def _title(module: Module, function: Function) -> list[str]:
    return [outer.name for outer in module.ancestors(function) if hasattr(outer, "name")]


def _paired(
    left: list[Code], right: list[Code], key: Callable[[Code], str]
) -> Iterator[tuple[Code, Code]]:
    """Pair nodes in order, wherever a key is equally frequent on both sides."""
    groups: dict[str, tuple[list[Code], list[Code]]] = defaultdict(lambda: ([], []))
    for side, nodes in enumerate((left, right)):
        for node in nodes:
            groups[key(node)][side].append(node)
    for text, (old, new) in groups.items():
        if text and len(old) == len(new):
            yield from zip(old, new, strict=True)


def _called_name(node: Code) -> str:
    return last_name(node.func) if isinstance(node, ast.Call) else ""


def _arguments(node: ast.AST) -> str:
    """Spell a call without its callees, as `model(x)` may have become `compiled_model(x)`."""
    if not isinstance(node, ast.Call):
        return ""
    given = [*node.args, *node.keywords]
    return f"({', '.join(_arguments(part) or ast.unparse(part) for part in given)})"


def _statements(module: Module) -> dict[ast.stmt, str]:
    """Map each statement, in order, to its text without its body and its spacing."""
    found = sorted(
        (node for node in ast.walk(module.tree) if isinstance(node, ast.stmt)),
        key=lambda node: (node.lineno, node.col_offset),
    )
    return {statement: _own_text(module, statement) for statement in found}


def _own_text(module: Module, statement: ast.stmt) -> str:
    is_compound = hasattr(statement, "body") or hasattr(statement, "cases")
    parts = _own_expressions(statement) if is_compound else [statement]
    text = "".join(module.source.segment(part) for part in parts)
    return f"{type(statement).__name__} {getattr(statement, 'name', '')} {''.join(text.split())}"


def _own_expressions(node: ast.AST) -> Iterator[Code]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            yield child
        elif not isinstance(child, ast.stmt):
            yield from _own_expressions(child)


def _own_nodes(statement: ast.stmt) -> list[Code]:
    inner = (node for top in _own_expressions(statement) for node in ast.walk(top))
    return [statement, *(node for node in inner if isinstance(node, ast.expr))]


def _node_at(module: Module, site: Site) -> Code | None:
    """Return the node at a site. Without columns, take the line's only call, or its statement."""
    on_line = module.fact(_nodes_by_last_line)
    if site.span is not None:
        *start, last_line, end = site.span
        ending = [node for node in on_line.get(last_line, []) if node.end_col_offset == end]
        exact = [node for node in ending if [node.lineno, node.col_offset] == start]
        # A method call that spans lines is reported from the line of its name.
        if found := exact or [node for node in ending if isinstance(node, ast.Call)]:
            return found[-1]
    around = (s for s in module.fact(_statements) if s.lineno <= site.line <= (s.end_lineno or 0))
    statement = next(reversed(list(around)), None)
    if statement is None or site.span is not None:
        return statement
    calls = [n for n in _own_nodes(statement) if isinstance(n, ast.Call) and n.lineno == site.line]
    return calls[0] if len(calls) == 1 else statement


def _nodes_by_last_line(module: Module) -> dict[int | None, list[Code]]:
    """Group the nodes by their last line, outer nodes first."""
    nodes = defaultdict(list)
    for node in ast.walk(module.tree):
        if isinstance(node, Code):
            nodes[node.end_lineno].append(node)
    return nodes
