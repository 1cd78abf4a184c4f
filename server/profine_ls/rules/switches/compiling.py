"""Compiles what the training step calls.

The original stays as it is, so checkpoints keep their keys, and evaluation and generation, whose
shapes vary, do not compile again.
"""

import ast
from collections.abc import Iterator, Sequence
from functools import partial

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python import syntax
from profine_ls.analysis.python.program import Located
from profine_ls.analysis.steps import Step, first_steps, steps_by_region
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Reason, Rule, because, combined
from profine_ls.rules.own_switches import setting_that_guards, switched
from profine_ls.rules.spelling import defined_above, fresh_name, quoted, spell, text_of
from profine_ls.rules.switches.backends import why_shapes_prevent

_COPIES = {"clone", "cpu", "float", "item", "tolist"}
_MIN_BLOCKS = 8  # With fewer, compiling the whole model takes little longer.


def find_uncompiled(
    facts: StepFacts, module: Module, message: str, mode: str | None = None
) -> Iterator[Finding]:
    regions = [r for r in steps_by_region(facts, module) if any(s.forward_calls for s in r)]
    fits = _lightning_fits(facts, module)
    anchors = [*(steps[0].anchor for steps in regions), *(fit.func for fit in fits)]
    if mode is None and anchors and (own := _own_switch(facts)):
        yield Finding(module, anchors[0], message, own, WHOLE_STEP)
        return
    options = f"mode={quoted(module, mode)}" if mode else ""
    for steps in regions:
        calls = [call for step in steps for call in step.forward_calls]
        replays = mode in ("reduce-overhead", "max-autotune")
        obstacle = _overwritten_outputs(steps, calls) if replays else None
        fix, note = obstacle or _compiled(facts, steps[0], calls, options), ""
        left = [call for call in calls if facts.under(call, "second_derivative")]
        if left and isinstance(fix, Fix):
            note = f" The call on line {left[0].lineno} is left, as it needs a second derivative."
        yield Finding(module, calls[0], message + note, fix, WHOLE_STEP)
    for fit in fits:
        if model := syntax.argument(fit, 0, "model"):  # Lightning unwraps it again for checkpoints.
            torch = spell(module, "torch", fit)
            code = _compile_call(torch.code, module.source.segment(model), options)
            fix = Fix(replacements={model: code}, imports=torch.imports)
            yield Finding(module, fit.func, message, fix, WHOLE_STEP)


def find_blocks(facts: StepFacts, module: Module) -> Iterator[Finding]:
    """Compile the repeated blocks of the only model, unless the script has its own switch."""
    if len(facts.trained_models) != 1 or _own_switch(facts):
        return
    model = facts.trained_models[0]
    path = model.blocks or ""
    is_plain = not model.wrappers and all(map(str.isidentifier, path.split(".")))
    for step in first_steps(facts, module) if is_plain and model.block_count >= _MIN_BLOCKS else ():
        calls = [call for call in step.model_calls if syntax.variable(call.func)]
        if calls and step.loops and not facts.under(step.region, "second_derivative"):
            name, block = syntax.variable(calls[0].func), fresh_name(module, "block", step.backward)
            fix = Fix(
                before={step.set_up_point: f"for {block} in {name}.{path}:\n    {block}.compile()"}
            )
            message = (
                f"The model's {model.block_count} blocks are alike, so one compilation serves all."
            )
            yield Finding(module, calls[0], message, fix, WHOLE_STEP)
            return


def _why_not(facts: StepFacts) -> Reason | None:
    if facts.record.compiled:
        return because("already_compiled")
    if replays := facts.events("replay"):
        return because("already_graphed_at", place=replays[0].place)
    if any(isinstance(switched(facts.program, *own, [True], False), Fix) for own in _guards(facts)):
        return because("edited_since_profile")
    return None if facts.trained_models else because("no_module_called")


def _lightning_fits(facts: StepFacts, module: Module) -> list[ast.Call]:
    framework = facts.record.framework
    fits = module.calls_named("fit") if framework and framework.name == "lightning" else []
    return [fit for fit in fits if facts.under(fit, "backward")]


def _guards(facts: StepFacts) -> Iterator[Located[ast.expr]]:
    """Yield the settings that decide whether the script's own `torch.compile` runs."""
    for where in facts.modules:
        for call in where.calls_to("torch.compile"):
            guard = setting_that_guards(where, call)
            if guard and _keeps_the_keys(facts, where, call):
                yield Located(where, guard)


def _keeps_the_keys(facts: StepFacts, module: Module, call: ast.Call) -> bool:
    """Tell whether the original model stays at hand, as a compiled one renames checkpoint keys."""
    model = syntax.variable(syntax.argument(call, 0, "model"))
    is_replaced = model in syntax.variables_written(module.statement_of(call))
    is_kept = any(syntax.variable(each.value) == model for each in module.nodes(ast.Assign))
    may_save_it = facts.uses("state_dict") and "_orig_mod" not in module.source.text
    return not is_replaced or (is_kept and not may_save_it)


