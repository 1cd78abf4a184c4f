"""Answers small questions about single nodes."""

import ast


def method_name(node: ast.AST) -> str | None:
    """Return `step` for `anything.step(...)`."""
    match node:
        case ast.Call(func=ast.Attribute(attr=name)):
            return name
    return None


def last_name(node: ast.AST) -> str:
    """Return `device` for `device` and for `self.config.device`."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
    return ""


def self_attribute(node: ast.AST) -> str | None:
    match node:
        case ast.Attribute(value=ast.Name(id="self"), attr=name):
            return name
    return None


def keyword(call: ast.Call, name: str) -> ast.expr | None:
    return next((given.value for given in call.keywords if given.arg == name), None)


def argument(call: ast.Call, position: int, name: str) -> ast.expr | None:
    return call.args[position] if position < len(call.args) else keyword(call, name)


def has_unpacking(call: ast.Call) -> bool:
    starred = any(isinstance(given, ast.Starred) for given in call.args)
    return starred or any(given.arg is None for given in call.keywords)


def number(node: ast.AST | None) -> float | None:
    match node:
        case ast.Constant(value=int() | float() as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)):
            return -value
    return None


def is_constant(node: ast.AST | None, value: object) -> bool:
    return isinstance(node, ast.Constant) and node.value is value


def same(first: ast.AST, second: ast.AST) -> bool:
    return ast.unparse(first) == ast.unparse(second)


def names_in(node: ast.AST) -> set[str]:
    return {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}


def lines_of(node: ast.expr | ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def own_lines(node: ast.expr | ast.stmt) -> range:
    """Return the node's lines, or only the first for a compound statement such as a loop."""
    is_compound = hasattr(node, "body") and isinstance(node, ast.stmt)
    return lines_of(node)[:1] if is_compound else lines_of(node)


def string(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def receiver(call: ast.AST) -> ast.expr | None:
    """Return `x` for `x.method(...)`."""
    match call:
        case ast.Call(func=ast.Attribute(value=value)):
            return value
    return None


def calls_in(*nodes: ast.AST) -> list[ast.Call]:
    return [inner for node in nodes for inner in ast.walk(node) if isinstance(inner, ast.Call)]


def attributes_in(*nodes: ast.AST) -> set[str]:
    """Return the names of methods and attributes, which mean the same in any script."""
    inner = (found for node in nodes for found in ast.walk(node))
    return {found.attr for found in inner if isinstance(found, ast.Attribute)}


def variable(node: ast.AST | None) -> str | None:
    """Return the text of a name or of a chain of attributes, such as `self.loss`."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=value, attr=name) if owner := variable(value):
            return f"{owner}.{name}"
    return None


def variables_read(*nodes: ast.AST) -> set[str]:
    inner = (found for node in nodes for found in ast.walk(node))
    loads = (found for found in inner if isinstance(getattr(found, "ctx", None), ast.Load))
    return set(filter(None, map(variable, loads))) - {"self"}


def variables_written(*nodes: ast.AST) -> set[str]:
    """Return the variables that are assigned, in whole or in part, or appended to."""
    written = set()
    for found in (inner for node in nodes for inner in ast.walk(node)):
        target: ast.AST | None = None
        if isinstance(getattr(found, "ctx", None), ast.Store | ast.Del):
            target = found
        elif method_name(found) in ("append", "extend"):
            target = receiver(found)
        while isinstance(target, ast.Subscript):
            target = target.value
        written.add(variable(target))
    return set(filter(None, written))


def is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and "__name__" in names_in(node.test)


def without_docstring(function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.stmt]:
    return function.body[1:] if ast.get_docstring(function) else function.body


def simple_statements(within: ast.AST) -> list[ast.stmt]:
    """Return the statements without a body, at any depth."""
    return [n for n in ast.walk(within) if isinstance(n, ast.stmt) and not hasattr(n, "body")]
