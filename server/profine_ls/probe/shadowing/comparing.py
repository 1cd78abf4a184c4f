"""Finds the first thing in which two outcomes of one call differ."""

from __future__ import annotations

from typing import Any

import torch

from ..wire.shadows import Mismatch
from .calling import GRADIENT, Outcome
from .values import Leaves

# A value may be off by this share of the largest beside it. The whole check is far stricter.
_TOLERANCE, _HALF_TOLERANCE = 2e-4, 4e-2
_MAX_TEXT = 200


def difference(old: Outcome, new: Outcome, is_autocast: bool = False) -> Mismatch | None:
    if problem := difference_in_kind(old, new):
        return problem
    before, after = paired_leaves(old, new)
    gradients = [leaf for name, leaf in before.items() if name.startswith(GRADIENT)]
    # A gradient that is zero but for rounding is measured against the others.
    least = 0.01 * max(map(largest, gradients), default=0.0)
    for name in {**before, **after}:
        floor = least if name.startswith(GRADIENT) else 0.0
        if problem := leaf_difference(name, before.get(name), after.get(name), floor, is_autocast):
            return problem
    return None


def difference_in_kind(old: Outcome, new: Outcome) -> Mismatch | None:
    if new.raised is not None and type(new.raised) is not type(old.raised):
        return raising(new.raised, new.line)
    if old.raised is not None and new.raised is None:
        return Mismatch("shadow_does_not_raise", type(old.raised).__name__)
    if new.leaves_a_thread:
        return Mismatch("shadow_thread")
    return Mismatch("shadow_lazy") if new.is_lazy and not old.is_lazy else None


def raising(error: Exception, line: int | None) -> Mismatch:
    return Mismatch("shadow_raises", type(error).__name__, str(error)[:_MAX_TEXT], line=line)


def paired_leaves(old: Outcome, new: Outcome) -> tuple[Leaves, Leaves]:
    """Return both sides' leaves. What only one side changed is as it was on the other."""
    own = new.new_variables - old.leaves.keys()  # The rewrite may keep things of its own.
    after = {name: leaf for name, leaf in new.leaves.items() if name not in own}
    before = {**{n: new.earlier[n] for n in after if n in new.earlier}, **old.leaves}
    after = {**{n: old.earlier[n] for n in old.leaves if n in old.earlier}, **after}
    for one, other in ((before, after), (after, before)):
        for name in [name for name in one if name.startswith(GRADIENT) and name not in other]:
            other[name] = torch.zeros_like(one[name])
    return before, after


def tolerance_for(leaf: Any, is_autocast: bool) -> float:
    if not leaf.is_floating_point():
        return 0.0
    return _HALF_TOLERANCE if is_autocast or leaf.element_size() < 4 else _TOLERANCE


def largest(leaf: Any) -> float:
    finite = leaf.double().nan_to_num(0.0, 0.0, 0.0).abs()
    return float(finite.max()) if finite.numel() else 0.0


def leaf_difference(
    name: str, before: Any, after: Any, floor: float = 0.0, is_autocast: bool = False
) -> Mismatch | None:
    if not (torch.is_tensor(before) and torch.is_tensor(after)):
        if type(before) is type(after) and before == after:
            return None
        kinds = f"{_kind_of(after)} in place of {_kind_of(before)}"
        return Mismatch("shadow_other_thing", name, kinds, values=f"{before}, now {after}"[:200])
    if before.shape != after.shape:
        kinds = f"{_kind_of(after)} in place of {_kind_of(before)}"
        return Mismatch("shadow_other_thing", name, kinds)
    old, new, scale = before.double(), after.double(), max(largest(before), floor)
    is_same = (old == new) | (old.isnan() & new.isnan())
    gaps = torch.where(is_same, 0.0, (old - new).abs().nan_to_num(float("inf")))
    wrong = int((gaps > tolerance_for(before, is_autocast) * scale).sum())
    if not wrong:
        return None
    index = tuple(int(each) for each in (gaps == gaps.max()).nonzero()[0])
    where = f", most at {list(index)}" if index else ""
    return Mismatch(
        "shadow_other_values",
        name,
        f"in {wrong:,} of {before.numel():,} places{where}",
        error=min(float(gaps.max()) / (scale or 1.0), 1e9),
        values=f"{float(old[index]):.6g}, now {float(new[index]):.6g}",
    )


def _kind_of(leaf: Any) -> str:
    if torch.is_tensor(leaf):
        return f"numbers of shape {list(leaf.shape)}" if leaf.dim() else "a number"
    if leaf is None or leaf.startswith(("a ", "an ", "the object", "nothing", "None")):
        return leaf or "nothing"
    return "other text"
