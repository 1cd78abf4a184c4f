"""Measures the distances between sets of sketched tensors."""

import math
from collections.abc import Mapping

from profine_ls.probe.wire.evidence import TensorSketch

Sketches = Mapping[str, TensorSketch]


def is_finite(sketch: TensorSketch) -> bool:
    return None not in sketch.values


def norm(sketches: Sketches) -> float:
    return math.hypot(*(value for sketch in sketches.values() for value in _values(sketch)))


def error(reference: TensorSketch, other: TensorSketch) -> float:
    return whole_error({"": reference}, {"": other})


def change_error(
    before: tuple[TensorSketch, TensorSketch],
    after: tuple[TensorSketch, TensorSketch],
    floor: float,
) -> float:
    """Return the relative error between the two sides' changes to a tensor.

    A change below `floor` times the tensor's norm counts as that large.
    """
    changes = [
        [b - a for a, b in zip(*map(_values, side), strict=True)] for side in (before, after)
    ]
    size = max(
        *(math.hypot(*change) for change in changes), floor * math.hypot(*_values(before[1]))
    )
    return _ratio(math.dist(*changes), size)


def whole_error(reference: Sketches, other: Sketches) -> float:
    shared = (name for name in reference if name in other)
    distance = math.hypot(*(_distance(reference[name], other[name]) for name in shared))
    return _ratio(distance, norm(reference))


def errors(reference: Sketches, other: Sketches, floor: float) -> dict[str, float]:
    elements = sum(sketch.size for sketch in reference.values())
    typical_element = norm(reference) / math.sqrt(elements or 1)
    return {
        name: _ratio(
            _distance(sketch, other[name]),
            max(math.hypot(*_values(sketch)), floor * typical_element * math.sqrt(sketch.size)),
        )
        for name, sketch in reference.items()
        if name in other
    }


def _values(sketch: TensorSketch) -> list[float]:
    return [value or 0.0 for value in sketch.values]


def _distance(first: TensorSketch, second: TensorSketch) -> float:
    return math.dist(_values(first), _values(second))


def _ratio(distance: float, size: float) -> float:
    if distance == 0:
        return 0.0
    return distance / size if size else math.inf
