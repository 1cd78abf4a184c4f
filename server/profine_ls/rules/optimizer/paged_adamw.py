"""Adam's state held on the GPU even when memory runs short."""

from functools import partial

from profine_ls.rules.base import Rule
from profine_ls.rules.optimizer.quantized import find_replaceable

_MESSAGE = "Adam's state stays on the GPU; paged, it moves to the host when memory runs short."
_find = partial(
    find_replaceable, message=_MESSAGE, name_pattern="Paged{}", trainer_name="paged_adamw_32bit"
)

RULE = Rule("paged_adamw", _find)
