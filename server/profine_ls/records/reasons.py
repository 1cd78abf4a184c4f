"""Why something was declined, rejected or found different, in a form that programs can read."""

import math
import sys

from profine_ls.records.base import Model


class Reason(Model):
    """A reason is a code with data. `report/reasons.toml` has the sentence for each code."""

    code: str
    data: dict[str, "int | float | Reason | str | None"] = {}


def because(code: str, /, **data: object) -> Reason:
    return Reason(code=code, data={name: _plain(value) for name, value in data.items()})


def _plain(value: object) -> int | float | str | Reason | None:
    if isinstance(value, float):
        return value if math.isfinite(value) else sys.float_info.max  # JSON has no inf or NaN.
    return value if isinstance(value, int | Reason | None) else str(value)
