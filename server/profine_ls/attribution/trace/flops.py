"""Counts the floating-point operations of one operator from its recorded shapes."""

import json
import math
from collections.abc import Callable
from typing import Any

Shape = list[int]

_HALF_TYPES = {"c10::Half", "c10::BFloat16"}


def count(name: str, args: dict[str, Any]) -> tuple[float, bool] | None:
    """Return the FLOPs and whether the inputs have 16 bits, or None if there is no count."""
    formula = _FORMULAS.get(name) or _attention_formula(name)
    if formula is None:
        return None
    try:
        flops = formula(args["Input Dims"], args.get("Concrete Inputs", []))
        return float(flops), not _HALF_TYPES.isdisjoint(args["Input type"][:3])
    except (ArithmeticError, LookupError, TypeError, ValueError):  # The trace has no shapes.
        return None


def _product(first: int) -> Callable[[list[Shape], list[str]], float]:
    return lambda shapes, _: 2 * math.prod(shapes[first]) * shapes[first + 1][-1]


def _convolution(shapes: list[Shape], values: list[str]) -> float:
    (batch, _, *sizes), weight = shapes[:2]
    if values[6] != "True":  # A transposed convolution applies its kernel once for each input.
        stride, padding, dilation = ((json.loads(text) * len(sizes)) for text in values[3:6])
        sizes = [
            (size + 2 * padding[axis] - dilation[axis] * (weight[2 + axis] - 1) - 1) // stride[axis]
            + 1
            for axis, size in enumerate(sizes)
        ]
    return 2 * batch * math.prod(sizes) * math.prod(weight)


def _convolution_backward(shapes: list[Shape], values: list[str]) -> float:
    batch, _, *sizes = shapes[1] if values[7] == "True" else shapes[0]
    gradients = sum("True" in wanted for wanted in values[10].split(",")[:2])
    return gradients * 2 * batch * math.prod(sizes) * math.prod(shapes[2])


def _attention_formula(name: str) -> Callable[[list[Shape], list[str]], float] | None:
    # The "math" form is made of matrix products, which are counted themselves.
    if not name.startswith("aten::_scaled_dot_product_") or "math" in name:
        return None
    first, passes = (1, 2) if name.endswith("backward") else (0, 1)
    return lambda shapes, _: passes * 4 * math.prod(shapes[first]) * shapes[first + 1][-2]


_FORMULAS = {
    "aten::mm": _product(0),
    "aten::bmm": _product(0),
    "aten::addmm": _product(1),
    "aten::baddbmm": _product(1),
    "aten::convolution": _convolution,
    "aten::convolution_backward": _convolution_backward,
}
