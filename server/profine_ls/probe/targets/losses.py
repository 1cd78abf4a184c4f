"""Computes a target's loss, and starts its backward pass."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn import functional

from .problems import Problem, blamed_on
from .values import tensors_in


class Objective:
    """Starts the backward pass from the loss, or from random gradients if there is no loss."""

    def __init__(self, loss: str | None, labels: Any, scope: dict[str, Any]) -> None:
        self._loss, self._labels, self._scope = loss, labels, scope
        self._made: dict[Any, Any] = {}
        self._code: Any = None

    def loss(self, output: Any) -> Any:
        if self._loss is None:
            return None
        with blamed_on(f"The loss {self._loss} failed", "Give another --loss."):
            if self._loss in ("mean", "sum"):
                return getattr(tensors_in(output)[0], self._loss)()
            if self._loss == "mse":
                first = tensors_in(output)[0]
                return functional.mse_loss(first, self._labels_or_noise(first))
            if self._loss == "cross_entropy":
                logits = tensors_in(output)[0].flatten(0, -2)
                return functional.cross_entropy(logits, self._labels_or_classes(logits))
            self._code = self._code or compile(self._loss, "<loss>", "eval")
            return eval(self._code, {**self._scope, "output": output, "labels": self._labels})

    def backward(self, output: Any, loss: Any) -> None:
        roots = [t for t in tensors_in(output if loss is None else loss) if t.requires_grad]
        if not roots:
            raise Problem("No output requires gradients. Pass --forward-only.")
        if loss is None:
            torch.autograd.backward(roots, [self._noise(root) for root in roots])
        elif roots[0].numel() == 1:
            roots[0].backward()
        else:
            raise Problem(f"The loss has the shape {list(roots[0].shape)}. Reduce it to a number.")

    def _labels_or_noise(self, like: Any) -> Any:
        return self._noise(like) if self._labels is None else self._labels

    def _labels_or_classes(self, logits: Any) -> Any:
        if self._labels is not None:
            return self._labels.flatten()
        if logits.shape not in self._made:
            rows, classes = logits.shape
            self._made[logits.shape] = torch.randint(classes, [rows], device=logits.device)
        return self._made[logits.shape]

    def _noise(self, like: Any) -> Any:
        key = (like.shape, like.dtype)
        if key not in self._made:
            self._made[key] = torch.randn(like.shape, dtype=like.dtype, device=like.device)
        return self._made[key]
