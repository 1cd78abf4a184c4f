"""Adam's state in 32 bits, where 8 would do."""

from functools import partial

from profine_ls.rules.base import Rule
from profine_ls.rules.optimizer.quantized import find_replaceable

_MESSAGE = "Adam keeps 8 bytes of state for each parameter; its 8-bit form keeps 2."
_find = partial(
    find_replaceable, message=_MESSAGE, name_pattern="{}8bit", trainer_name="adamw_bnb_8bit"
)

RULE = Rule("adamw_8bit", _find)
