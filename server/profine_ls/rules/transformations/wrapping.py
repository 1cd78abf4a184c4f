"""Puts a cache or the compiler around a hot function."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.syntax import calls_in
from profine_ls.rules.transformations.base import HotCode, Splice, Transformation, before, importing

_OFTEN = 0.5
_COMPUTING = ("torch.", "numpy.", "math.", "scipy.")
_PLAIN = {"abs", "enumerate", "float", "int", "len", "list", "max", "min", "range", "sum", "zip"}


def _cache(hot: HotCode) -> Iterator[list[Splice]]:
    module, function, calls = hot
    if not _is_plain_function(module, function) or not _reads_only_constants(module, function):
        return
    if _takes_objects(function):
        return
    if calls is None or (calls.repeated >= _OFTEN and all(v.is_constant for v in calls.values)):
        decorator = before(module, function, "@functools.lru_cache(maxsize=128)")
        yield [decorator, *importing(module, "functools")]


def _compile(hot: HotCode) -> Iterator[list[Splice]]:
    module, function, calls = hot
    loops = (node for node in ast.walk(function) if isinstance(node, ast.For | ast.comprehension))
    # The compiler unrolls a loop, which can take minutes.
    if not _is_plain_function(module, function) or any(loops):
        return
    if calls is None or any(value.is_tensor for value in calls.values):
        yield [before(module, function, "@torch.compile"), *importing(module, "torch")]


def _is_plain_function(module: Module, node: ast.stmt) -> bool:
    if not isinstance(node, ast.FunctionDef) or module.parent(node) is not module.tree:
        return False
    is_generator = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node))
    return not node.decorator_list and not is_generator


def _takes_objects(function: ast.stmt) -> bool:
    """Return whether a parameter is indexed, iterated or has attributes, unlike a number."""
    nodes = list(ast.walk(function))
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)}
    used = [node.value for node in nodes if isinstance(node, ast.Attribute | ast.Subscript)]
    used += [node.iter for node in nodes if isinstance(node, ast.For | ast.comprehension)]
    return any(isinstance(node, ast.Name) and node.id in parameters for node in used)


def _reads_only_constants(module: Module, function: ast.stmt) -> bool:
    """Return whether no later step could change its result, which no short run would show."""
    for call in calls_in(function):
        is_computing = (module.callee(call) or "").startswith(_COMPUTING)
        if isinstance(call.func, ast.Name) and not is_computing and call.func.id not in _PLAIN:
            return False
    names = (node for node in ast.walk(function) if isinstance(node, ast.Name))
    for name in (name for name in names if not module.qualified(name)):
        bindings = module.bindings(name.id, name)
        outer = [each for each in bindings if not module.is_within(each.node, function)]
        loops = (a for each in outer for a in module.ancestors(each.node))
        if len(outer) > 1 or any(isinstance(each, ast.For | ast.While) for each in loops):
            return False
    return True


RULES = [
    Transformation("cache_results", write=_cache),
    Transformation("compile_function", write=_compile),
]
