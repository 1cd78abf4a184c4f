"""A model whose kernels could be replayed instead of launched."""

from functools import partial

from profine_ls.rules.base import Rule
from profine_ls.rules.compiler.compiling import find_uncompiled
from profine_ls.rules.switches import why_shapes_prevent

_MESSAGE = "The model launches each kernel from Python; compiled, it could replay them as a graph."
_find = partial(find_uncompiled, message=_MESSAGE, mode="reduce-overhead")

RULE = Rule("torch_compile_reduce_overhead", _find, why_shapes_prevent)
