"""A model whose kernels could be tuned."""

from functools import partial

from profine_ls.rules.base import Rule
from profine_ls.rules.compiler.compiling import find_uncompiled

_MESSAGE = "The compiler could time kernels for this model, and keep the best."
_find = partial(find_uncompiled, message=_MESSAGE, mode="max-autotune-no-cudagraphs")

RULE = Rule("torch_compile_max_autotune_no_cudagraphs", _find)
