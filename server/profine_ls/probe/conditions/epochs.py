"""Cuts each epoch of a DataLoader to a few batches, so that a short run crosses several.

Later epochs get the first one's samples, in the order that the real sampler chose. `len(loader)`
stays true, since schedules read it.
"""

from __future__ import annotations

import contextlib
import copy
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Callable

from torch.utils.data import IterableDataset

from ..evidence.run_length import batches_to_take
from ..hub.torch_hooks import LOADER, hook
from ..imports import ProjectFiles
from ..sealing.epochs import EpochCutter, Pass
from ..sealing.seal import Seal
from ..wire.evidence import Epoch
from ..wire.jobs import EvidencePlan
from .loading import SeededIndex


@dataclass
class _Pass(Pass):
    loader: Any = None
    first_step: int = 0
    backward_passes: int = 0  # This is the run's total when the last batch was taken.
    batches_per_step: int = 0  # This counts the first step's batches that had a backward pass.
    is_past_first_step: bool = False
    planned_samples: int | None = None


@dataclass
class _FirstEpoch:
    dataset: Any  # Holding it keeps its id from being reused.
    indices: list[Any] = field(default_factory=list)  # There is one entry for each batch.
    has_ended: bool = False


class ShortEpochs(EpochCutter[_Pass]):
    def __init__(
        self, plan: EvidencePlan, seal: Seal, files: ProjectFiles, steps: Callable[[], int]
    ) -> None:
        super().__init__(seal)
        self.epochs: list[Epoch] = []
        self.epoch_samples: int | None = None
        self.stream: Any = None  # This is the first iterable dataset's loader that trains.
        self.epoch_steps = plan.epoch_steps
        self.latest_loader: Any = None
        self._plan, self._files, self._steps = plan, files, steps
        self._latest_pass: _Pass | None = None  # The latest training batch came from it.
        self._validation_batches: list[tuple[Any, int]] = []  # These are Lightning's own.
        self._first_epochs: dict[tuple[int, str], _FirstEpoch] = {}
        self._started = itertools.count()

    @property
    def has_cut(self) -> bool:
        return any(epoch.was_cut for epoch in self.epochs)

    def install(self) -> None:
        super().install()
        hook(f"{LOADER}._index_sampler", lambda real, loader: _Sampler(real(loader), loader, self))

    @property
    def trains_on_a_whole_epoch(self) -> bool:
        """Return whether batches come from an open pass, and not from a list of a cut one."""
        has_cut = any(epoch.was_cut and epoch.trains for epoch in self.epochs)
        return not has_cut or not (self._latest_pass and self._latest_pass.has_ended)

    def fit_into(self, epochs: float) -> None:
        """Make the epochs so long that this many of them hold all of the plan's steps."""
        if self.epoch_steps:
            self.epoch_steps = max(self.epoch_steps, math.ceil(self._plan.steps / epochs))

    def inform_lightning(self, frames: Iterable[FrameType]) -> None:
        """Make Lightning validate after a short epoch, since its Trainer counts batches."""
        if not (self.epoch_steps and self._seal.is_tight):
            return
        for frame in frames:
            trainer: Any = frame.f_locals.get("self")
            if "Trainer" in type(trainer).__name__ and hasattr(trainer, "val_check_batch"):
                batches = self.epoch_steps * trainer.accumulate_grad_batches
                self._validation_batches.append((trainer, trainer.val_check_batch))
                trainer.val_check_batch = min(trainer.val_check_batch or batches, batches)

    def restore_lightning(self) -> None:
        for trainer, batches in reversed(self._validation_batches):
            trainer.val_check_batch = batches

    def indices(self, sampler: Any, loader: Any) -> Iterator[Any]:
        epoch, first, real = next(self._started), self._first_epoch_of(loader), iter(sampler)
        is_first = not first.has_ended
        if is_first:
            first.indices = []
        else:
            head = list(itertools.islice(real, len(first.indices)))
            real = itertools.chain(_onto(first.indices, head), real)
        for number, index in enumerate(real):
            if is_first and not first.has_ended and self.epoch_steps:
                first.indices.append(index)
            is_seeded = self._plan.loading == "seeded"
            yield SeededIndex(index, seed=epoch * 100_003 + number) if is_seeded else index

    def _first_epoch_of(self, loader: Any) -> _FirstEpoch:
        # Many scripts build a new loader for each epoch, and some share a dataset between two.
        key = id(loader.dataset), f"{type(loader.sampler)} {_samples_in(loader)}"
        return self._first_epochs.setdefault(key, _FirstEpoch(loader.dataset))

    def new_pass(self, loader: Any) -> _Pass:
        return _Pass(loader=loader, first_step=self._steps(), backward_passes=self.backward_passes)

    def batch_came(self, current: _Pass) -> None:
        self.latest_loader = current.loader

    def is_long_enough(self, current: _Pass, iterator: Any) -> bool:
        if current.loader is None:
            return False
        if not current.batches and (whole := _samples_in(current.loader)):
            taken = batches_to_take(self._files, current.loader) * current.loader.batch_size
            current.planned_samples = int(min(whole, taken))
        has_trained = current.batches and self.backward_passes > current.backward_passes
        current.backward_passes = self.backward_passes
        if has_trained:
            self._latest_pass = current
            self.epoch_samples = self.epoch_samples or current.planned_samples
            if self.stream is None and isinstance(current.loader.dataset, IterableDataset):
                self.stream = current.loader
            if not current.is_past_first_step:
                current.batches_per_step += 1
            current.is_past_first_step = self._steps() > current.first_step
        return self._has_its_steps(current)

    def _has_its_steps(self, current: _Pass) -> bool:
        steps = self.epoch_steps
        if steps is None:
            return False
        if current.batches_per_step:
            wanted = steps * current.batches_per_step
            return current.is_past_first_step and current.batches >= wanted
        # Before training, a pass usually prepares data, all of which the script then relies on.
        may_cut = self._plan.cuts_evaluation if self._steps() else self._plan.cuts_before_training
        return current.batches >= steps and may_cut

    def pass_ended(self, current: _Pass, was_cut: bool) -> None:
        if current.loader is None:
            return
        was_cut = was_cut and current.batches != _batches_in(current.loader)
        samples = current.batches * (current.loader.batch_size or 1)
        trains = current.batches_per_step > 0
        self.epochs.append(Epoch(self._steps(), samples, trains, was_cut, current.planned_samples))
        first = self._first_epoch_of(current.loader)
        if was_cut and not first.has_ended:
            first.indices, first.has_ended = first.indices[: current.batches], True


