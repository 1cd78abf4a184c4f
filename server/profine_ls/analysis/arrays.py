"""Recognizes expressions whose value is a NumPy array."""

import ast

from profine_ls.analysis.calls import CallGraph
from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Located, Program
from profine_ls.analysis.python.syntax import argument, keyword, method_name

_MAX_DEPTH = 8
_CREATORS = frozenset(
    """array asarray ascontiguousarray arange column_stack concatenate copy dstack empty empty_like
    expand_dims eye flip fliplr flipud frombuffer fromfile full full_like hstack linspace load
    loadtxt moveaxis ones ones_like outer pad ravel repeat reshape roll rot90 stack swapaxes tile
    transpose vstack zeros zeros_like""".split()
)
_ELEMENTWISE = frozenset("abs clip cos exp log log1p maximum minimum round sin sqrt tanh".split())
_ARRAY_METHODS = frozenset("astype clip copy flatten ravel reshape squeeze transpose".split())
_IMAGE_FUNCTIONS = {"cv2.imread", "cv2.resize", "cv2.cvtColor", "imageio.imread"}
_GENERATORS = {"numpy.random.default_rng", "numpy.random.RandomState", "numpy.random.Generator"}
# Random draws give an array only with a size, which is at this position.
_SIZE_POSITIONS = {
    **dict.fromkeys(("rand", "randn", "random", "random_sample", "standard_normal"), 0),
    **dict.fromkeys(("choice", "exponential", "poisson"), 1),
    **dict.fromkeys(("binomial", "integers", "normal", "randint", "uniform"), 2),
}


def is_array(program: Program, module: Module, node: ast.expr, depth: int = 0) -> bool:
    def check(inner: ast.expr, where: Module = module) -> bool:
        return is_array(program, where, inner, depth + 1)

    if depth > _MAX_DEPTH:
        return False
    match node:
        case ast.BinOp(op=ast.MatMult()):
            return False
        case ast.BinOp():
            return check(node.left) or check(node.right)
        case ast.UnaryOp(op=ast.USub()):
            return check(node.operand)
        case ast.IfExp():
            return check(node.body) and check(node.orelse)
        case ast.Subscript():
            indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            return any(isinstance(index, ast.Slice) for index in indices) and check(node.value)
        case ast.Attribute(attr="T"):
            return check(node.value)
        case ast.Call():
            return _returns_array(program, module, node, depth)
    values = program.values(module, node) or []
    # `x = x / 255` is an array if the other values of x are.
    name = ast.unparse(node)
    fresh = [found for found in values if not _derives_from(found.node, name)]
    return bool(fresh) and all(check(value, where) for where, value in fresh)


def _returns_array(program: Program, module: Module, call: ast.Call, depth: int) -> bool:
    callee = module.callee(call) or ""
    library, _, function = callee.rpartition(".")
    method = method_name(call)
    if library == "numpy":
        if function in _ELEMENTWISE:
            return any(is_array(program, module, given, depth + 1) for given in call.args)
        return function in _CREATORS
    if callee in _IMAGE_FUNCTIONS or (not callee and method in ("numpy", "to_numpy")):
        return True
    if library == "numpy.random":
        return _has_size(call, function)
    if isinstance(call.func, ast.Attribute):
        receiver = call.func.value
        if method in _ARRAY_METHODS and is_array(program, module, receiver, depth + 1):
            return True
        origins = program.values(module, receiver) or [Located(module, receiver)]
        if all(where.callee(origin) in _GENERATORS for where, origin in origins):
            return _has_size(call, call.func.attr)
    if target := program.analysis(CallGraph).target(module, call):
        returns = [node.value for node in ast.walk(target.node) if isinstance(node, ast.Return)]
        return bool(returns) and all(
            value is not None and is_array(program, target.module, value, depth + 1)
            for value in returns
        )
    return False


def _has_size(call: ast.Call, draw: str) -> bool:
    if draw in _SIZE_POSITIONS:
        return argument(call, _SIZE_POSITIONS[draw], "size") is not None
    return keyword(call, "size") is not None


def _derives_from(node: ast.expr, name: str) -> bool:
    match node:
        case ast.BinOp(left=left, right=right):
            return any(
                ast.unparse(side) == name or _derives_from(side, name) for side in (left, right)
            )
        case ast.Call(func=ast.Attribute(value=receiver, attr=method)) if method in _ARRAY_METHODS:
            return ast.unparse(receiver) == name or _derives_from(receiver, name)
    return False
