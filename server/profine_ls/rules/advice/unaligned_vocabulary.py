"""A vocabulary whose size keeps the output layer off the fastest kernels."""

import ast
import re
from collections.abc import Iterator

from profine_ls.analysis.frameworks import may_use_gpu
from profine_ls.analysis.python.syntax import argument, last_name, number
from profine_ls.rules.base import WHOLE_STEP, Finding, Module, Program, Rule

_NAME = re.compile("vocab|n_?tokens?$", re.IGNORECASE)
_ALIGNMENT, _PADDING, _LARGE = 8, 64, 1000


def find(program: Program, module: Module) -> Iterator[Finding]:
    for name, literal in _named_numbers(module):
        size = number(literal)
        if (
            not isinstance(size, int)
            or size < _LARGE
            or size % _ALIGNMENT == 0
            or not _NAME.search(name)
        ):
            continue
        is_given = "pretrained" in getattr(module.function_of(literal), "name", "")
        if (
            not (is_given or program.mentions(module, "padded_vocab_size", "pad_to_multiple_of"))
            and program.any_related(module, _has_output_layer)
            and may_use_gpu(program, module)
        ):
            padded = size + -size % _PADDING
            message = (
                f"An output layer of width {size} misses the fastest kernels. Pad to {padded}."
            )
            yield Finding(module, literal, message, cost_lines=WHOLE_STEP)


def _named_numbers(module: Module) -> Iterator[tuple[str, ast.Constant]]:
    for literal in module.nodes(ast.Constant):
        match module.parent(literal) if isinstance(literal.value, int) else None:
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                yield last_name(target), literal
            case ast.keyword(arg=str(name)):
                yield name, literal


def _has_output_layer(module: Module) -> bool:
    widths = (argument(call, 1, "out_features") for call in module.calls_to("torch.nn.Linear"))
    return any(width and _NAME.search(last_name(width)) for width in widths)


RULE = Rule("unaligned_vocabulary", find)
