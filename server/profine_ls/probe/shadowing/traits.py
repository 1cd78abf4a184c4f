"""Measures many traits of each draw, so that a change of distribution moves the mean of some.

Rows are draws, and those of both sides are treated alike, so no trait favours either.
"""

from __future__ import annotations

import functools
import itertools
import math
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

_MAX_ELEMENTS, _MAX_ITEMS, _MAX_DISTINCT = 768, 128, 20_000
_MAX_VALUES, _BINS, _RANK_BINS = 1024, 24, 8
_ALL_PAIRS, _COMPONENTS, _JOINT_COLUMNS = 40, 8, 192
# Values that are this close are one value that was rounded in two ways, unless many chain up.
_ROUNDING, _LONGEST_CHAIN = 2e-5, 20

STRAYING = "how far its values stray"  # The first of these traits is the mean of its scores.

Traits = Iterator[tuple[str, Any]]  # Each is a description, and a matrix with a row for each draw.


class Drawn(NamedTuple):
    """Holds what is kept of one leaf of one draw."""

    values: Any  # These are evenly thinned.
    levels: list[float]  # These are statistics of all values, in the values' own unit.
    counts: list[float]
    items: Any  # This has a fingerprint of each of the first rows.


def thinned(leaf: Any) -> Drawn:
    if not torch.is_tensor(leaf):  # Text counts as a label.
        leaf = torch.tensor(-1 if leaf is None else zlib.crc32(leaf.encode()) % 4093, device="cpu")
    whole = leaf.double().reshape(leaf.shape or (1,))
    shape, is_finite = [*whole.shape, 0, 0, 0][:4], whole.isfinite()
    if not whole.numel():
        return Drawn(
            whole.new_zeros([1] * whole.dim()), [0.0] * 6, [*shape, 0, 0, 0], whole.new_zeros(1)
        )
    whole = torch.where(is_finite, whole, 0.0)
    steps = [whole.diff(dim=axis).abs().sum() / whole.numel() for axis in (0, -1)]
    levels = torch.stack([whole.mean(), whole.std(correction=0), *whole.aminmax(), *steps])
    is_counted = not leaf.is_floating_point() and whole.numel() <= _MAX_DISTINCT
    counts = [*shape, int(is_finite.sum()), len(whole.unique()) if is_counted else 0]
    items = fingerprints(whole[:_MAX_DISTINCT])
    # Single floats meet by chance, and as often as their precision lets them.
    is_telling = whole[0].numel() > 1 or not leaf.is_floating_point()
    counts.append(len(items) - len(items.unique()) if is_telling else 0)
    values = whole
    for axis, kept in _kept_places(tuple(whole.shape)):
        values = values.index_select(axis, kept)
    return Drawn(values, levels.tolist(), counts, items[:_MAX_ITEMS].clone())


def fingerprints(rows: Any) -> Any:
    """Return one number for each row of a float64 tensor."""
    return rows.reshape(len(rows), -1) @ _weights(rows[0].numel())


class LeafTraits:
    def __init__(self, draws: Sequence[Drawn], references: int) -> None:
        """Measure the draws, of which the last `references` only show what the original gives."""
        self._references = references
        values = _stacked([draw.values for draw in draws])
        levels = torch.tensor([draw.levels for draw in draws], dtype=torch.float64, device="cpu")
        self._tolerance = _ROUNDING * float(levels[:, 2:4].abs().max())
        self._shape = values.shape
        self._table = _Table(values.flatten(1), self._tolerance, references)
        self._levels = _Column(levels, self._tolerance).values
        self._counts = levels.new_tensor([draw.counts for draw in draws])
        self.items = _stacked([draw.items for draw in draws])
        self.scores = standardized(self._table.values)

    @property
    def summary(self) -> Any:
        return standardized(torch.cat([self._levels, self._counts], 1))

    def __iter__(self) -> Traits:
        table, scores = self._table, self.scores
        yield "its shape", self._counts[:, :5]
        yield "how many of its values or rows repeat", self._counts[:, 5:]
        yield "its mean, its spread or its extremes", self._with_squares(self.summary[:, :6])
        moments = [scores, scores.abs(), scores**2, scores**3]
        yield STRAYING, torch.stack([each.mean(1) for each in moments], 1)
        yield "the mean at single places", scores
        yield "the spread at single places", scores**2
        yield "how often each value occurs", table.histogram()
        yield "which values occur at each place", table.rarity()
        yield "how often a place has its higher or lower values", table.rank_histogram()
        is_usual = (table.frequency == table.frequency.amax(0)).float()
        kinds = {"values": scores, "sizes": standardized(scores.abs()), "changes": is_usual}
        for name, matrix in kinds.items():
            shaped = (matrix - matrix.mean(0)).view(self._shape)
            yield f"how its {name} depend on each other", _dependence(shaped)
        yield "how often neighbours are equal or in order", _order(table.values.view(self._shape))
        yield from item_traits(self.items, self._references)

    @staticmethod
    def _with_squares(matrix: Any) -> Any:
        return torch.cat([matrix, matrix**2], 1)


