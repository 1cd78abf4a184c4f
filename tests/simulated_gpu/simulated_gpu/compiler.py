"""Stands in for Inductor, whose CUDA kernels need Triton.

Dynamo, AOTAutograd and the choice of what backward recomputes are torch's own. Nothing is fused.
"""

import torch


def install():
    inductor = torch._TorchCompileInductorWrapper
    generate_code = inductor.__call__

    def compile_graph(wrapper, module, inputs, **options):
        if not any(isinstance(value, torch.Tensor) and value.is_cuda for value in inputs):
            return generate_code(wrapper, module, inputs, **options)
        return _traced(module, inputs, replays=wrapper.config.get("triton.cudagraphs", False))

    inductor.__call__ = compile_graph


def _traced(module, inputs, replays):
    from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
    from torch._dynamo.backends.common import aot_autograd

    def compile_part(part, examples):
        is_on_device = all(isinstance(value, torch.Tensor) and value.is_cuda for value in examples)
        return make_boxed_func(_Replayed(part) if replays and is_on_device else part.forward)

    backend = aot_autograd(
        fw_compiler=compile_part, partition_fn=min_cut_rematerialization_partition
    )
    return backend(module, inputs)


class _Replayed:
    """Runs a part once, and from then on replays it as a CUDA graph."""

    def __init__(self, part):
        self._part, self._graph, self._is_warm = part, None, False

    def __call__(self, *arguments):
        if not self._is_warm:
            self._is_warm = True
            return self._part(*arguments)
        if self._graph is None:
            self._graph, self._inputs = torch.cuda.CUDAGraph(), [a.clone() for a in arguments]
            with torch.cuda.graph(self._graph):
                self._outputs = self._part(*self._inputs)
        for static, argument in zip(self._inputs, arguments, strict=True):
            static.copy_(argument)
        self._graph.replay()
        return [out.clone() if isinstance(out, torch.Tensor) else out for out in self._outputs]
