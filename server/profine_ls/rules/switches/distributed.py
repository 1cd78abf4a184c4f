"""Looks at how the training spreads over several GPUs."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.loops import conditions_of
from profine_ls.analysis.python.syntax import calls_in, is_constant, keyword, self_attribute
from profine_ls.analysis.training_code import written_trainers
from profine_ls.records.profile import ProfileRecord
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Reason, Rule, because

_DDP = "DistributedDataParallel"
_BYTES_PER_PARAMETER = 16  # These hold the weight, its gradient and Adam's state.
_WORTH_SHARDING = 0.25  # This is a share of the device's memory.


def find_searches(facts: StepFacts, module: Module) -> Iterator[Finding]:
    message = "DDP searches for unused parameters on every step, which is waste if there are none."
    for call in module.calls_named(_DDP):
        if (given := keyword(call, "find_unused_parameters")) and is_constant(given, True):
            yield Finding(module, given, message, Fix(removed_keywords=(given,)), WHOLE_STEP)


def find_data_parallel(facts: StepFacts, module: Module) -> Iterator[Finding]:
    message = "DataParallel drives all GPUs from one process, and copies the model on every step."
    calls = module.calls_to("torch.nn.DataParallel", "torch.nn.parallel.DataParallel")
    for call in calls[:1] if _is_wrapped_in(facts, "DataParallel") else ():
        yield Finding(module, call, f"{message} Use DDP.", cost_lines=WHOLE_STEP)


def find_replicas(facts: StepFacts, module: Module) -> Iterator[Finding]:
    message = "Each rank holds all parameters, gradients and optimizer state. FSDP divides them."
    is_sharded = any(seen.name == "ZeroRedundancyOptimizer" for seen in facts.record.optimizers)
    calls = [*module.calls_named(_DDP), *written_trainers(module)]
    for call in calls[:1] if _is_wrapped_in(facts, _DDP) and not is_sharded else ():
        yield Finding(module, call, message, cost_lines=WHOLE_STEP)


def _is_wrapped_in(facts: StepFacts, wrapper: str) -> bool:
    return any(wrapper in model.wrappers for model in facts.trained_models)


def _why_searched(facts: StepFacts) -> Reason | None:
    """Return why DDP must keep its search: a branch taken after a trial may skip parameters."""
    if not _is_wrapped_in(facts, _DDP):
        return because("no_match")
    passes = (event.path[0].node for event in facts.events("forward"))
    functions = {found for node in passes for found in facts.functions_under(node)}
    for where, function in (found for found in functions if found.module.class_of(found.node)):
        calls = (
            call
            for call in calls_in(function)
            if self_attribute(getattr(call.func, "value", call.func)) or self_attribute(call.func)
        )
        if any(
            isinstance(c.func, ast.Subscript) or conditions_of(where, c, function) for c in calls
        ):
            return because("idle_layer")
    # The branches of a library's model cannot be read.
    is_foreign = any(not model.direct for model in facts.trained_models)
    return because("idle_layer") if is_foreign else None


def _why_not_sharded(profile: ProfileRecord) -> Reason | None:
    if not (profile.observed and profile.memory and profile.memory.total_bytes):
        return None
    held = _BYTES_PER_PARAMETER * sum(model.parameters for model in profile.observed.models)
    is_small = held < _WORTH_SHARDING * profile.memory.total_bytes
    return because("little_memory_in_use") if is_small else None


RULES = [
    Rule("find_unused_parameters", find_searches, _why_searched),
    Rule("ddp", find_data_parallel),
    Rule("fsdp", find_replicas, no_effect=_why_not_sharded),
]
