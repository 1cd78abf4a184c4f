"""Fetches a few of a dataset's samples twice, to tell what they cost and what is random in them."""

from __future__ import annotations

import hashlib
import pickle
import random
import statistics
import sys
import time
from collections.abc import Mapping
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_flatten
from torch.utils.data import Subset, default_collate

from ..hub.tracing import Interest, Listener
from ..wire.facts import SampleFacts

_MAX_SAMPLES, _MIN_SAMPLES = 12, 3
_MAX_SPENT_S = 1.0
_MAX_LINES = 100


class _Moment(NamedTuple):
    """Holds the state just before a line of `__getitem__` runs."""

    line: int
    seconds: float
    drawn: bytes  # This is a digest of the global random number generators' state.
    values: bytes  # This is a digest of the local variables.
    size: int


class _Fetch(NamedTuple):
    sample: Any
    moments: list[_Moment]  # The last one is taken after the return.


def describe_samples(dataset: Any) -> SampleFacts | None:
    """Describe a dataset's samples. This may draw random numbers, since the run is over."""
    count, started = len(dataset), time.perf_counter()
    pairs, seconds = [], []
    indices = random.Random(0).sample(range(count), min(count, _MAX_SAMPLES))
    for index in indices:
        pairs.append((_FetchWatcher(dataset).fetch(index), _FetchWatcher(dataset).fetch(index)))
        before = time.perf_counter()
        dataset[index]
        seconds.append(time.perf_counter() - before)
        if len(pairs) >= _MIN_SAMPLES and time.perf_counter() - started > _MAX_SPENT_S:
            break
    if not pairs:
        return None
    samples, ms = [first.sample for first, _ in pairs], 1000 * statistics.median(seconds)
    randoms = [moment for pair in pairs if (moment := _first_random(*pair))]
    earliest = min(randoms, key=lambda moment: moment.line, default=None)
    return SampleFacts(
        count=count,
        ms=ms,
        size=max(map(_size_of, samples)),
        repeatable=not randoms,
        is_row=len(set(map(_layout_of, samples))) == 1 and _layout_of(samples[0]) is not None,
        takes_batches=not randoms and _takes_batches(dataset, indices[: len(pairs)], samples),
        random_line=earliest.line if earliest and earliest.line else None,
        ms_before_random=ms * _share_before(earliest.line, pairs) if earliest else 0.0,
        size_before_random=max((moment.size for moment in randoms), default=0),
        padding=_padding_of(samples),
    )


class _FetchWatcher(Listener):
    def __init__(self, dataset: Any) -> None:
        self._dataset = self._inner = dataset
        while isinstance(self._inner, Subset):
            self._inner = self._inner.dataset
        self._code = getattr(type(self._inner).__getitem__, "__code__", None)
        self._moments: list[_Moment] = []
        self._own_s = 0.0

    def fetch(self, index: int) -> _Fetch:
        self.listen()
        try:
            self._note(0, [])
            sample = self._dataset[index]
            self._note(0, sample)
        finally:
            self.stop_listening()
        return _Fetch(sample, self._moments)

    def interest_in(self, code: CodeType) -> Interest:
        return "lines" if code is self._code else None

    def on_line(self, frame: FrameType) -> None:
        if len(self._moments) < _MAX_LINES:
            values = [value for value in frame.f_locals.values() if value is not self._inner]
            self._note(frame.f_lineno, values)

    def _note(self, line: int, values: Any) -> None:
        now = time.perf_counter()
        described = _drawn(), _digest(values), _size_of(values)
        self._moments.append(_Moment(line, now - self._own_s, *described))
        self._own_s += time.perf_counter() - now


def _first_random(first: _Fetch, second: _Fetch) -> _Moment | None:
    """Return the first line that drew a random number, or after which the two fetches differ."""
    for moment, after, other in zip(first.moments, first.moments[1:], second.moments[1:]):
        if after.drawn != moment.drawn or after.values != other.values:
            return moment
    return None


def _share_before(line: int, pairs: list[tuple[_Fetch, _Fetch]]) -> float:
    shares = []
    for _, (_, moments) in pairs:
        start, end = moments[0].seconds, moments[-1].seconds
        reached = next((moment.seconds for moment in moments if moment.line >= line), end)
        shares.append((reached - start) / (end - start))
    return statistics.median(shares)


def _takes_batches(dataset: Any, indices: list[int], samples: list[Any]) -> bool:
    try:
        torch.testing.assert_close(dataset[indices], default_collate(samples), rtol=0, atol=0)
    except Exception:  # Most datasets refuse a list of indices.
        return False
    return True


def _drawn() -> bytes:
    numpy = sys.modules.get("numpy.random")
    numpy_state = numpy.get_state() if numpy else None
    return _digest([repr(random.getstate()), torch.get_rng_state(), numpy_state])


def _digest(values: Any) -> bytes:
    digest = hashlib.sha256()
    for leaf in tree_flatten(values)[0]:
        if isinstance(leaf, torch.Tensor):
            digest.update(leaf.detach().cpu().double().numpy().tobytes())
        elif hasattr(leaf, "__array_interface__"):  # NumPy arrays and images have this.
            digest.update(leaf.tobytes())
        else:
            try:
                digest.update(pickle.dumps(leaf))
            except Exception:  # An open file, for example, cannot be pickled.
                digest.update(type(leaf).__name__.encode())
    return digest.digest()


def _size_of(values: Any) -> int:
    def size(leaf: Any) -> int:
        if isinstance(leaf, torch.Tensor):
            return int(leaf.numel() * leaf.element_size())
        return len(leaf.tobytes()) if hasattr(leaf, "__array_interface__") else sys.getsizeof(leaf)

    return sum(map(size, tree_flatten(values)[0]))


def _layout_of(sample: Any) -> tuple[Any, ...] | None:
    if type(sample) not in (tuple, list):
        return None
    layout = []
    for part in sample:
        is_array = hasattr(part, "__array_interface__") and hasattr(part, "dtype")
        if not (is_array or isinstance(part, (int, float, torch.Tensor))):
            return None
        tensor = torch.as_tensor(part)
        if not tensor.is_cpu:
            return None
        layout.append((tensor.dtype, tensor.shape))
    return tuple(layout)


def _padding_of(samples: list[Any]) -> float | None:
    """Return the share of padding, or None unless all rows are right-padded to one length."""
    if not all(isinstance(sample, Mapping) and "attention_mask" in sample for sample in samples):
        return None
    masks = [torch.as_tensor(sample["attention_mask"]) for sample in samples]
    if len({mask.shape for mask in masks}) > 1 or masks[0].dim() != 1:
        return None
    rows = torch.stack(masks).float()
    return 1 - float(rows.mean()) if bool((rows[:, 1:] <= rows[:, :-1]).all()) else None
