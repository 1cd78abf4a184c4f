"""Classifies the calls of torch's functions for the rules, in the same way on every device."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch

from ..wire.facts import EventKind

_READS = frozenset(
    """__array__ __bool__ __contains__ __float__ __format__ __index__ __int__ __repr__ allclose cpu
    equal is_nonzero item numpy tolist""".split()
)
_SIZED_BY_DATA = frozenset(
    "argwhere bincount masked_select nonzero unique unique_consecutive".split()
)
_DESCRIPTIONS = frozenset(".device .dtype .shape __hash__ __len__ dim numel size".split())
_PRODUCTS = frozenset(
    """__matmul__ addmm baddbmm bmm einsum gru linear lstm matmul mm multi_head_attention_forward
    scaled_dot_product_attention""".split()
)
_ALIGNMENT, _WIDE = 8, 1000
_RESHAPES = ("ViewBackward", "SqueezeBackward", "UnsqueezeBackward", "UnsafeViewBackward")


def name_of(function: Any) -> str:
    """Return a function's name, with a leading dot if it reads an attribute of a tensor."""
    name = getattr(function, "__name__", "")
    return f".{getattr(function.__self__, '__name__', '')}" if name == "__get__" else name


def kinds_of_call(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[EventKind]:
    first = args[0] if args else None
    if name in _READS:
        yield "read"
        if isinstance(first, torch.Tensor) and first.is_floating_point():
            yield "float_read"
    elif name in _PRODUCTS:
        yield "product"
        if name == "linear" and len(args) > 1 and _is_unaligned(len(args[1])):
            yield "unaligned_product"
    elif _is_sized_by_data(name, args, kwargs):
        yield "data_shape"
    elif name in ("__getitem__", "__setitem__"):
        yield "indexing"
    elif name == "binary_cross_entropy":
        yield "probabilities"
    elif name in ("view", "view_as") and _needs_contiguous_channels(first, name, args[1:]):
        yield "strided_view"
    if name in ("backward", "grad") and kwargs.get("create_graph"):
        yield "second_derivative"
    if name not in _DESCRIPTIONS and any(isinstance(x, torch.nn.Parameter) for x in args):
        yield "parameter"


def numbers_in(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """Return the Python numbers among the arguments, which a CUDA graph would freeze."""
    items = (item for given in (*args, *kwargs.values()) for item in _items(given))
    parts = (p for i in items for p in ((i.start, i.stop, i.step) if type(i) is slice else (i,)))
    return tuple(part for part in parts if isinstance(part, (int, float)) and part == part)


def maker_of(tensor: Any) -> Any:
    """Return the autograd node that computed a tensor's values, looking through reshapes."""
    node = tensor.grad_fn
    while node is not None and type(node).__name__.startswith(_RESHAPES):
        node = node.next_functions[0][0]
    return node


def goes_to_a_device(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Return whether a call names a device to move a tensor to, as `to(dtype)` does not."""
    targets = (*args[1:2], kwargs.get("device"))
    is_named = any(type(target) in (str, int, torch.device) for target in targets)
    return name == "cuda" or (name == "to" and is_named)


def tensors_in(value: Any) -> list[Any]:
    return [item for item in _items(value) if isinstance(item, torch.Tensor)]


def _items(value: Any) -> tuple[Any, ...]:
    return tuple(value[:16]) if isinstance(value, (tuple, list)) else (value,)


def _is_sized_by_data(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if name == "__getitem__":
        return any(map(_is_mask, _items(args[1])))
    return name in _SIZED_BY_DATA or (name == "where" and len(args) + len(kwargs) == 1)


def _is_unaligned(width: int) -> bool:
    return width > _WIDE and width % _ALIGNMENT != 0


def _is_mask(index: Any) -> bool:
    return isinstance(index, torch.Tensor) and index.dtype is torch.bool


def _needs_contiguous_channels(tensor: Any, method: str, shape: tuple[Any, ...]) -> bool:
    if tensor.dim() != 4 or not tensor.requires_grad:
        return False
    stand_in = torch.empty(tensor.shape, device="meta", memory_format=torch.channels_last)
    try:
        stand_in.view(*([shape[0].shape] if method == "view_as" else shape))
    except (RuntimeError, ValueError):
        return True
    return False
