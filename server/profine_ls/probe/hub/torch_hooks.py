"""Lists everything in torch that the probe replaces, and replaces it."""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable

from .patching import Function, Undo, wrap

RANDOM_FUNCTIONS = """bernoulli multinomial normal poisson rand rand_like randint randint_like randn
    randn_like randperm""".split()
RANDOM_METHODS = """bernoulli bernoulli_ cauchy_ exponential_ geometric_ log_normal_ multinomial
    normal_ random_ uniform_""".split()
PROFILER_SWITCHES = """_prepare_profiler _enable_profiler _disable_profiler _run_on_profiler_start
    _run_on_profiler_stop _toggle_collection_dynamic""".split()

MODULE, OPTIMIZER = "torch.nn.Module", "torch.optim.Optimizer"
GRAPH, SCALER = "torch.cuda.CUDAGraph", "torch.amp.GradScaler"
LOADER = "torch.utils.data.dataloader.DataLoader"
BATCHES = "torch.utils.data.dataloader._BaseDataLoaderIter"
FETCHERS = [f"torch.utils.data._utils.fetch._{kind}DatasetFetcher" for kind in ("Map", "Iterable")]

# These are the attributes that may be replaced, by their owner.
HOOKS: dict[str, list[str]] = {
    "torch": [
        *RANDOM_FUNCTIONS,
        *"dropout load manual_seed save set_anomaly_enabled set_default_dtype".split(),
        *"set_num_threads use_deterministic_algorithms".split(),
    ],
    "torch.Tensor": [*RANDOM_METHODS, "backward"],
    "torch.autocast": ["__enter__"],
    "torch.autograd": ["backward", "grad", "_engine_run_backward"],
    "torch.autograd.profiler": PROFILER_SWITCHES,
    "torch.autograd.profiler.record_function": ["__enter__", "__exit__"],
    "torch.distributed": ["init_process_group"],
    MODULE: ["__call__", "__init__", "__setstate__", "_call_impl", "state_dict"],
    **{f"torch.nn.{kind}": ["forward"] for kind in ("GRU", "LSTM", "RNN")},
    "torch.nn.functional": [
        *"dropout dropout1d dropout2d dropout3d".split(),
        "scaled_dot_product_attention",
    ],
    "torch.nn.utils": ["clip_grad_norm_"],
    OPTIMIZER: ["__init__"],
    "torch.optim.lr_scheduler.LRScheduler": ["__init__"],
    "torch.optim.lr_scheduler.ReduceLROnPlateau": ["__init__"],
    "torch.profiler.profile": ["export_memory_timeline"],
    GRAPH: ["capture_begin", "capture_end", "replay"],
    SCALER: ["__init__", "scale", "step"],
    LOADER: ["__init__", "__iter__", "_get_iterator", "_index_sampler"],
    BATCHES: ["__init__", "__next__", "_next_index"],
    "torch.utils.data.dataloader._MultiProcessingDataLoaderIter": ["__init__"],
    "torch.utils.data._utils.fetch._BaseDatasetFetcher": ["__init__"],
    **{fetcher: ["fetch"] for fetcher in FETCHERS},
    "torch.utils.checkpoint.CheckpointFunction": ["forward"],
    "torch.utils.checkpoint._CheckpointFrame": ["__init__"],
    "torch._C": [
        "_cuda_memoryStats",
        "_cuda_setStream",
        "_set_cudnn_benchmark",
        "_set_cudnn_deterministic",
    ],
    "torch._dynamo": ["optimize"],
    "torch._dynamo.convert_frame": ["_compile"],
    "torch._dynamo.eval_frame.OptimizeContext": ["__call__"],
    "torch._dynamo.eval_frame.TorchPatcher": ["patch"],
    "torch._inductor.ir.IRNode": ["get_stack_traces"],
    "torch._inductor.output_code.CompiledFxGraph": ["__call__"],
    "torch._utils": ["_rebuild_tensor"],
}
# Older releases lack these, which are listed with a release that has them.
ADDED = {
    "torch.autograd._engine_run_backward": (2, 4),
    "torch.autograd.profiler._toggle_collection_dynamic": (2, 5),
    "torch._inductor.ir.IRNode.get_stack_traces": (2, 9),
    "torch._inductor.output_code.CompiledFxGraph.__call__": (2, 6),
}
ONLY_WITH_CUDA = {"torch._C._cuda_memoryStats", "torch._C._cuda_setStream"}
_OLDER_OWNERS = {SCALER: "torch.cuda.amp.GradScaler"}


def hook(dotted: str, replacement: Function) -> Undo:
    """Call `replacement` in place of one of the `HOOKS`, with the original as first argument."""
    path, _, name = dotted.rpartition(".")
    if name not in HOOKS[path]:
        raise KeyError(dotted)
    owner = owner_named(path)
    if not hasattr(owner, name) and (dotted in ADDED or dotted in ONLY_WITH_CUDA):
        return lambda: None
    torch = sys.modules["torch"]
    # TorchScript knows torch's own functions by their identity.
    operator = torch.jit._builtins._find_builtin(getattr(owner, name)) if owner is torch else None
    undo = wrap(owner, name, replacement)
    if operator is not None:
        torch.jit._builtins._register_builtin(getattr(owner, name), operator)
    return undo


def hook_cudnn_setting(name: str, replacement: Function) -> None:
    """Call `replacement` whenever the script sets an attribute of `torch.backends.cudnn`."""
    torch, setter = sys.modules["torch"], f"_set_cudnn_{name}"
    hook(f"torch._C.{setter}", replacement)
    # The attribute has kept its own reference to the function.
    vars(type(torch.backends.cudnn))[name].setter = getattr(torch._C, setter)


def around_updates(before: Callable[..., None], after: Callable[..., None]) -> None:
    """Call these around each optimizer step, even a compiled one, with its arguments.

    The first argument is the optimizer.
    """
    torch, hooks = sys.modules["torch"], sys.modules["torch.optim.optimizer"]
    hooks.register_optimizer_step_pre_hook(torch._disable_dynamo(lambda *args: before(*args)))
    hooks.register_optimizer_step_post_hook(torch._disable_dynamo(lambda *args: after(*args)))


def owner_named(path: str) -> Any:
    """Return the object at a dotted path, or None if it is not loaded. This imports nothing."""
    module, attributes = path, list[str]()
    while module not in sys.modules:
        module, _, name = module.rpartition(".")
        attributes.insert(0, name)
    found = functools.reduce(_member, attributes, sys.modules[module])
    return owner_named(_OLDER_OWNERS[path]) if found is None and path in _OLDER_OWNERS else found


def _member(owner: Any, name: str) -> Any:
    return getattr(owner, "__dict__", {}).get(name)
