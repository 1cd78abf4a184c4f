"""Runs an unmodified script in higher precision than it asks for, and notes what it asked for."""

from __future__ import annotations

from collections import Counter
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ..hub.patching import Function
from ..hub.torch_hooks import MODULE, hook

HALF_PRECISIONS = {torch.float16: "float16", torch.bfloat16: "bfloat16"}
_WIDER = {
    "float32": dict.fromkeys(HALF_PRECISIONS, torch.float32),
    "float64": {
        **dict.fromkeys((torch.float32, *HALF_PRECISIONS), torch.float64),
        torch.complex64: torch.complex128,
    },
}
_CASTS = {"float": torch.float32, "half": torch.float16, "bfloat16": torch.bfloat16}
_LEGACY_TYPES = ("FloatTensor", "HalfTensor", "BFloat16Tensor")
# For these, a dtype says how to read bytes that exist already.
_REINTERPRETING = {"view", "frombuffer", "from_file"}
# These kernels take step counts, rates and scales only in float32, from this argument on.
_FLOAT32_ARGUMENTS = {
    "_amp_foreach_non_finite_check_and_unscale_": 1,
    "_amp_update_scale_": 0,
    "_fused_adagrad_": 3,
    "_fused_adam_": 5,
    "_fused_adamw_": 5,
    "_fused_sgd_": 3,
}


class Arithmetic:
    """Runs the script in "float64", in "float32" (no 16-bit type and no TF32), or "as_written"."""

    def __init__(self, name: str, gelu: str | None) -> None:
        self.name = name
        self.precisions: set[str] = set()  # These are narrower than float32.
        self.gelu_calls: Counter[str] = Counter()  # The key is the approximation.
        self._gelu = gelu  # This approximation overrides the one that the script asks for.

    def install(self) -> None:
        if self.name != "as_written":
            hook("torch.autocast.__enter__", self._enter_autocast)
            _Widening(self).install()
        if self.name == "float32":
            hook(f"{MODULE}.__call__", _call_without_tf32)

    def note(self, dtype: Any) -> None:
        if dtype in HALF_PRECISIONS:
            self.precisions.add(HALF_PRECISIONS[dtype])

    def note_request(self, dtype: Any) -> None:
        """Note a dtype that the script asks for. Runs not in float64 note only what they used."""
        if self.name == "float64":
            self.note(dtype)

    def gelu(self, original: Function, input: Any, approximate: str = "none") -> Any:
        self.gelu_calls[approximate] += 1
        return original(input, approximate=self._gelu or approximate)

    def _enter_autocast(self, original: Function, autocast: Any) -> Any:
        if autocast._enabled:
            self.note_request(autocast.fast_dtype)
        autocast._enabled = False
        return original(autocast)


def _call_without_tf32(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    # This is set at each call, because the script can enable TF32 at any time.
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    return original(*args, **kwargs)


class _Widening(TorchFunctionMode):  # type: ignore[misc]
    """Widens every dtype and tensor that is passed to torch."""

    def __init__(self, arithmetic: Arithmetic) -> None:
        super().__init__()
        self._arithmetic = arithmetic
        self._dtype, self._wider = getattr(torch, arithmetic.name), _WIDER[arithmetic.name]

    def install(self) -> None:
        torch.set_default_dtype(self._dtype)
        hook("torch.set_default_dtype", lambda original, dtype: original(self._widen(dtype)))
        hook("torch.load", _without_widening)
        hook("torch._utils._rebuild_tensor", _without_widening)
        hook("torch.autograd._engine_run_backward", self._run_backward)
        self.__enter__()

    def __torch_function__(
        self, function: Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name in _REINTERPRETING:
            return function(*self._widen(args[:1]), *args[1:], **kwargs)
        args = self._widen(args)
        kwargs = {key: self._widen(value) for key, value in kwargs.items()}
        if name in _CASTS:
            self._arithmetic.note_request(_CASTS[name])
            return args[0].to(self._dtype, **kwargs)
        if name == "type" and len(args) > 1 and any(t in str(args[1]) for t in _LEGACY_TYPES):
            return args[0].to("cuda" if "cuda" in str(args[1]) else "cpu", self._dtype)
        if name in _FLOAT32_ARGUMENTS:
            return _call_with_float32(function, _FLOAT32_ARGUMENTS[name], args, kwargs)
        if function is torch.nn.functional.gelu:
            return self._arithmetic.gelu(function, *args, **kwargs)
        return function(*args, **kwargs)

    def _widen(self, value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(self._widen, value))
        if isinstance(value, torch.dtype):
            self._arithmetic.note_request(value)
            return self._wider.get(value, value)
        if isinstance(value, torch.Tensor) and value.dtype in self._wider:
            if value.grad_fn is not None:
                return value.to(self._wider[value.dtype])
            # It came from NumPy, a file or a legacy constructor.
            # It is widened in place, so that writes still reach it.
            value.data = value.data.to(self._wider[value.dtype])
        return value

    def _run_backward(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        # Torch leaves a mode during each call, but checkpoints and hooks run Python inside this.
        with self:
            return original(*args, **kwargs)


def _without_widening(original: Function, *args: Any, **kwargs: Any) -> Any:
    with torch._C.DisableTorchFunction():
        return original(*args, **kwargs)


def _call_with_float32(function: Function, first: int, args: Any, kwargs: Any) -> Any:
    copies = []

    def narrow(value: Any) -> Any:
        if isinstance(value, (tuple, list)):
            return [narrow(item) for item in value]
        if isinstance(value, torch.Tensor) and value.is_floating_point():
            copies.append((value, value.float()))
            return copies[-1][1]
        return value

    narrowed = {key: narrow(value) for key, value in kwargs.items()}
    result = function(*args[:first], *narrow(args[first:]), **narrowed)
    for original, copy in copies:  # The kernel may have written to the copy.
        original.copy_(copy)
    return result
