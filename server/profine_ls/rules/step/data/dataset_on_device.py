"""Finds tensors that would fit on the GPU, and are copied there a batch at a time."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.loaders import Loader, events_of, loaders_in, takes_whole_batches
from profine_ls.analysis.moves import moves_to_a_device
from profine_ls.analysis.python.syntax import argument, calls_in, has_unpacking, keyword, variable
from profine_ls.probe.wire.facts import LoaderFacts
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Program, Reason, Rule, because
from profine_ls.rules.spelling import operand

_MESSAGE = "Each batch is copied to the GPU; if the whole dataset fits there, one copy would do."
_MAX_SHARE = 0.25  # This is a share of the free memory.


_TABLES = ("torch.utils.data.TensorDataset", "torch.utils.data.dataset.TensorDataset")


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    for loader in loaders_in(facts, module):
        call, program = loader.call, facts.program
        dataset, device = _tensors_of(program, module, call), _device_of(facts, loader)
        if dataset is None or device is None or not _is_known_at(module, device, dataset):
            continue
        on_host = [given for given in dataset.args if not _is_moved(program, module, given)]
        if on_host and not keyword(call, "num_workers") and not keyword(call, "pin_memory"):
            moves = {given: f"{operand(module, given)}.to({device.id})" for given in on_host}
            fix = _too_large(facts, loader.seen) or Fix(replacements=moves)
            yield Finding(module, dataset.func, _MESSAGE, fix, WHOLE_STEP)


def _tensors_of(program: Program, module: Module, loader: ast.Call) -> ast.Call | None:
    """Return the loader's TensorDataset, if nothing else reads it."""
    collate = keyword(loader, "collate_fn")
    is_whole = takes_whole_batches(loader)
    made = getattr(collate, "value", None) if is_whole else argument(loader, 0, "dataset")
    if isinstance(made, ast.Name):
        uses = (use for use in module.reads(made) if not module.is_within(use, loader))
        if any(variable(getattr(module.parent(use), "func", None)) != "len" for use in uses):
            return None
        found = program.value(module, made)
        made = found.node if found else None
    if not isinstance(made, ast.Call) or has_unpacking(made) or module.callee(made) not in _TABLES:
        return None
    return made if is_whole or not collate else None


def _device_of(facts: StepFacts, loader: Loader) -> ast.Name | None:
    """Return the variable that names the batch's device. A trial shows if a part must stay."""
    copies = [event.site for event in events_of(facts, loader, "batch_copy") if event.direct]
    calls = [
        call for where, call in copies if where is loader.module and isinstance(call, ast.Call)
    ]
    devices = [argument(call, 0, "device") for call in calls]
    is_one = len(calls) == len(copies) and len(set(map(variable, devices))) == 1
    return devices[0] if is_one and isinstance(devices[0], ast.Name) else None


def _is_known_at(module: Module, device: ast.Name, at: ast.expr) -> bool:
    bindings = module.bindings(device.id, device)
    is_earlier = all(module.statement_of(found.node).lineno < at.lineno for found in bindings)
    return bool(bindings) and is_earlier and module.bindings(device.id, at) == bindings


def _is_moved(program: Program, module: Module, tensor: ast.expr) -> bool:
    values = [value.node for value in program.values(module, tensor) or []]
    calls = calls_in(tensor, *values)
    return any(moves_to_a_device(module, call) or keyword(call, "device") for call in calls)


def _too_large(facts: StepFacts, seen: LoaderFacts) -> Reason | None:
    free = facts.profile.memory.headroom_bytes if facts.profile.memory else None
    size = seen.samples.count * seen.samples.size if seen.samples else 0
    if free is not None and size > _MAX_SHARE * free:
        return because("dataset_too_large", gigabytes=size / 1e9, free=free / 1e9)
    return None


RULES = [Rule("dataset_on_device", find)]