def joint_traits(leaves: Sequence[LeafTraits], references: int) -> Traits:
    """Yield how parts depend on each other, as the inputs and the labels of a batch must."""
    share = max(1, _JOINT_COLUMNS // len(leaves))
    parts = [_some_columns(leaf.scores, share) for leaf in leaves]
    columns = _varying(torch.cat([*parts, *(leaf.summary[:, :2] for leaf in leaves)], 1))
    if columns.shape[1] > _ALL_PAIRS:
        directions = torch.linalg.eigh((columns.T @ columns).double())[1][:, -_COMPONENTS:]
        summaries = _varying(torch.cat([leaf.summary[:, :2] for leaf in leaves], 1))
        columns = torch.cat([standardized(columns @ directions.float()), summaries], 1)
    first, second = torch.triu_indices(columns.shape[1], columns.shape[1], device="cpu")
    yield "how its parts depend on each other", columns[:, first] * columns[:, second]
    for count in {leaf.items.shape[1] for leaf in leaves}:
        items = [leaf.items for leaf in leaves if leaf.items.shape[1] == count]
        if len(items) > 1:
            scaled = [(each - each.mean()) / (each.std() + 1e-30) for each in items]
            pairs = [(a * b).mean(1) for n, a in enumerate(scaled) for b in scaled[:n]]
            yield "how the rows of its parts match", torch.stack(pairs, 1)
            together = sum(each * (1 + 0.37 * n) for n, each in enumerate(scaled))
            found = item_traits(together, references)
            yield from (("which rows go together", traits) for _, traits in found)
    for first_leaf, second_leaf in itertools.combinations(leaves, 2):
        if first_leaf.scores.shape == second_leaf.scores.shape:
            shifted = (second_leaf.scores.roll(lag, 1) for lag in (-1, 0, 1))
            products = [(first_leaf.scores * each).mean(1) for each in shifted]
            yield "how its parts are aligned", torch.stack(products, 1)


def item_traits(items: Any, references: int) -> Traits:
    table = _Table(items, _ROUNDING * float(items.abs().max()), references)
    ordered = table.values.sort(1)[0]
    yield "which rows occur", torch.cat([table.rarity(), table.histogram()], 1)
    yield "how often rows repeat", (ordered[:, 1:] == ordered[:, :-1]).sum(1, keepdim=True)


def standardized(matrix: Any) -> Any:
    spread = matrix.std(0)
    is_constant = spread <= 1e-9 * matrix.abs().amax(0)
    return torch.where(is_constant, 0.0, (matrix - matrix.mean(0)) / spread).float()


class _Column:
    """Ranks the values of each column, and merges those that differ only by rounding."""

    def __init__(self, matrix: Any, tolerance: float, references: int = 0) -> None:
        ordered, order = matrix.T.contiguous().sort(1)
        first, last = _runs(ordered.diff(dim=1) > tolerance)
        is_chain = ordered.gather(1, last) - ordered.gather(1, first) > _LONGEST_CHAIN * tolerance
        ordered = torch.where(is_chain, ordered, ordered.gather(1, first))
        if is_chain.any():
            # Exact ties in a chain depend on rounding, but the number of close neighbours does not.
            first = torch.searchsorted(ordered, ordered - tolerance)
            last = torch.searchsorted(ordered, ordered + tolerance, right=True) - 1
        is_reference = order >= len(matrix) - references
        before = torch.nn.functional.pad(is_reference.cumsum(1), (1, 0))
        known = (before.gather(1, last + 1) - before.gather(1, first)).float()
        rank = (first + last + 1) / (2 * len(matrix))
        self.values, self.frequency, self.rank, self.known = (
            torch.empty_like(each).scatter_(1, order, each).T
            for each in (ordered, (last - first + 1).float(), rank, known)
        )


class _Table(_Column):
    def __init__(self, matrix: Any, tolerance: float, references: int) -> None:
        self._pooled = _Column(matrix.reshape(-1, 1), tolerance, references * matrix.shape[1])
        super().__init__(self._pooled.values.reshape(matrix.shape), tolerance, references)
        self._pooled_frequency = self._pooled.frequency.reshape(matrix.shape)

    def histogram(self) -> Any:
        ranks = self._pooled.rank.reshape(self.values.shape)
        is_discrete = float((1 / self._pooled_frequency).sum()) <= _MAX_VALUES
        if is_discrete and len(distinct := ranks.unique()) <= _MAX_VALUES:
            return _counted(torch.bucketize(ranks.contiguous(), distinct), len(distinct))
        tails = [0.0005, 0.002, 0.01]
        edges = [*tails, *(n / _BINS for n in range(1, _BINS)), *(1 - t for t in tails[::-1])]
        return _counted(
            torch.bucketize(ranks.contiguous(), ranks.new_tensor(edges)), len(edges) + 1
        )

    def rank_histogram(self) -> Any:
        bins = _counted((self.rank * _RANK_BINS).long().clamp(max=_RANK_BINS - 1), _RANK_BINS)
        ends = [(self.values == end).sum(1, keepdim=True) for end in self.values.aminmax(dim=0)]
        return torch.cat([bins, *ends], 1)

    def rarity(self) -> Any:
        found = []
        for frequency in (self.frequency, self._pooled_frequency):
            is_rare = frequency < 0.5 * frequency.median()
            found += [frequency.log(), frequency == 1, is_rare, frequency == frequency.amax(0)]
        for known in (self.known, self._pooled.known.reshape(self.known.shape)):
            found += [known == 0, known.log1p()]
        return torch.stack([each.float().mean(1) for each in found], 1)


def _runs(begins_anew: Any) -> tuple[Any, Any]:
    """Return the first and the last position of the run that each position is in."""
    edge = begins_anew.new_ones(len(begins_anew), 1)
    positions = torch.arange(begins_anew.shape[1] + 1, device="cpu")
    first = (positions * torch.cat([edge, begins_anew], 1)).cummax(1)[0]
    from_the_end = (positions * torch.cat([begins_anew, edge], 1).flip(1)).cummax(1)[0]
    return first, positions[-1] - from_the_end.flip(1)


def _dependence(shaped: Any) -> Any:
    flat = shaped.flatten(1)
    found = [flat.mean(1) ** 2, flat.mean(1).abs(), (flat * flat.flip(1)).mean(1)]
    for axis in (axis for axis in range(1, shaped.dim()) if shaped.shape[axis] > 1):
        found.append((shaped.mean(axis, keepdim=True) ** 2).flatten(1).mean(1))
        for lag in (lag for lag in (1, 2) if lag < shaped.shape[axis]):
            found.append((shaped * shaped.roll(lag, axis)).flatten(1).mean(1))
    return torch.stack(found, 1)


def _order(shaped: Any) -> Any:
    steps = [shaped.diff(dim=axis).flatten(1) for axis in range(1, shaped.dim())]
    return torch.stack([test.sum(1) for step in steps for test in (step == 0, step > 0)], 1)


def _counted(bins: Any, count: int) -> Any:
    zeros = torch.zeros(len(bins), count, dtype=torch.float32, device="cpu")
    return zeros.scatter_add_(1, bins, torch.ones_like(bins, dtype=torch.float32))


def _stacked(tensors: Sequence[Any]) -> Any:
    """Stack tensors, padded with zeros to the largest, or flattened if their ranks differ."""
    if len({tensor.shape for tensor in tensors}) == 1:
        return torch.stack(list(tensors))
    if len({tensor.dim() for tensor in tensors}) > 1:
        tensors = [tensor.flatten() for tensor in tensors]
    shape = [max(sizes) for sizes in zip(*(tensor.shape for tensor in tensors))]
    stacked = tensors[0].new_zeros(len(tensors), *shape)
    for row, tensor in zip(stacked, tensors):
        row[tuple(map(slice, tensor.shape))] = tensor
    return stacked


def _some_columns(matrix: Any, count: int) -> Any:
    return matrix[:, :: math.ceil(matrix.shape[1] / count)]


def _varying(matrix: Any) -> Any:
    return matrix[:, matrix.abs().amax(0) > 0]


@functools.lru_cache(maxsize=256)
def _kept_places(shape: tuple[int, ...]) -> list[tuple[int, Any]]:
    sizes = list(shape)
    while math.prod(sizes) > _MAX_ELEMENTS:
        longest = sizes.index(max(sizes))
        sizes[longest] = sizes[longest] * 3 // 4
    return [
        (axis, torch.linspace(0, whole - 1, kept, device="cpu").round().long())
        for axis, (whole, kept) in enumerate(zip(shape, sizes))
        if kept < whole
    ]


@functools.lru_cache(maxsize=256)
def _weights(count: int) -> Any:
    generator = torch.Generator().manual_seed(0)
    return 0.5 + torch.rand(count, generator=generator, dtype=torch.float64, device="cpu")
