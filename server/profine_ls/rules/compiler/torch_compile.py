"""A model that runs operator by operator."""

from functools import partial

from profine_ls.rules.base import Rule
from profine_ls.rules.compiler.compiling import find_uncompiled, why_absent

_MESSAGE = "The model runs operator by operator; torch.compile would fuse them into fewer kernels."

RULE = Rule("torch_compile", partial(find_uncompiled, message=_MESSAGE), why_absent=why_absent)
