"""Float32 matrix products that leave the tensor cores idle."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.frameworks import may_use_gpu, on_gpu, training_arguments
from profine_ls.analysis.steps import first_steps
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Program, Rule, with_keywords
from profine_ls.rules.precision.autocast import has_ampere, is_mixed
from profine_ls.rules.spelling import quoted, spell
from profine_ls.rules.switches import training_start, trains_in_double, why_not_float32

_MESSAGE = "Matrix products run in full float32; TF32 would put them on the GPU's tensor cores."
_PRODUCTS = ("Linear", "LSTM", "GRU", "MultiheadAttention", "matmul", "bmm", "einsum")
_DECIDED = ("set_float32_matmul_precision", "allow_tf32", "fp32_precision", "tf32")


def find(program: Program, module: Module) -> Iterator[Finding]:
    start, arguments = training_start(program, module), on_gpu(training_arguments(module))
    if not (start or arguments) or program.mentions(module, *_DECIDED):
        return
    steps = first_steps(program, module)
    if not may_use_gpu(program, module) or any(trains_in_double(program, s) for s in steps):
        return
    if program.any_related(module, _convolves) and not program.any_related(module, _multiplies):
        return  # cuDNN uses TF32 by default
    marginal = is_mixed(program, module)
    for call in arguments:
        torch = spell(module, "torch", call)
        fix = with_keywords(call, tf32=has_ampere(torch.code)) | Fix(imports=torch.imports)
        yield Finding(module, call.func, _MESSAGE, fix, WHOLE_STEP, marginal)
    if start and not arguments:
        torch = spell(module, "torch", start)
        code = f"{torch.code}.set_float32_matmul_precision({quoted(module, 'high')})"
        fix = Fix(before={start: code}, imports=torch.imports)
        yield Finding(
            module, steps[0].anchor if steps else start, _MESSAGE, fix, WHOLE_STEP, marginal
        )


def _convolves(module: Module) -> bool:
    return module.mentions("Conv1d", "Conv2d", "Conv3d")


def _multiplies(module: Module) -> bool:
    return module.mentions(*_PRODUCTS) or bool(module.nodes(ast.MatMult))


RULE = Rule("tf32_matmul", find, why_not_float32)
