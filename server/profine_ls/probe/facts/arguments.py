"""Describes the arguments of a call, so that another process can make their like.

Tensors are described and not copied: the user's data stays out of the records, as credentials do.
"""

from __future__ import annotations

import base64
import io
import math
import pickle
from dataclasses import asdict
from typing import Any, Callable

import torch

from ..wire.targets import Arguments, TensorSpec, Value
from .private_text import PrivateText

_MAX_PICKLE_BYTES = 200_000
_SAMPLED_VALUES = 50_000


def type_name(dtype: Any) -> str:
    return str(dtype).replace("torch.", "")


def describe(
    value: Any, construction_of: Callable[[Any], Arguments | None], private: PrivateText
) -> Value:
    """Describe one argument. `construction_of` tells how a module was made, if that is known."""
    try:
        is_plain = value is None or type(value) in (bool, int) or _is_short_or_finite(value)
        if is_plain and not (type(value) is str and private.parts_of(value)):
            return Value(kind="literal", literal=value)
        if isinstance(value, torch.Tensor) and not isinstance(value, torch.nn.Parameter):
            return Value(kind="tensor", tensor=_tensor(value))
        file = _LimitedFile()
        _Pickler(file, construction_of, private).dump(value)
        data = base64.b64encode(file.getvalue()).decode()
        return Value(kind="pickle", pickle=data, text=type(value).__name__)
    except Exception:  # Any of the user's objects may refuse to be pickled.
        return Value(kind="missing", text=type(value).__name__)


def _is_short_or_finite(value: Any) -> bool:
    if type(value) is str:
        return len(value) <= _MAX_PICKLE_BYTES and value.isprintable()
    return type(value) is float and math.isfinite(value)


def _tensor(tensor: Any) -> TensorSpec:
    if tensor.layout != torch.strided or tensor.is_nested:
        raise TypeError("only dense tensors can be made at random")
    spec = TensorSpec(
        shape=[int(size) for size in tensor.shape],
        dtype=type_name(tensor.dtype),
        requires_grad=tensor.requires_grad,
    )
    if _can_be_read(tensor):
        values = tensor.detach()
        if values.is_floating_point():
            # The stride is odd, so that it does not follow one column.
            values = values.reshape(-1)[:: values.numel() // _SAMPLED_VALUES | 1]
            values = values.float().nan_to_num(0, 0, 0)
            mean, std = float(values.mean()), float(values.std(unbiased=False))
            if math.isfinite(mean) and math.isfinite(std):
                spec.mean, spec.std = mean, std
        spec.low, spec.high = float(values.min()), float(values.max())
    return spec


def _can_be_read(tensor: Any) -> bool:
    # Reading a sharded tensor would wait for other ranks, and XLA's would run its graph.
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_complex()
    is_at_hand = tensor.device.type == "cpu" or (
        tensor.is_cuda and not torch.cuda.is_current_stream_capturing()
    )
    return bool(is_plain and is_at_hand and tensor.numel())


class _LimitedFile(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > _MAX_PICKLE_BYTES:
            raise OverflowError
        return super().write(data)


class _Pickler(pickle.Pickler):
    def __init__(
        self, file: Any, construction_of: Callable[[Any], Arguments | None], private: PrivateText
    ) -> None:
        super().__init__(file, protocol=4)
        self._construction_of, self._private = construction_of, private

    def persistent_id(self, obj: Any) -> Any:
        """Return a description to store in place of a tensor, device, module or private text.

        Pickles are stored with a run, so they hold dicts and none of the probe's classes.
        """
        if type(obj) in (str, bytes):
            parts = self._private.parts_of(obj)
            return (type(obj).__name__, *parts) if parts else None
        self._private.see_names(obj)
        if isinstance(obj, torch.Tensor):
            kind = "parameter" if isinstance(obj, torch.nn.Parameter) else "tensor"
            return kind, asdict(_tensor(obj))
        if isinstance(obj, torch.device):
            return ("device", obj.type)
        if isinstance(obj, torch.nn.Module):
            # One that cannot be constructed again is pickled with random weights.
            init = self._construction_of(obj)
            return ("module", type(obj), asdict(init)) if init else None
        if getattr(type(obj), "__array_interface__", None) and obj.nbytes > _MAX_PICKLE_BYTES:
            raise OverflowError  # This keeps a large array from being copied.
        return None