class _Sampler:
    """Stands in for a loader's sampler of batches."""

    def __init__(self, real: Any, loader: Any, epochs: ShortEpochs) -> None:
        self._real, self._loader, self._epochs = real, loader, epochs

    def __iter__(self) -> Iterator[Any]:
        return self._epochs.indices(self._real, self._loader)

    def __len__(self) -> int:
        return len(self._real)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self._real, memo)  # A pass over a copy is no epoch.

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


def _onto(first: list[Any], later: list[Any]) -> list[Any]:
    """Return `later` with the indices of `first`: the smallest for its smallest, and so on."""
    if not all(isinstance(batch, list) for batch in (*first, *later)):
        return later
    old, new = ([index for batch in side for index in batch] for side in (first, later))
    if len(old) != len(new) or not all(isinstance(index, int) for index in (*old, *new)):
        return later
    replacement = dict(zip(sorted(new), sorted(old)))
    return [[replacement[index] for index in batch] for batch in later]


def _batches_in(loader: Any) -> int | None:
    with contextlib.suppress(TypeError, NotImplementedError):
        return len(loader)
    return None


def _samples_in(loader: Any) -> int | None:
    with contextlib.suppress(TypeError, NotImplementedError):
        if loader.batch_size:
            samples = len(loader.sampler)
            return int(samples - samples % loader.batch_size if loader.drop_last else samples)
    return None
