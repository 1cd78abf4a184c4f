"""Finds a tensor that the step fills on the host and then moves."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import facts_of
from profine_ls.analysis.moves import moves_to_a_device
from profine_ls.analysis.python.syntax import (
    has_unpacking,
    is_constant,
    keyword,
    method_name,
    receiver,
)
from profine_ls.analysis.training_code import is_beside_backward, is_in_forward
from profine_ls.rules.base import Finding, Fix, Lint, Module, Program, Reason, because
from profine_ls.rules.spelling import quoted, text_of

_FILLED = {f"torch.{name}" for name in ("arange", "empty", "eye", "full", "ones", "zeros")}
_RANDOM = {f"torch.{name}" for name in ("rand", "randint", "randn", "randperm")}
_CONSTANT = {f"torch.{name}" for name in ("eye", "full", "ones", "zeros")}
_COMMON_DTYPES = {("dtype", f"torch.{n}") for n in ("bool", "float", "float32", "int64", "long")}
# These methods take no other tensor and give the same result on any device.
_PORTABLE = frozenset(
    """bool contiguous double flatten float half int long repeat reshape squeeze t transpose tril
    triu unsqueeze view""".split()
)


_MESSAGE = "This tensor is filled on the host and then copied to the device, every step."
_MAX_DEPTH = 4


def find(program: Program, module: Module) -> Iterator[Finding]:
    facts = facts_of(program, module)
    for move in module.calls_named("to", "cuda"):
        if (fix := created_on_device(module, move)) is None:
            continue
        is_recorded = facts is not None and facts.runs_in_every_step(module, move)
        if is_recorded or is_in_forward(program, module, move) or is_beside_backward(module, move):
            yield Finding(module, move, _MESSAGE, fix, is_safe=_is_proven(module, move))


def created_on_device(module: Module, move: ast.Call) -> Fix | Reason | None:
    """Return the fix, or why there is none, if the call moves a tensor that was just filled."""
    factory = (
        _factory(module, receiver(move) or move) if method_name(move) in ("to", "cuda") else None
    )
    device = _target_device(module, move) if factory else None
    return _fix(module, move, factory, device) if factory and device else None


def _is_proven(module: Module, move: ast.Call) -> bool:
    """Tell whether the fix is safe: every device fills a common dtype with the same constants.

    The target must be a device, as `to` also takes dtypes and scripts may replace `cuda`.
    """
    factory, targets = receiver(move), [*move.args, *(given.value for given in move.keywords)]
    if not isinstance(factory, ast.Call) or module.callee(factory) not in _CONSTANT:
        return False
    options = {(given.arg, module.qualified(given.value)) for given in factory.keywords}
    is_plain = options <= _COMMON_DTYPES and method_name(move) == "to"
    return is_plain and all(_is_surely_a_device(module, target) for target in targets)


def _is_surely_a_device(module: Module, node: ast.expr | None, depth: int = 0) -> bool:
    """Tell whether each possible value is written out as a string or as a `torch.device`."""
    match node:
        case ast.Constant(value=str()) | ast.JoinedStr():
            return True
        case ast.IfExp():
            values: list[ast.expr | None] = [node.body, node.orelse]
        case ast.Name() if depth < _MAX_DEPTH:
            values = [binding.value for binding in module.bindings(node.id, node)]
        case _:
            return node is not None and module.callee(node) == "torch.device"
    return bool(values) and all(_is_surely_a_device(module, value, depth + 1) for value in values)


def _factory(module: Module, node: ast.expr) -> ast.Call | None:
    while isinstance(node, ast.Call):
        if module.callee(node) in _FILLED | _RANDOM:
            placed = any(keyword(node, name) for name in ("device", "out", "pin_memory"))
            return None if placed or any(given.arg is None for given in node.keywords) else node
        if module.callee(node) in ("torch.tril", "torch.triu") and node.args:
            node = node.args[0]
        elif isinstance(node.func, ast.Attribute) and node.func.attr in _PORTABLE:
            node = node.func.value
        else:
            break
    return None


def _target_device(module: Module, move: ast.Call) -> str | None:
    """Return the code for the device, if the call changes nothing else."""
    given = [*move.args, *(k.value for k in move.keywords if k.arg == "device")]
    others = [k for k in move.keywords if k.arg not in ("device", "non_blocking")]
    if has_unpacking(move) or others or len(given) > 1:
        return None
    if method_name(move) == "cuda":
        return None if given else quoted(module, "cuda")
    return text_of(module, given[0]) if moves_to_a_device(module, move) else None


def _fix(module: Module, move: ast.Call, factory: ast.Call, device: str) -> Fix | Reason:
    if keyword(factory, "generator"):
        return because("own_generator")
    requires_grad = keyword(factory, "requires_grad")
    if requires_grad is not None and not is_constant(requires_grad, False):
        return because("would_become_leaf")
    return Fix(new_keywords={factory: f"device={device}"}, unwrapped_calls=(move,))


RULES = [Lint("create_on_device", find)]