def _own_switch(facts: StepFacts) -> Fix | Reason | None:
    for where, guard in _guards(facts):
        if own := switched(facts.program, where, guard, [False], True):
            return own.in_file(where) if isinstance(own, Fix) else own
    return None


def _compile_call(torch: str, model: str, options: str) -> str:
    return f"{torch}.compile({', '.join(filter(None, [model, options]))})"


def _overwritten_outputs(steps: Sequence[Step], calls: Sequence[ast.Call]) -> Reason | None:
    """Return why the step cannot use a mode that replays graphs and so overwrites its outputs."""
    if len(calls) > 1 or not steps[0].is_only_backward:
        return because("outputs_overwritten")
    outputs = syntax.variables_written(steps[0].module.statement_of(calls[0]))
    for call in syntax.calls_in(steps[0].region):
        is_kept = (
            syntax.method_name(call) == "append" and syntax.variables_read(*call.args) & outputs
        )
        if is_kept and syntax.attributes_in(call).isdisjoint(_COPIES):
            return because("output_kept", line=call.lineno)
    return None


def _compiled(
    facts: StepFacts, step: Step, calls: Sequence[ast.Call], options: str
) -> Fix | Reason:
    if any(model.replicas > 1 for model in facts.trained_models):
        return because("data_parallel")
    twice = facts.under(step.region, "second_derivative")
    calls = [call for call in calls if not facts.under(call, "second_derivative")]
    is_inline = any(event.site.module.is_within(event.site.node, step.region) for event in twice)
    if is_inline or not calls:
        return because("second_derivative_at", place=twice[0].place)
    return _before_the_loop(step, calls, options) or combined(
        _decorated(facts, call, options) or _at_the_call(step.module, call, options)
        for call in calls
    )


def _before_the_loop(step: Step, calls: Sequence[ast.Call], options: str) -> Fix | None:
    """Compile the callees before the outermost loop in which they stay the same."""
    module = step.module
    callees = {text_of(module, call.func): call.func for call in calls}
    if any(syntax.calls_in(callee) for callee in callees.values()):
        return None
    used = syntax.variables_read(*callees.values())
    loops = [loop for loop in step.loops if used.isdisjoint(syntax.variables_written(loop))]
    if not loops:
        return None
    torch, names = spell(module, "torch", loops[-1]), dict[str, str]()
    for text, callee in callees.items():
        stem = (
            f"compiled_{syntax.last_name(callee).lstrip('_').replace('self', 'model') or 'model'}"
        )
        names[text] = fresh_name(module, stem, callee, taken=names.values())
    lines = (f"{name} = {_compile_call(torch.code, text, options)}" for text, name in names.items())
    return Fix(
        before={loops[-1]: "\n".join(lines)},
        replacements={call.func: names[text_of(module, call.func)] for call in calls},
        imports=torch.imports,
    )


def _decorated(facts: StepFacts, call: ast.Call, options: str) -> Fix | None:
    """Decorate the project's function or method, unless it is a model's `forward`."""
    function = facts.function_called_by(call)
    if function is None or function.node.name != syntax.last_name(call.func):
        return None
    torch = spell(function.module, "torch", function.node)
    decorator = f"{torch.code}.compile" + (f"({options})" if options else "")
    fix = Fix(decorators={function.node: decorator}, imports=torch.imports)
    return fix.in_file(function.module)


def _at_the_call(module: Module, call: ast.Call, options: str) -> Fix:
    """Compile at the call, through a cache, for a step with no loop to compile before.

    `model.compile()` would be shorter, but it compiles nothing for an `nn.Sequential`.
    """
    first = next(s for s in module.tree.body if module.is_within(call, s))
    torch, cache = spell(module, "torch", first), spell(module, "functools", first)
    name = fresh_name(module, "compiled", call)
    arguments = ", ".join(filter(None, [text_of(module, call.func), options]))
    return defined_above(module, call, f"{name} = {cache.code}.cache({torch.code}.compile)") | Fix(
        replacements={call.func: f"{name}({arguments})"},
        imports=(*cache.imports, *torch.imports),
    )


def _rule(name: str, mode: str | None, message: str, needs_fixed_shapes: bool = False) -> Rule:
    find = partial(find_uncompiled, message=message, mode=mode)
    return Rule(
        name, find, _why_not, lambda p: why_shapes_prevent(p) if needs_fixed_shapes else None
    )


RULES = [
    Rule("compile_blocks", find_blocks, _why_not),
    _rule(
        "torch_compile",
        None,
        "The model runs operator by operator; torch.compile would fuse them into fewer kernels.",
    ),
    _rule(
        "torch_compile_reduce_overhead",
        "reduce-overhead",
        "The model launches each kernel from Python; compiled, it could replay them as a graph.",
        needs_fixed_shapes=True,
    ),
    _rule(
        "torch_compile_max_autotune",
        "max-autotune",
        "The compiler could time kernels for this model, and replay the best as a CUDA graph.",
        needs_fixed_shapes=True,
    ),
    _rule(
        "torch_compile_max_autotune_no_cudagraphs",
        "max-autotune-no-cudagraphs",
        "The compiler could time kernels for this model, and keep the best.",
    ),
]
