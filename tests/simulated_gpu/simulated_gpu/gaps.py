"""What a CPU build of torch lacks, or refuses, even when it has a CUDA device."""

import warnings
from functools import partial

import torch

_libraries = []  # An operator stays registered as long as its library lives.


def install():
    torch.version.cuda = "13.0"
    warnings.filterwarnings("ignore", "PyTorch was compiled without cuDNN")
    _add_operators()
    _add_storages()
    _add_legacy_types()
    torch._C._scatter = _scatter
    activities = {torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA}
    torch.autograd._supported_activities = lambda: activities
    torch.autograd.profiler._supported_activities = lambda: activities


def _add_operators():
    library = torch.library.Library("aten", "IMPL")
    _libraries.append(library)
    for key in ("CUDA", "AutogradCUDA"):
        library.impl("_thnn_fused_lstm_cell", _lstm_cell, key)
        library.impl("_thnn_fused_gru_cell", _gru_cell, key)
    for name in ("mm", "bmm", "addmm", "baddbmm"):
        for overload in ("dtype", "dtype_out"):
            library.impl(f"{name}.{overload}", partial(_with_wider_result, name), "CUDA")


def _with_wider_result(name, *arguments, **options):
    *tensors, dtype = arguments
    return getattr(torch, name)(*(tensor.to(dtype) for tensor in tensors), **options)


def _with_bias(gates, bias):
    return gates if bias is None else gates + bias


def _lstm_cell(input_gates, hidden_gates, cell, input_bias=None, hidden_bias=None):
    gates = _with_bias(input_gates, input_bias) + _with_bias(hidden_gates, hidden_bias)
    remember, forget, new, output = gates.chunk(4, 1)
    cell = forget.sigmoid() * cell + remember.sigmoid() * new.tanh()
    return output.sigmoid() * cell.tanh(), cell, gates.detach()


def _gru_cell(input_gates, hidden_gates, hidden, input_bias=None, hidden_bias=None):
    given = _with_bias(input_gates, input_bias).chunk(3, 1)
    kept = _with_bias(hidden_gates, hidden_bias).chunk(3, 1)
    reset, update = (given[0] + kept[0]).sigmoid(), (given[1] + kept[1]).sigmoid()
    new = (given[2] + reset * kept[2]).tanh()
    return new + update * (hidden - new), new.detach()


def _add_storages():
    """Loading and deepcopy make a CUDA storage directly."""

    def copy_to(storage, device):
        with torch._C.DisableTorchFunction():
            tensor = torch.empty(storage.nbytes(), dtype=torch.uint8, device=device)
            return tensor.untyped_storage().copy_(storage)

    def to(storage, *, device, non_blocking=False):
        return storage if storage.device == torch.device(device) else copy_to(storage, device)

    torch.UntypedStorage.clone = lambda storage: copy_to(storage, storage.device)
    torch.UntypedStorage.to = to


class _LegacyType(type):
    def __call__(cls, *arguments):
        if len(arguments) == 1 and isinstance(arguments[0], torch.Tensor):
            return arguments[0].view_as(arguments[0])
        if all(isinstance(size, int) for size in arguments):
            return torch.empty(arguments or 0, dtype=cls.dtype, device="cuda")
        return cls.on_host(*arguments).cuda()

    def __instancecheck__(cls, value):
        return isinstance(value, torch.Tensor) and value.is_cuda and value.dtype == cls.dtype


def _add_legacy_types():
    for kind in ("Float", "Double", "Half", "Long", "Int", "Byte", "Bool"):
        on_host = getattr(torch, f"{kind}Tensor")
        members = {"on_host": on_host, "dtype": on_host.dtype, "is_cuda": True}
        # `Tensor.type` goes by the full name.
        setattr(torch.cuda, f"{kind}Tensor", _LegacyType(f"torch.cuda.{kind}Tensor", (), members))


def _scatter(tensor, devices, sizes, dim, streams):
    parts = tensor.split(sizes, dim) if sizes else tensor.chunk(len(devices), dim)
    return [part.to(f"cuda:{device}") for part, device in zip(parts, devices, strict=False)]
