"""Tests whether two functions draw from one distribution, for the same arguments.

Both get the same seeds, so a rewrite that keeps most of the random numbers is compared closely.
Swapping the sides at random within the pairs shows how far chance alone moves the traits.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from ..wire.shadows import Mismatch
from .traits import STRAYING, Drawn, LeafTraits, joint_traits, thinned

Draw = dict[str, Drawn]

# A test raises a false alarm once in this many times.
_SWAPS = 1000
_MAX_LEAVES = 6
_MAX_SHARED_TRAITS = 256  # Wider kinds are about single places, which differ from call to call.
_NOISE = 1e-5  # A trait's sums are rounded by this share of its size.
_SURELY_SEEN = 6.0  # A trait that moves by this many standard errors is seen 9 times in 10.


class Sample(NamedTuple):
    """Holds the draws for one call's arguments."""

    old: Sequence[Draw]
    new: Sequence[Draw]
    reference: Sequence[Draw]  # These further draws show which values the original gives.
    names: Sequence[str]  # Only these leaves differed in any pair.


class Tested(NamedTuple):
    mismatch: Mismatch | None
    sensitivity: float
    worst: int = 0  # The mismatch is largest in the sample at this position.


def tested(samples: Sequence[Sample], margin: float = 1.0) -> Tested:
    """Compare paired draws. A score must beat all that chance gave by the factor `margin`."""
    count, start = sum(len(sample.old) for sample in samples), 0
    signs = torch.randint(2, (_SWAPS + 1, count), generator=torch.Generator(), device="cpu")
    signs = 2 * signs.float() - 1
    signs[0] = 1  # The first row leaves the sides as they are.
    # Each kind of trait has its sums for every swap, and the sums of its squared differences.
    sums: dict[tuple[Any, ...], Any] = {}
    squares: dict[tuple[Any, ...], Any] = {}
    shifts: dict[tuple[Any, ...], dict[int, float]] = {}  # The inner key is a sample's position.
    for position, sample in enumerate(samples):
        own, start = signs[:, start : start + len(sample.old)], start + len(sample.old)
        for number, (name, trait, matrix) in enumerate(_traits(sample)):
            gaps, width = _gaps(matrix.float(), len(sample.old)), matrix.shape[1]
            key = name, trait, number, width, position if width > _MAX_SHARED_TRAITS else None
            moved, sizes = own @ gaps, gaps.square().sum(0)
            sums[key] = sums.get(key, 0) + moved
            squares[key] = squares.get(key, 0) + sizes
            shifts.setdefault(key, {})[position] = _shift(moved[0], sizes)
    scored = [(scores, key) for key in sums for scores in _scores(sums[key], squares[key])]
    if scored:
        scores, key = max(scored, key=lambda each: float(each[0][0]))
        if scores[0] > margin * max(each[0][1:].max() for each in scored):
            mismatch = Mismatch("shadow_other_distribution", key[0], key[1], error=count)
            return Tested(mismatch, 0.0, worst=max(shifts[key], key=shifts[key].__getitem__))
    errors = [float(squares[key][0]) ** 0.5 / count for key in squares if key[1] == STRAYING]
    return Tested(None, _SURELY_SEEN * max(errors, default=0.0))


def _traits(sample: Sample) -> Iterator[tuple[str, str, Any]]:
    absent, draws = thinned(None), [*sample.old, *sample.new, *sample.reference]
    leaves = {
        name: LeafTraits([draw.get(name, absent) for draw in draws], len(sample.reference))
        for name in sample.names[:_MAX_LEAVES]
    }
    for name, leaf in leaves.items():
        yield from ((name, *trait) for trait in leaf)
    for trait in joint_traits(list(leaves.values()), len(sample.reference)) if leaves else ():
        yield (" with ".join(leaves), *trait)


def _gaps(matrix: Any, count: int) -> Any:
    gaps = matrix[:count] - matrix[count : 2 * count]
    return torch.where(gaps.abs() > _NOISE * matrix.abs().amax(0), gaps, 0.0)


def _shift(sums: Any, sizes: Any) -> float:
    """Return how far the traits moved, in squared standard errors, beyond what chance gives."""
    return float((sums[sizes > 0] ** 2 / sizes[sizes > 0] - 1).sum())


def _scores(sums: Any, sizes: Any) -> Iterator[Any]:
    """Yield scores on a normal scale for each swap: of the strongest trait, and of all together."""
    if not (sizes > 0).any():
        return
    squares = sums[:, sizes > 0] ** 2 / sizes[sizes > 0]
    strongest = squares.amax(1)
    yield (strongest - strongest.median()).clamp(min=0).sqrt()
    if squares.shape[1] > 4:
        together = squares.sum(1) ** (1 / 3)
        yield (together - together.median()) / (together[1:].std() + 0.01 * together.median())
