"""A model whose kernels could be tuned, and then replayed."""

from functools import partial

from profine_ls.rules.base import Rule
from profine_ls.rules.compiler.compiling import find_uncompiled
from profine_ls.rules.switches import why_shapes_prevent

_MESSAGE = "The compiler could time kernels for this model, and replay the best as a CUDA graph."
_find = partial(find_uncompiled, message=_MESSAGE, mode="max-autotune")

RULE = Rule("torch_compile_max_autotune", _find, why_shapes_prevent)
