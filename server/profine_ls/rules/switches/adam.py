"""Chooses another implementation of Adam or AdamW: fused, foreach, or that of bitsandbytes."""

import ast
from collections.abc import Iterator
from functools import partial

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.origins import called_name
from profine_ls.analysis.python.syntax import is_constant, keyword, lines_of
from profine_ls.analysis.steps import why_no_step
from profine_ls.analysis.training_code import written_trainers
from profine_ls.probe.wire.facts import OptimizerFacts
from profine_ls.records.base import release_of
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Reason, Rule, because
from profine_ls.rules.spelling import fresh_name, quoted, spell, text_of, with_options
from profine_ls.source.text import Lines

_FUSED_ON_A_CPU = (2, 4)
_SHARED_WITH_BITSANDBYTES = {"params", "lr", "betas", "eps", "weight_decay"}


def find_unfused(facts: StepFacts, module: Module) -> Iterator[Finding]:
    for call, optimizer in _plain_optimizers(facts, module).items():
        message = (
            f"{optimizer.name} passes over each parameter many times; its fused form does so once."
        )
        if not keyword(call, "foreach"):
            yield Finding(
                module, call, message, fused(facts, module, call, optimizer), _update_lines(facts)
            )


def find_looping(facts: StepFacts, module: Module) -> Iterator[Finding]:
    """Find optimizers that loop. On a GPU, foreach is the default unless one was chosen."""
    message = "The optimizer loops over the parameters; with foreach it takes them together."
    for call, optimizer in _plain_optimizers(facts, module).items():
        is_default = not (keyword(call, "foreach") or keyword(call, "fused"))
        if not (is_default and facts.profile.environment.device == "cuda"):
            fix = _switched_on(module, call, optimizer, "foreach")
            yield Finding(module, call, message, fix, _update_lines(facts))


def find_replaceable(
    facts: StepFacts, module: Module, message: str, name_pattern: str
) -> Iterator[Finding]:
    for call, optimizer in _plain_optimizers(facts, module).items():
        if called_name(module, call) == optimizer.name:
            fix = _from_bitsandbytes(module, call, name_pattern.format(optimizer.name))
            yield Finding(module, call, message, fix, WHOLE_STEP)


def fused(facts: StepFacts, module: Module, call: ast.Call, seen: OptimizerFacts) -> Fix | Reason:
    if any(
        keyword(c, "gradient_clip_val") and keyword(c, "precision")
        for _, c in facts.program.gather(written_trainers)
    ):
        return because("lightning_clipping")
    # An older torch refuses to build a fused optimizer for parameters on the CPU.
    if seen.moved and release_of(facts.profile.environment.torch or "") < _FUSED_ON_A_CPU:
        return because("moved_later")
    return _switched_on(module, call, seen, "fused")


def is_chosen_since(facts: StepFacts, module: Module, call: ast.Call) -> bool:
    """Tell whether an edit since the run has named an implementation, in any spelling."""
    named = [keyword(call, option) for option in ("fused", "foreach")]
    named += [
        node
        for node in ast.walk(call)
        if isinstance(node, ast.Constant) and node.value in ("fused", "foreach")
    ]
    return any(node and (is_constant(node, True) or facts.is_new(module, node)) for node in named)


def _why_not(facts: StepFacts) -> Reason | None:
    reasons = [
        _why_left(optimizer, facts.place_of(optimizer)) for optimizer in facts.record.optimizers
    ]
    return None if None in reasons else next(iter(reasons), because("no_optimizer"))


def _why_left(optimizer: OptimizerFacts, place: str = "") -> Reason | None:
    if not (optimizer.from_torch and optimizer.name in ("Adam", "AdamW")):
        return because("not_adam", place=place, name=optimizer.name)
    if optimizer.options:
        return because("implementation_chosen", place=place, option=optimizer.options[0])
    return None if optimizer.fusable else because("unusual_parameters", place=place)


def _why_not_replaced(facts: StepFacts) -> Reason | None:
    """Return why no optimizer can be replaced. A Trainer's option replaces even a fused one."""
    return None if "optim" in facts.record.settings else _why_not(facts)


def _plain_optimizers(facts: StepFacts, module: Module) -> dict[ast.Call, OptimizerFacts]:
    return {
        call: optimizer
        for optimizer in facts.record.optimizers
        if optimizer.direct and _why_left(optimizer) is None
        for where, call in facts.building_calls(optimizer)[-1:]
        if where is module and not is_chosen_since(facts, module, call)
    }


def _update_lines(facts: StepFacts) -> Lines:
    """Return the lines of the optimizer step, or none if a framework runs the whole step."""
    updates = () if why_no_step(facts) else facts.events("update")
    return frozenset((e.site.module.path, line) for e in updates for line in lines_of(e.site.node))


def _switched_on(module: Module, call: ast.Call, optimizer: OptimizerFacts, option: str) -> Fix:
    if called_name(module, call) == optimizer.name:
        return with_options(module, call, **{option: "True"})
    # A registry or a flag chose the class, and another choice may not take the argument.
    torch, chosen = spell(module, "torch.optim", call), text_of(module, call.func)
    test = f"{chosen} in ({torch.code}.Adam, {torch.code}.AdamW)"
    code = f"**({{{quoted(module, option)}: True}} if {test} else {{}})"
    return Fix(new_keywords={call: code}, imports=torch.imports)


def _from_bitsandbytes(module: Module, call: ast.Call, replacement: str) -> Fix | Reason:
    given = {named.arg or ast.unparse(named) for named in call.keywords}
    if unsupported := given - _SHARED_WITH_BITSANDBYTES:
        return because("unsupported_option", optimizer=replacement, option=min(unsupported))
    torch, name = spell(module, "torch", call), fresh_name(module, "optimizer_class", call)
    choice = (
        f"{name} = {text_of(module, call.func)}\n"
        f"if {torch.code}.cuda.is_available():\n"
        f"    from bitsandbytes.optim import {replacement} as {name}"
    )
    before = {module.statement_of(call): choice}
    return Fix(before=before, replacements={call.func: name}, imports=torch.imports)


_IN_8_BITS = "Adam keeps 8 bytes of state for each parameter; its 8-bit form keeps 2."
_PAGED = "Adam's state stays on the GPU; paged, it moves to the host when memory runs short."
RULES = [
    Rule("fused_adamw", find_unfused, _why_not),
    Rule("foreach_adamw", find_looping, _why_not),
    Rule(
        "adamw_8bit",
        partial(find_replaceable, message=_IN_8_BITS, name_pattern="{}8bit"),
        _why_not_replaced,
    ),
    Rule(
        "paged_adamw",
        partial(find_replaceable, message=_PAGED, name_pattern="Paged{}"),
        _why_not_replaced,
    ),
]
