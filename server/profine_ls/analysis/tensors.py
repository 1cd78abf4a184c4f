"""Recognizes expressions whose value is a tensor."""

import ast

from profine_ls.analysis.models import is_model
from profine_ls.analysis.origins import called_name, origins
from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Program
from profine_ls.analysis.python.syntax import last_name, method_name, receiver

_MAX_DEPTH = 5
_TORCH_NAMESPACES = ("torch", "torch.nn.functional", "torch.linalg", "torch.special")
_NOT_TENSORS = frozenset(
    """Size allclose compile data_ptr device dim element_size equal finfo iinfo item load ndimension
    nelement no_grad numel numpy size stride tolist""".split()
)
_TENSOR_ONLY_METHODS = frozenset(
    "argsort_ clamp contiguous detach masked_fill new_ones new_zeros permute unsqueeze".split()
)


def is_tensor(program: Program, module: Module, node: ast.expr, depth: int = 0) -> bool:
    def check(inner: ast.expr | None) -> bool:
        return inner is not None and is_tensor(program, module, inner, depth + 1)

    if depth > _MAX_DEPTH:
        return False
    match node:
        case ast.BinOp():
            return check(node.left) or check(node.right)
        case ast.UnaryOp(op=ast.USub() | ast.Invert()):
            return check(node.operand)
        case ast.Compare(ops=[ast.Is() | ast.IsNot() | ast.In() | ast.NotIn()]):
            return False
        case ast.Compare():
            return check(node.left) or check(node.comparators[0])
        case ast.Subscript() | ast.Attribute(attr="T" | "data" | "grad"):
            return check(node.value)
        case ast.Call():
            namespace, _, name = (module.callee(node) or "").rpartition(".")
            method = method_name(node) or ""
            if {name, method} & _NOT_TENSORS or name.startswith(("is_", "get_")):
                return False
            if namespace or method.startswith("is_"):
                return namespace in _TORCH_NAMESPACES
            if method in _TENSOR_ONLY_METHODS or is_model(program, module, node.func):
                return True
            return is_loss(program, module, node) or check(receiver(node))
        case ast.Name():
            if _is_declared_tensor(module, node):
                return True
    values = program.values(module, node) or []
    # In `x = x + 1`, the other values of x decide.
    fresh = [found for found in values if not found.module.is_within(node, found.node)]
    return bool(fresh) and all(is_tensor(program, *found, depth + 1) for found in fresh)


def is_loss(program: Program, module: Module, node: ast.expr) -> bool:
    """The result of one of torch's loss functions, which is float32 even under autocast."""
    if not isinstance(node, ast.Call):
        values = program.values(module, node) or []
        calls = [(where, value) for where, value in values if isinstance(value, ast.Call)]
        return (
            bool(calls) and len(calls) == len(values) and all(is_loss(program, *c) for c in calls)
        )
    if (module.callee(node) or "").startswith("torch.nn.functional."):
        return called_name(module, node).endswith(("_loss", "cross_entropy", "with_logits"))
    makers = [where.callee(made) or "" for where, made in origins(program, module, node.func)]
    return bool(makers) and all(m.startswith("torch.nn.") and m.endswith("Loss") for m in makers)


def _is_declared_tensor(module: Module, name: ast.Name) -> bool:
    """By an annotation, or by being the first input of a `forward`."""
    bindings = module.bindings(name.id, name)
    parameter = bindings[0].node if bindings else None
    function = module.function_of(parameter) if isinstance(parameter, ast.arg) else None
    if not isinstance(parameter, ast.arg) or function is None:
        return False
    if parameter.annotation is not None:
        return last_name(parameter.annotation).endswith("Tensor")
    is_first = function.name == "forward" and function.args.args[1:2] == [parameter]
    return is_first and name.id in ("x", "input", "hidden_states", "src", "idx", "input_ids")
