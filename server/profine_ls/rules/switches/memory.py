"""Trades time for the memory of activations, by checkpointing or offloading them, or back."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.loops import conditions_of
from profine_ls.analysis.python.syntax import calls_in, names_in, self_attribute, variable
from profine_ls.analysis.steps import first_steps
from profine_ls.records.profile import ProfileRecord
from profine_ls.rules.base import (
    WHOLE_STEP,
    Finding,
    Fix,
    Module,
    Program,
    Reason,
    Rule,
    because,
    with_block,
)
from profine_ls.rules.own_switches import setting_that_guards, switched
from profine_ls.rules.removal import removal
from profine_ls.rules.spelling import call_text, operand, spell, spell_member, text_of

_CHECKPOINT = "torch.utils.checkpoint"
_OWN_OPTIONS = ("use_reentrant", "preserve_rng_state", "context_fn", "determinism_check", "debug")
# These are shares of the memory. Longer batches than the profile saw need more room.
_MAX_USED, _MAX_USED_IF_SHAPES_VARY = 0.4, 0.2


def find_stacks(facts: StepFacts, module: Module) -> Iterator[Finding]:
    message = "Every layer keeps its activations; checkpointing would compute them again instead."
    has_statistics = any("batch_norm" in model.layers for model in facts.trained_models)
    for forward in module.methods_named("forward"):
        for call in filter(facts.calls_a_model, calls_in(forward)):
            is_sequential = _is_sequential(facts.program, module, call)
            if (is_sequential or _is_looped(module, call)) and facts.under(call, "forward"):
                fix = (
                    because("batch_norm_twice")
                    if has_statistics
                    else _checkpointed(module, call, is_sequential)
                )
                yield Finding(module, call, message, fix, WHOLE_STEP)


def find_checkpoints(facts: StepFacts, module: Module) -> Iterator[Finding]:
    message = "Checkpointing runs the forward pass twice, to save memory that you may not need."
    enabling = module.calls_named("gradient_checkpointing_enable", "enable_gradient_checkpointing")
    own = [c for c in module.calls_to(f"{_CHECKPOINT}.checkpoint") if facts.under(c, "checkpoint")]
    for call in (*enabling, *own):
        statement, fix = module.statement_of(call), None
        if guard := setting_that_guards(module, call):
            fix = switched(facts.program, module, guard, [True], False)
        elif conditions_of(module, call, module.scope_of(call)):
            continue
        elif call in enabling and isinstance(statement, ast.Expr):
            fix = removal(module, statement)
        elif call in own and call.args:
            given = [*call.args[1:], *(k for k in call.keywords if k.arg not in _OWN_OPTIONS)]
            code = call_text(
                module, call, operand(module, call.args[0]), [*map(ast.unparse, given)]
            )
            fix = Fix(replacements={call: code})
        if fix:
            yield Finding(module, call, message, fix, WHOLE_STEP)


def find_kept_activations(facts: StepFacts, module: Module) -> Iterator[Finding]:
    message = "Activations fill the GPU until the backward pass; host memory could hold them."
    for step in first_steps(facts, module):
        if step.forward and not facts.uses("save_on_cpu", "saved_tensors_hooks"):
            torch = spell(module, "torch", step.forward[0])
            pinning = f"pin_memory={torch.code}.cuda.is_available()"
            manager = f"{torch.code}.autograd.graph.save_on_cpu({pinning})"
            fix = Fix(wraps=with_block(step.forward, manager), imports=torch.imports)
            yield Finding(module, step.anchor, message, fix, WHOLE_STEP)


def _is_looped(module: Module, call: ast.Call) -> bool:
    """Tell whether the call is like that in `for layer in self.layers: x = layer(x)`."""
    loop = module.parent(module.statement_of(call))
    return (
        isinstance(loop, ast.For)
        and variable(call.func) in names_in(loop.target)
        and bool(call.args)
    )


def _is_sequential(program: Program, module: Module, call: ast.Call) -> bool:
    """Tell whether the call is `self.layers(x)`, for an `nn.Sequential(*layers)`."""
    match program.value(module, call.func) if self_attribute(call.func) else None:
        case (where, ast.Call(args=[ast.Starred()]) as made):
            is_plain = len(call.args) == 1 and not call.keywords
            return is_plain and where.callee(made) == "torch.nn.Sequential"
    return False


def _checkpointed(module: Module, call: ast.Call, is_sequential: bool) -> Fix:
    name = "checkpoint_sequential" if is_sequential else "checkpoint"
    function, layer = (
        spell_member(module, f"{_CHECKPOINT}.{name}", call),
        text_of(module, call.func),
    )
    arguments = [layer, f"len({layer})"] if is_sequential else [layer]
    arguments += [text_of(module, given) for given in call.args]
    arguments += [*map(ast.unparse, call.keywords), "use_reentrant=False"]
    return Fix(
        replacements={call: call_text(module, call, function.code, arguments)},
        imports=function.imports,
    )


def _why_it_is_needed(profile: ProfileRecord) -> Reason | None:
    memory, observed = profile.memory, profile.observed
    if memory is None or not memory.total_bytes:
        return because("memory_not_measured")
    used = memory.peak_bytes / memory.total_bytes
    limit = _MAX_USED_IF_SHAPES_VARY if observed and observed.shapes_vary else _MAX_USED
    return because("memory_is_short", share=used) if used > limit else None


def _if_checkpointed(facts: StepFacts) -> Reason | None:
    return because("no_match") if facts.events("checkpoint") else None


def _unless_checkpointed(facts: StepFacts) -> Reason | None:
    return None if facts.events("checkpoint") else because("no_match")


RULES = [
    Rule("gradient_checkpointing", find_stacks, _if_checkpointed),
    Rule("no_checkpointing", find_checkpoints, _unless_checkpointed, _why_it_is_needed),
    Rule("activation_offloading", find_kept_activations),
]
