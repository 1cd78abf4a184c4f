"""Estimates the memory that an operator reads or changes from its recorded shapes."""

import json
import math
import re
from functools import lru_cache

from profine_ls.attribution.trace.chrome import Operator

# These read none of their input, or only as much as they allocate.
_READS_LITTLE = re.compile(
    r"aten::(_unsafe_view|_reshape_alias|alias|as_strided|chunk|contiguous|detach|embedding$|expand"
    r"|flatten|gather|index$|index_select|lift_fresh|narrow|new_|permute|reshape|select|slice|split"
    r"|squeeze|t$|to$|transpose|type_as|unbind|unflatten|unsqueeze|view|\w+_like$)"
)


def bytes_touched(operator: Operator) -> float:
    """Return the bytes, or NaN for a fused kernel or a list of tensors, which lack shapes."""
    return _items_touched(operator.name, operator.shapes) * operator.item_bytes


@lru_cache(maxsize=4096)
def _items_touched(name: str, shapes: str) -> float:
    if not name.startswith("aten::") or "tensors" in shapes:
        return math.nan
    if _READS_LITTLE.match(name):
        return 0.0
    sizes = [math.prod(shape) for shape in json.loads(f"[{shapes}]")]
    return float(sum(sizes) + (sum(sizes[:1]) if name.endswith("_") else 0))
