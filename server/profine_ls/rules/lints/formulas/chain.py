"""Follows a value backwards through the statements of a block."""

import ast
from collections.abc import Iterator
from functools import lru_cache

from profine_ls.analysis.python.module import Function
from profine_ls.analysis.python.syntax import method_name, names_in
from profine_ls.rules.base import Module


class Chain:
    """This collects the statements that compute the input of `last`, to fold them into it."""

    def __init__(self, module: Module, last: ast.expr) -> None:
        self.module = module
        self.last = module.statement_of(last)
        self.statements: list[ast.stmt] = []
        self._block = module.block_of(self.last)
        self._reads: set[ast.Name] = set()

    def previous_statement(self, name: ast.Name) -> ast.stmt | None:
        """Return the latest statement that changes the variable before this read of it."""
        user = next(a for a in self.module.ancestors(name) if a in self._block)
        for statement in reversed(self._block[: self._block.index(user)]):
            if name.id in changed_names(statement):
                return statement
        return None

    def take(self, read: ast.Name, statement: ast.stmt) -> None:
        self._reads.add(read)
        self.statements.append(statement)

    def outside_use(self) -> ast.Name | None:
        """Return a read of an intermediate value that folding would leave without one."""
        for read in self._reads:
            for other in self.module.reads(read):
                if other not in self._reads and self._may_see_intermediate(other):
                    return other
        return None

    def is_changed_later(self, node: ast.expr) -> bool:
        """Tell whether moving the expression down to the last statement could change its value."""
        user = next(a for a in self.module.ancestors(node) if a in self._block)
        between = self._block[self._block.index(user) : self._block.index(self.last)]
        others = [statement for statement in between if statement not in self.statements]
        # `x = f(x)` is removed with the chain, so an input may still be the x before it.
        reads = [name for name in ast.walk(node) if isinstance(name, ast.Name)]
        return any(names_in(node) & changed_names(statement) for statement in others) or any(
            self.previous_statement(name) in self.statements for name in reads
        )

    def _may_see_intermediate(self, read: ast.Name) -> bool:
        ancestors = list(self.module.ancestors(read))
        repeats = any(isinstance(a, ast.For | ast.While) for a in self.module.ancestors(self.last))
        user = next((a for a in ancestors if a in self._block), None)
        if user is not None and not isinstance(user, Function):
            # Within the block, the nearest assignment decides.
            source = self.previous_statement(read)
            if source in self.statements:
                return True
            if source is not None:
                return not isinstance(source, ast.Assign)
            if self.module.function_of(read) is self.module.function_of(self.last):
                return repeats
        is_earlier = read.lineno < min(statement.lineno for statement in self.statements)
        if self.module.function_of(read) is not self.module.function_of(self.last):
            return True
        if user is None and self._is_in_other_branch(ancestors):
            return repeats
        rebound = read.id in changed_names(self.last) and user is None and not is_earlier
        return not rebound and (repeats or not is_earlier)

    def _is_in_other_branch(self, ancestors: list[ast.AST]) -> bool:
        own = [self.last, *self.module.ancestors(self.last)]
        shared = next(ancestor for ancestor in ancestors if ancestor in own)
        if not isinstance(shared, ast.If) or shared is ancestors[0]:
            return False
        theirs, ours = (nodes[nodes.index(shared) - 1] for nodes in (ancestors, own))
        return (theirs in shared.orelse) != (ours in shared.orelse)


@lru_cache(maxsize=4096)
def changed_names(statement: ast.stmt) -> frozenset[str]:
    return frozenset(root.id for root in _changed_roots(statement))


def _changed_roots(statement: ast.stmt) -> Iterator[ast.Name]:
    for node in ast.walk(statement):
        target: ast.AST | None = None
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            target = node
        elif isinstance(node, ast.Call) and (method_name(node) or "").endswith("_"):
            target = node.func
        while isinstance(target, ast.Attribute | ast.Subscript):
            target = target.value
        if isinstance(target, ast.Name):
            yield target
