"""Finds a forward pass in float32 that could run in bfloat16."""

import ast
from collections.abc import Iterator, Sequence

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.syntax import argument, keyword
from profine_ls.analysis.steps import Step
from profine_ls.rules.base import (
    WHOLE_STEP,
    Finding,
    Fix,
    Module,
    Reason,
    Rule,
    all_of,
    with_keywords,
)
from profine_ls.rules.options import gpu_test
from profine_ls.rules.spelling import fresh_name, operand, quoted, spell
from profine_ls.rules.switches.precision.autocast import (
    forward_regions,
    in_float32_where_needed,
    own_autocast_switch,
    results_in_float32,
    under_autocast,
    why_mixed_already,
)

_MESSAGE = "The forward pass runs in float32; bfloat16 autocast would use the GPU's tensor cores."


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    for steps in forward_regions(facts, module):
        if own := own_autocast_switch(facts, "bfloat16", "ampere"):
            yield Finding(module, steps[0].anchor, _MESSAGE, own, WHOLE_STEP)
            return
        blocks = _switched_off(facts, steps)
        fix = _switch_on(facts, steps, blocks) if blocks else _wrap(facts, steps)
        yield Finding(module, steps[0].anchor, _MESSAGE, fix, WHOLE_STEP)


def _flag_before(module: Module, point: ast.stmt) -> tuple[str, Fix]:
    test, flag = gpu_test(module, point, "ampere"), fresh_name(module, "use_bf16", point)
    return flag, Fix(before={point: f"{flag} = {test.code}"}, imports=test.imports)


def _wrap(facts: StepFacts, steps: Sequence[Step]) -> Fix | Reason:
    module, point = steps[0].module, steps[0].set_up_point
    torch, (flag, test) = spell(module, "torch", point).code, _flag_before(module, point)
    manager = f"{torch}.autocast({quoted(module, 'cuda')}, dtype={torch}.bfloat16, enabled={flag})"
    return all_of(test, under_autocast(facts, steps, manager))


def _switched_off(facts: StepFacts, steps: Sequence[Step]) -> list[ast.Call]:
    """Return the script's disabled autocast blocks, which would overrule a new one around them."""
    module = steps[0].module
    entered = (event.site for event in facts.under(steps[0].region, "autocast_off"))
    blocks = [where.statement_of(node) for where, node in entered if where is module]
    return [
        item.context_expr
        for block in dict.fromkeys(blocks)
        if isinstance(block, ast.With) and facts.under(block, "forward")
        for item in block.items
        if isinstance(item.context_expr, ast.Call) and keyword(item.context_expr, "enabled")
    ]


def _switch_on(facts: StepFacts, steps: Sequence[Step], calls: list[ast.Call]) -> Fix | Reason:
    module, loops = steps[0].module, steps[0].loops
    parts = [in_float32_where_needed(facts), results_in_float32(facts, steps)]
    for call in calls:
        is_in_loop = loops and module.is_within(call, loops[-1])
        flag, test = _flag_before(module, loops[-1] if is_in_loop else module.statement_of(call))
        torch, enabled = spell(module, "torch", call).code, keyword(call, "enabled")
        is_for_cuda = "cuda.amp" in (module.callee(call) or "")
        given = keyword(call, "dtype") if is_for_cuda else argument(call, 1, "dtype")
        default = f"{torch}.float16" if is_for_cuda else "None"
        usual = operand(module, given) if given else default
        dtype = f"{torch}.bfloat16"
        if not usual.endswith("bfloat16"):
            dtype += f" if {flag} else {usual}"
        is_own = enabled and not isinstance(enabled, ast.Constant)
        either = f"{operand(module, enabled)} or {flag}" if enabled and is_own else flag
        chosen = Fix(replacements={given: dtype}) if given else with_keywords(call, dtype=dtype)
        parts += [test, chosen, with_keywords(call, enabled=either)]
    return all_of(*parts)


RULES = [Rule("bf16_mixed_precision", find, why_mixed_already)]
