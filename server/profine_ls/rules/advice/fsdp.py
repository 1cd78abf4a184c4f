"""Every rank holding the whole model and its optimizer."""

from collections.abc import Iterator

from profine_ls.analysis.frameworks import lightning_trainers
from profine_ls.analysis.python.syntax import keyword, string
from profine_ls.records.profile import ProfileRecord
from profine_ls.rules.base import WHOLE_STEP, Finding, Module, Program, Reason, Rule, because

_SHARDED = (
    "FullyShardedDataParallel",
    "fully_shard",
    "fsdp",
    "deepspeed",
    "ZeroRedundancyOptimizer",
)
_BYTES_PER_PARAMETER = 16  # itself, its gradient and Adam's state
_WORTH_SHARDING = 0.25  # of the device's memory


def find(program: Program, module: Module) -> Iterator[Finding]:
    calls = module.calls_to("torch.nn.parallel.DistributedDataParallel")
    calls += [c for c in lightning_trainers(module) if string(keyword(c, "strategy")) == "ddp"]
    if calls and not program.mentions(module, *_SHARDED):
        message = (
            "Each rank holds all parameters, gradients and optimizer state. FSDP divides them."
        )
        yield from (Finding(module, call, message, cost_lines=WHOLE_STEP) for call in calls)


def _no_effect(profile: ProfileRecord) -> Reason | None:
    if not (profile.observed and profile.memory and profile.memory.total_bytes):
        return None
    held = _BYTES_PER_PARAMETER * sum(model.parameters for model in profile.observed.models)
    is_small = held < _WORTH_SHARDING * profile.memory.total_bytes
    return because("little_memory_in_use") if is_small else None


RULE = Rule("fsdp", find, _no_effect)
