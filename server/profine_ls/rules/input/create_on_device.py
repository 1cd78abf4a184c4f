"""A tensor that the step fills on the host and then moves."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.devices import is_device, is_surely_a_device
from profine_ls.analysis.models import forward_around
from profine_ls.analysis.python.syntax import has_unpacking, is_constant, keyword, method_name
from profine_ls.analysis.training import Training
from profine_ls.rules.base import Finding, Fix, Module, Program, Reason, Rule, because
from profine_ls.rules.spelling import quoted, text_of

_FILLED = {f"torch.{name}" for name in ("arange", "empty", "eye", "full", "ones", "zeros")}
_RANDOM = {f"torch.{name}" for name in ("rand", "randint", "randn", "randperm")}
_CONSTANT = {f"torch.{name}" for name in ("eye", "full", "ones", "zeros")}
_COMMON_DTYPES = {("dtype", f"torch.{n}") for n in ("bool", "float", "float32", "int64", "long")}
# Methods that take no other tensor and give the same result on any device.
_PORTABLE = frozenset(
    """bool contiguous double flatten float half int long repeat reshape squeeze t transpose tril
    triu unsqueeze view""".split()
)


def find(program: Program, module: Module) -> Iterator[Finding]:
    for move in module.calls_named("to", "cuda"):
        if not isinstance(move.func, ast.Attribute):
            continue
        factory = _factory(module, move.func.value)
        device = _target_device(program, module, move) if factory else None
        if factory is None or device is None:
            continue
        training = program.analysis(Training)
        is_hot = forward_around(program, module, move) or training.runs_every_step(module, move)
        if is_hot and not training.runs_in_dataset(module, move):
            message = "This tensor is filled on the host and then copied to the device, every step."
            fix = _fix(module, move, factory, device)
            is_random = module.callee(factory) in _RANDOM
            is_safe = move.func.value is factory and _is_proven(module, move, factory)
            yield Finding(module, move, message, fix, marginal=is_random, is_safe=is_safe)


def _is_proven(module: Module, move: ast.Call, factory: ast.Call) -> bool:
    """Each device fills a common dtype with the same constants. `to` also takes dtypes."""
    options = {(given.arg, module.qualified(given.value)) for given in factory.keywords}
    is_plain = module.callee(factory) in _CONSTANT and options <= _COMMON_DTYPES
    targets = [*move.args, *(given.value for given in move.keywords)]
    return is_plain and all(is_surely_a_device(module, target) for target in targets)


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


def _target_device(program: Program, module: Module, move: ast.Call) -> str | None:
    """The code for the device, if the call changes nothing else."""
    given = [*move.args, *(k.value for k in move.keywords if k.arg == "device")]
    others = [k for k in move.keywords if k.arg not in ("device", "non_blocking")]
    if has_unpacking(move) or others or len(given) > 1:
        return None
    if method_name(move) == "cuda":
        return None if given else quoted(module, "cuda")
    return text_of(module, given[0]) if given and is_device(program, module, given[0]) else None


def _fix(module: Module, move: ast.Call, factory: ast.Call, device: str) -> Fix | Reason:
    if keyword(factory, "generator"):
        return because("own_generator")
    requires_grad = keyword(factory, "requires_grad")
    if requires_grad is not None and not is_constant(requires_grad, False):
        return because("would_become_leaf")
    return Fix(new_keywords={factory: f"device={device}"}, unwrapped_calls=(move,))


RULE = Rule("create_on_device", find)
