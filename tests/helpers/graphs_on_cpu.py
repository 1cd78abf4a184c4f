"""CUDA graphs without a GPU: a capture records operators, and a replay runs them again.

As on a GPU, a capture changes no tensor, a replay runs no Python and writes to the same memory,
numbers are frozen, and reading a value or making a shape from data fails. It knows nothing of
streams, memory pools or copies from the host.
"""

import contextlib
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
_NEED_THE_HOST = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_NATIVE_METHODS = (
    "capture_begin capture_end capture_end_pre capture_end_post instantiate pool reset".split()
)


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []
        self._before = {}  # by address: a storage, and a copy unless the capture made it

    def __torch_dispatch__(self, operator, _, args=(), kwargs=None):
        kwargs = kwargs or {}
        if _needs_the_host(operator, args):
            raise RuntimeError(f"{operator} is not permitted while a stream is capturing")
        for storage in _storages(args, kwargs):
            if storage.data_ptr() not in self._before:
                self._before[storage.data_ptr()] = storage, storage.clone()
        result = operator(*args, **kwargs)
        for storage in _storages(result):
            self._before.setdefault(storage.data_ptr(), (storage, None))
        changes_no_value = operator.is_view or torch.Tag.inplace_view in operator.tags
        if not changes_no_value and operator.namespace != "profiler":
            # Without their graphs, and safe from later changes of their shapes.
            aliases = tree_map_only(torch.Tensor, lambda t: t.data, (args, kwargs, result))
            self.calls.append((operator, torch.is_grad_enabled(), *aliases))
        return result

    def undo(self):
        for storage, saved in self._before.values():
            if saved is not None:
                storage.copy_(saved)
        self._before.clear()

    def replay(self):
        with torch.no_grad(), torch.autocast("cpu", enabled=False), torch._C.DisableTorchFunction():
            for operator, has_gradients, args, kwargs, result in self.calls:
                with torch.set_grad_enabled(has_gradients):  # an LSTM saves its state only then
                    fresh = operator(*args, **kwargs)
                for static, new in zip(_tensors(result), _tensors(fresh), strict=True):
                    if static.data_ptr() != new.data_ptr():
                        static.copy_(new)


def _needs_the_host(operator, args):
    if operator is aten.index.Tensor:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    if operator is aten.lift_fresh.default:  # a single number can stay on the host
        return args[0].dim() > 0
    return not _NEED_THE_HOST.isdisjoint(operator.tags)


def _tensors(*trees):
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, torch.Tensor)]


def _storages(*trees):
    return [t.untyped_storage() for t in _tensors(*trees) if t.layout == torch.strided]


def _one_hot(classes, num_classes=-1):
    """As on a GPU. On a CPU, torch always reads the values, to check their range."""
    count = int(classes.max()) + 1 if num_classes == -1 else num_classes
    return classes.new_zeros(*classes.shape, count).scatter_(-1, classes.unsqueeze(-1), 1)


@contextlib.contextmanager
def _capture(graph, *_, **__):
    graph.recording = Recording()
    graph.capture_begin()
    one_hot = mock.patch.object(torch.nn.functional, "one_hot", _one_hot)
    with torch.random.fork_rng(devices=[]), one_hot, graph.recording:
        yield
    graph.recording.undo()
    graph.capture_end()


def install():
    """Below torch's Python class, whose methods Profine's probe may have wrapped already."""
    base, kind = torch._C._CUDAGraph, torch.cuda.CUDAGraph
    if not torch.backends.cuda.is_built():  # where the class refuses to be made
        base.__new__ = staticmethod(lambda kind, *_: object.__new__(kind))
    for name in _NATIVE_METHODS:
        setattr(base, name, lambda *_, **__: None)
    base._has_graph_exec = True
    base.replay = lambda graph: graph.recording.replay()
    # Without __init__, which needs a driver.
    cuda = mock.MagicMock(CUDAGraph=lambda: kind.__new__(kind), graph=_capture)
    cuda.stream = lambda _: contextlib.nullcontext()
    return cuda
