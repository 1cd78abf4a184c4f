"""A result whose size depends on the data, which the host must wait to learn."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.frameworks import may_use_gpu
from profine_ls.analysis.python.syntax import method_name, receiver
from profine_ls.analysis.tensors import is_tensor
from profine_ls.analysis.training import Training
from profine_ls.rules.base import WHOLE_STEP, Finding, Module, Program, Rule
from profine_ls.rules.loop.host_reads import is_read_in_every_step

_MESSAGE = (
    "Selecting by a mask makes the host wait for the number of matches. "
    "Use torch.where, or multiply by the mask."
)


def find(program: Program, module: Module) -> Iterator[Finding]:
    training = program.analysis(Training)
    reported = set()
    for node, tensors in _selections(program, module):
        if module.function_of(node) in reported or not training.runs_every_step(module, node):
            continue
        has_tensor = any(is_tensor(program, module, part) for part in tensors)
        if has_tensor and may_use_gpu(program, module):
            reported.add(module.function_of(node))
            is_minor = not program.profile and is_read_in_every_step(program, module)
            yield Finding(module, node, _MESSAGE, cost_lines=WHOLE_STEP, marginal=is_minor)


def _selections(program: Program, module: Module) -> Iterator[tuple[ast.expr, list[ast.expr]]]:
    for node in module.nodes(ast.Subscript):
        if isinstance(node.ctx, ast.Load) and (mask := _comparison(program, module, node.slice)):
            yield node, [node.value, mask]
    for call in module.calls_named("masked_select"):
        yield call, [call, receiver(call) or call]


def is_mask(program: Program, module: Module, index: ast.expr) -> bool:
    return _comparison(program, module, index) is not None


def _comparison(program: Program, module: Module, index: ast.expr) -> ast.expr | None:
    found = program.value(module, index) if isinstance(index, ast.Name) else None
    node = found.node if found else index
    is_mask = isinstance(node, ast.Compare) or method_name(node) in ("eq", "ne", "bool")
    return node if is_mask else None


RULE = Rule("boolean_mask_sync", find)
