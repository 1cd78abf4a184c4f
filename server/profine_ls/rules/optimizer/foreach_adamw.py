"""Adam or AdamW that updates one parameter at a time."""

from collections.abc import Iterator

from profine_ls.analysis.python.syntax import keyword
from profine_ls.records.profile import ProfileRecord
from profine_ls.rules.base import Finding, Module, Program, Rule, with_keywords
from profine_ls.rules.optimizer.adam import adam_calls, step_lines
from profine_ls.rules.switches import is_off


def find(program: Program, module: Module) -> Iterator[Finding]:
    for call in adam_calls(module):
        if not all(is_off(call, choice) for choice in ("foreach", "fused", "differentiable")):
            continue
        # On a GPU it is the default, unless an implementation was named.
        is_default = not (keyword(call, "foreach") or keyword(call, "fused"))
        profile = program.profile
        if not (is_default and profile and _is_on_gpu(profile)) and not program.mentions(
            module, "torch_xla"
        ):
            message = (
                "The optimizer loops over the parameters; with foreach it takes them together."
            )
            fix, lines = with_keywords(call, foreach="True"), step_lines(program, module, call)
            yield Finding(module, call, message, fix, lines, marginal=is_default)


def _is_on_gpu(profile: ProfileRecord) -> bool:
    return profile.environment.device == "cuda"


RULE = Rule("foreach_adamw", find)
