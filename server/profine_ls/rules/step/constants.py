"""Recognizes code that builds a tensor from sizes and settings alone."""

import ast
from collections.abc import Iterator, Sequence

from profine_ls.analysis.moves import moves_to_a_device
from profine_ls.analysis.python.syntax import (
    calls_in,
    method_name,
    names_in,
    receiver,
    self_attribute,
    variable,
    variables_written,
)
from profine_ls.rules.base import Module, Program

FACTORIES = [
    f"torch.{name}"
    for name in "arange eye full hann_window linspace ones tensor zeros FloatTensor".split()
]
# These functions and methods depend on nothing but their arguments.
_PURE = frozenset(
    """abs bool cat clamp contiguous cos cuda cumprod cumsum diag div einsum eq exp expand flatten
    float int log long masked_fill meshgrid outer permute pow repeat repeat_interleave reshape sin
    sqrt stack t to transpose tril triu unsqueeze view where""".split()
)
_SIZES = ("shape", "device", "dtype")
_MAX_DEPTH = 6


class Constants:
    def __init__(self, program: Program, module: Module) -> None:
        self._program, self._module = program, module
        self._made: set[str] = set()  # The statements so far have assigned these names.

    def statements_from(self, first: ast.stmt) -> list[ast.stmt]:
        """Return the statements from `first` on that compute constants, if there are several."""
        block, found = self._module.block_of(first), list[ast.stmt]()
        for statement in block[block.index(first) :]:
            match statement:
                case ast.Assign([ast.Name() | ast.Tuple() as target], value) if self._is_fixed(
                    value
                ):
                    if all(isinstance(n, ast.Name) for n in getattr(target, "elts", [target])):
                        self._made |= names_in(target)
                        found.append(statement)
                        continue
                case ast.Assign([ast.Subscript(ast.Name(name), index)], value) if (
                    name in self._made
                ):
                    if self._is_fixed(index) and self._is_fixed(value):
                        found.append(statement)
                        continue
            break
        if len(found) < 2:
            self._made.clear()
            return []
        return found

    def expression_around(self, call: ast.Call) -> ast.expr | None:
        """Return the largest constant expression that holds the call."""
        outer = (node for node in self._module.ancestors(call) if isinstance(node, ast.expr))
        values = (
            n
            for n in (call, *outer)
            if isinstance(n, ast.Call | ast.BinOp | ast.UnaryOp | ast.Compare | ast.Subscript)
        )
        return next(filter(self._is_fixed, reversed(list(values))), None)

    def inputs_of(self, parts: Sequence[ast.AST]) -> list[ast.expr]:
        """Return the sizes and settings that the code reads."""
        return [found for part in parts for found in self._inputs(part)]

    def operators_in(self, parts: Sequence[ast.AST]) -> int:
        def on_tensors(node: ast.AST) -> bool:
            is_made = any(self._module.callee(call) in FACTORIES for call in calls_in(node))
            return is_made or not names_in(node).isdisjoint(self._made)

        nodes = (node for part in parts for node in ast.walk(part))
        kinds = ast.Call | ast.BinOp | ast.UnaryOp | ast.Compare
        return sum(isinstance(node, kinds) and on_tensors(node) for node in nodes)

    def _inputs(self, node: ast.AST) -> Iterator[ast.expr]:
        if isinstance(node, ast.expr) and self._is_input(node):
            yield node
        else:
            for child in ast.iter_child_nodes(node):
                yield from self._inputs(child)

    def _is_fixed(self, node: ast.expr) -> bool:
        module = self._module
        match node:
            case _ if self._is_input(node) or isinstance(node, ast.Constant):
                return True
            case ast.Name(id=name) if name in self._made:
                return True
            case ast.Attribute() if library := module.qualified(node):
                return library.startswith(("torch.", "math.", "numpy."))
            case ast.Call():
                library, _, name = (module.callee(node) or "").rpartition(".")
                subject = None if library else receiver(node)
                is_pure = (
                    module.callee(node) in FACTORIES
                    or library == "math"
                    or (library in ("torch", "numpy") and name in _PURE)
                    or (
                        variable(node.func) in ("float", "int")
                        and not module.bindings(ast.unparse(node.func), node)
                    )
                    or (
                        subject is not None
                        and method_name(node) in _PURE
                        and self._is_fixed(subject)
                    )
                )
                is_plain = all(given.arg not in (None, "requires_grad") for given in node.keywords)
                given = [*node.args, *(named.value for named in node.keywords)]
                return is_pure and is_plain and all(map(self._is_fixed, given))
            case ast.BinOp(op=ast.MatMult()):  # Its result depends on autocast.
                return False
            case (
                ast.BinOp()
                | ast.UnaryOp()
                | ast.Compare()
                | ast.List()
                | ast.Tuple()
                | ast.Subscript()
                | ast.Slice()
            ):
                parts = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
                return all(map(self._is_fixed, parts))
        return False

    def _is_input(self, node: ast.expr, depth: int = 0) -> bool:
        """Tell whether it is a size, a device or a setting, which can be a key of a cache."""
        module = self._module
        if depth == 0 and not names_in(node).isdisjoint(self._made):
            return False
        match node:
            case ast.Attribute(attr=name) if name in _SIZES:
                return variable(node) is not None and not module.qualified(node)
            case ast.Subscript(
                value=ast.Attribute(attr="shape"), slice=ast.Constant() | ast.UnaryOp()
            ):
                return variable(node.value) is not None
            case ast.Call() if method_name(node) == "size" or variable(node.func) == "len":
                return len(calls_in(node)) == 1
            case ast.Attribute() if self_attribute(node):
                values = self._program.values(module, node) or []
                setters = [getattr(where.function_of(v), "name", "") for where, v in values]
                return (
                    setters == ["__init__"]
                    and not calls_in(values[0].node)
                    and not isinstance(values[0].node, ast.List)
                )
            case ast.Name() if depth < _MAX_DEPTH and not module.qualified(node):
                bound = [binding.node for binding in module.bindings(node.id, node)]
                is_size = bool(bound) and all(self._is_bound_to_a_size(b, depth) for b in bound)
                return is_size or any(map(self._is_given_as_a_device, module.reads(node)))
        return False

    def _is_given_as_a_device(self, name: ast.Name) -> bool:
        use = self._module.parent(name)
        is_moved_to = (
            isinstance(use, ast.Call) and name in use.args and moves_to_a_device(self._module, use)
        )
        return is_moved_to or (isinstance(use, ast.keyword) and use.arg == "device")

    def _is_bound_to_a_size(self, target: ast.AST, depth: int) -> bool:
        holder = self._module.parent(target)
        value = self._module.assigned_value(target) if isinstance(target, ast.Name) else None
        if value is None and isinstance(holder, ast.Tuple):  # This is `b, t, c = x.shape`.
            value = self._module.assigned_value(holder)
        return value is not None and self._is_scalar(value, depth + 1)

    def _is_scalar(self, node: ast.expr, depth: int) -> bool:
        match node:
            case ast.BinOp(left=left, right=right):
                return self._is_scalar(left, depth) and self._is_scalar(right, depth)
            case ast.Call(args=[given]) if (self._module.callee(node) or "").startswith("math."):
                return self._is_scalar(given, depth)
        return isinstance(node, ast.Constant) or self._is_input(node, depth)


def changes_in_place(statement: ast.stmt) -> set[str]:
    """Return the variables whose objects the statement changes in place."""
    changed: set[str] = set()
    for node in ast.walk(statement):
        is_part = isinstance(node, ast.Subscript | ast.Attribute) and type(node.ctx) is ast.Store
        if is_part or isinstance(node, ast.AugAssign):
            changed |= {name.partition(".")[0] for name in variables_written(node)}
        elif (method_name(node) or "").endswith("_"):
            changed |= names_in(receiver(node) or node)
    return changed
