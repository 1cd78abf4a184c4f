"""A branch on a tensor's value, which the host must wait to learn."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.frameworks import may_use_gpu
from profine_ls.analysis.tensors import is_tensor
from profine_ls.analysis.training import Training
from profine_ls.rules.base import WHOLE_STEP, Finding, Module, Program, Rule
from profine_ls.rules.loop.host_reads import is_read_in_every_step

_MESSAGE = (
    "Branching on a tensor makes the host wait for the GPU on every step. "
    "Use torch.where, or check less often."
)


def find(program: Program, module: Module) -> Iterator[Finding]:
    training = program.analysis(Training)
    branches: list[ast.If | ast.IfExp] = [*module.nodes(ast.If), *module.nodes(ast.IfExp)]
    for branch in branches:
        test = branch.test
        while isinstance(test, ast.BoolOp | ast.UnaryOp):  # only the first operand always runs
            test = test.values[0] if isinstance(test, ast.BoolOp) else test.operand
        if not isinstance(test, ast.Compare | ast.Call) or not is_tensor(program, module, test):
            continue
        if training.runs_every_step(module, test) and may_use_gpu(program, module):
            is_minor = not program.profile and is_read_in_every_step(program, module)
            yield Finding(module, test, _MESSAGE, cost_lines=WHOLE_STEP, marginal=is_minor)


RULE = Rule("tensor_branch_sync", find)
