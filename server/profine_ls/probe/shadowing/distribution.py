"""Tests whether two functions draw from one distribution, for the same arguments.

Both get the same seeds, so a rewrite that keeps most of the random numbers is compared closely.
Swapping the sides at random within the pairs shows how far chance alone moves the traits.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from ..wire.shadows import Mismatch
from .traits import Drawn, LeafTraits, joint_traits, thinned

Draw = dict[str, Drawn]

# A test raises a false alarm once in this many times.
_SWAPS = 1500
_MAX_LEAVES = 6
_NOISE = 1e-5  # A trait's sums are rounded by this share of its size.
_SURELY_SEEN = 6.0  # A trait that moves by this many standard errors is seen 9 times in 10.


class Tested(NamedTuple):
    mismatch: Mismatch | None
    sensitivity: float


def tested(old: Sequence[Draw], new: Sequence[Draw], names: Sequence[str], margin: float) -> Tested:
    """Compare the named leaves of paired draws. A score must beat chance by the factor `margin`."""
    if not names or len(old) < 2:
        return Tested(None, 0.0)
    absent, draws, count = thinned(None), [*old, *new], len(old)
    leaves = {
        name: LeafTraits([draw.get(name, absent) for draw in draws]) for name in names[:_MAX_LEAVES]
    }
    traits = [(name, *trait) for name, leaf in leaves.items() for trait in leaf]
    traits += [(names[0], *trait) for trait in joint_traits(list(leaves.values()))]
    signs = torch.randint(2, (_SWAPS + 1, count), generator=torch.Generator(), device="cpu") * 2.0
    signs = signs.float() - 1
    signs[0] = 1  # The first row leaves the sides as they are.
    scored = [
        (scores, name, trait)
        for name, trait, matrix in traits
        for scores in _scores(signs, _gaps(matrix.float(), count))
    ]
    means = [leaf.scores.mean(1) for leaf in leaves.values()]
    error = max(float((mean[:count] - mean[count:]).std()) for mean in means) / math.sqrt(count)
    if scored:
        scores, name, trait = max(scored, key=lambda each: float(each[0][0]))
        if scores[0] > margin * max(each[0][1:].max() for each in scored):
            return Tested(Mismatch("shadow_other_distribution", name, trait, error=count), 0.0)
    return Tested(None, _SURELY_SEEN * error)


def _gaps(matrix: Any, count: int) -> Any:
    """Return the differences within the pairs, scaled so that a sum has a variance of 1."""
    gaps = matrix[:count] - matrix[count:]
    gaps = torch.where(gaps.abs() > _NOISE * matrix.abs().amax(0), gaps, 0.0)
    sizes = gaps.norm(dim=0)
    return gaps[:, sizes > 0] / sizes[sizes > 0]


def _scores(signs: Any, gaps: Any) -> Iterator[Any]:
    """Yield scores on a normal scale for each swap: of the strongest trait, and of all together."""
    if not gaps.shape[1]:
        return
    squares = (signs @ gaps) ** 2
    strongest = squares.amax(1)
    yield (strongest - strongest.median()).clamp(min=0).sqrt()
    if gaps.shape[1] > 4:
        together = squares.sum(1) ** (1 / 3)
        yield (together - together.median()) / (together[1:].std() + 0.01 * together.median())
