"""Converts a target for each runtime, into a function that is called as the target would be."""

from __future__ import annotations

import functools
import importlib.util
import inspect
import os
import tempfile
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from ..hub.patching import Function
from ..targets.built import RunnableTarget
from ..targets.problems import Problem
from ..targets.values import tensors_in

# These allocate outside torch, where its counters see nothing.
OWN_ALLOCATORS = ("onnx", "tensorrt")

_EXPORTS_WITH_DYNAMO = "external_data" in inspect.signature(torch.onnx.export).parameters
_PACKAGES = {
    "onnx": ["onnx", "onnxruntime", *(["onnxscript"] if _EXPORTS_WITH_DYNAMO else [])],
    "tensorrt": ["torch_tensorrt"],
}


def require(runtime: str, target: RunnableTarget) -> None:
    on_gpu = target.device.type == "cuda"
    missing = [name for name in _PACKAGES.get(runtime, []) if not importlib.util.find_spec(name)]
    if missing:
        names = " ".join(missing).replace("_", "-")
        names = names.replace("onnxruntime", "onnxruntime-gpu") if on_gpu else names
        raise Problem(f"It is not installed. In the target's environment: pip install {names}")
    if runtime == "tensorrt" and not on_gpu:
        raise Problem("It needs a CUDA GPU. Pass --hardware, or --device cuda.")
    if runtime.partition("-")[0] in ("eager", "autocast", "compile"):
        return
    if target.kind == "steppable":
        raise Problem("It needs a module or a function with inputs, and not a step().")
    if target.backward and not runtime.startswith("torchscript"):
        raise Problem("It has no backward pass. Pass --forward-only.")


def convert(runtime: str, target: RunnableTarget) -> Function:
    family, _, variant = runtime.partition("-")
    if family == "eager":
        return target.function  # type: ignore[no-any-return]
    if family == "autocast":
        return _autocast(target, torch.float16 if variant else torch.bfloat16)
    if family == "compile":
        torch.compiler.reset()  # Each batch size gets its own compilation.
        return torch.compile(target.function, mode=variant or None, dynamic=False)  # type: ignore[no-any-return]
    if variant == "script":
        return torch.jit.script(target.function)  # type: ignore[no-any-return]
    flat = _Flat(target)
    with torch.set_grad_enabled(target.backward), target.precision():
        converted = _CONVERTERS[family](flat, flat.inputs, target.device)
    return lambda *_, **__: converted(*flat.inputs)


class _Flat(torch.nn.Module):  # type: ignore[misc]
    """Wraps a target to take and return only tensors, which is all that the exporters agree on."""

    def __init__(self, target: RunnableTarget) -> None:
        super().__init__()
        self.target = target.function
        self._leaves, self._structure = tree_flatten(target.calls[0])
        self.inputs = tuple(tensors_in(self._leaves))
        self.training = getattr(target.module, "training", False)

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        given = iter(tensors)
        leaves = [next(given) if isinstance(x, torch.Tensor) else x for x in self._leaves]
        args, kwargs = tree_unflatten(leaves, self._structure)
        return tuple(tensors_in(self.target(*args, **kwargs)))


def _autocast(target: RunnableTarget, dtype: Any) -> Function:
    @functools.wraps(target.function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        with torch.autocast(target.device.type, dtype):
            return target.function(*args, **kwargs)

    return call


def _trace(module: Any, inputs: tuple[Any, ...], device: Any) -> Any:
    return torch.jit.trace(module, inputs, check_trace=False)


def _export(module: Any, inputs: tuple[Any, ...], device: Any) -> Any:
    return torch.export.export(module, inputs).module()


def _tensorrt(module: Any, inputs: tuple[Any, ...], device: Any) -> Any:
    import torch_tensorrt

    return torch_tensorrt.compile(module, ir="dynamo", inputs=list(inputs))


def _onnx(module: Any, inputs: tuple[Any, ...], device: Any) -> Any:
    import onnxruntime

    on_gpu = device.type == "cuda"
    provider = "CUDAExecutionProvider" if on_gpu else "CPUExecutionProvider"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    names = [f"input_{number}" for number in range(len(inputs))]
    newer = {"dynamo": True, "verbose": False} if _EXPORTS_WITH_DYNAMO else {}
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "target.onnx")
        torch.onnx.export(module, inputs, path, input_names=names, **newer)
        settings = {"device_id": device.index} if on_gpu else {}
        session = onnxruntime.InferenceSession(path, options, providers=[(provider, settings)])
    if provider not in session.get_providers():
        # ONNX Runtime falls back on the CPU without an error.
        raise Problem("This ONNX Runtime cannot use the GPU: pip install onnxruntime-gpu")
    used = {entry.name for entry in session.get_inputs()}
    binding = session.io_binding()
    arrays = {name: x.detach().contiguous().cpu().numpy() for name, x in zip(names, inputs)}
    for name in used:
        place = (device.type, device.index or 0)
        value = onnxruntime.OrtValue.ortvalue_from_numpy(arrays[name], *place)
        binding.bind_ortvalue_input(name, value)
    for entry in session.get_outputs():
        binding.bind_output(entry.name, device.type, device.index or 0)

    def run(*_: Any, _kept_alive: Any = arrays) -> Any:
        # Like torch's, its outputs stay on the device until someone asks for them.
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        return lambda: [torch.from_numpy(array) for array in binding.copy_outputs_to_cpu()]

    return run


_CONVERTERS = {"torchscript": _trace, "export": _export, "onnx": _onnx, "tensorrt": _tensorrt}
