"""Compiles what the training step calls.

The original stays as it is, so checkpoints keep their keys, and evaluation and generation, whose
shapes vary, do not compile again.
"""

import ast
import re
from collections.abc import Iterator, Sequence

from profine_ls.analysis.facts import StepFacts, facts_of
from profine_ls.analysis.frameworks import (
    lightning_trainers,
    may_use_gpu,
    training_arguments,
    uses_deepspeed,
)
from profine_ls.analysis.models import calls_among, parts_of
from profine_ls.analysis.origins import called_name, trail
from profine_ls.analysis.python import syntax
from profine_ls.analysis.requirements import LIGHTNING, Pins
from profine_ls.analysis.steps import Step, steps_by_region
from profine_ls.rules.base import (
    WHOLE_STEP,
    Finding,
    Fix,
    Module,
    Program,
    Reason,
    because,
    combined,
)
from profine_ls.rules.own_switches import guard_of, instantiated_trainer, switched, switched_option
from profine_ls.rules.spelling import (
    defined_above,
    fresh_name,
    quoted,
    spell,
    text_of,
    with_options,
)
from profine_ls.rules.switches import is_off, why_no_step

_UNCOMPILABLE = ("DataParallel", "script", "trace")
_COPIES = ("clone", "cpu", "float", "item", "tolist")
_ON_THE_HOST = ("item", "tolist", "numpy", "from_numpy", "LongTensor")
_RECURRENT = ("LSTM", "GRU", "RNN")
_DRIVE = re.compile(r"[A-Z]:[/\\]\w")


def find_uncompiled(
    program: Program, module: Module, message: str, mode: str | None = None
) -> Iterator[Finding]:
    facts = facts_of(program, module)
    regions = [r for r in steps_by_region(program, module) if any(s.forward_calls for s in r)]
    trainers = lightning_trainers(module, with_unpacking=bool(facts))
    arguments = training_arguments(module, with_unpacking=bool(facts))
    fits = module.calls_named("fit") if trainers or instantiated_trainer(program) else []
    if not (regions or fits or arguments) or is_compiled(program, module):
        return
    if mode is None and facts and (own := _own_switch(program, facts)):
        anchors = [*(steps[0].anchor for steps in regions), *(c.func for c in (*fits, *arguments))]
        yield Finding(
            module, anchors[0], message, own, WHOLE_STEP, not may_use_gpu(program, module)
        )
        return
    options = f"mode={quoted(module, mode)}" if mode else ""
    replays = mode in ("reduce-overhead", "max-autotune")
    # On a CPU it needs a C++ compiler, and gains less.
    marginal = not may_use_gpu(program, module) or (
        facts is None and _may_not_work(program, module)
    )
    for steps in regions:
        calls = [call for step in steps for call in step.forward_calls]
        if facts is None and _is_recurrent(program, module, calls[0]):
            continue
        if replays and (reason := _overwritten_outputs(steps, calls)):
            fix: Fix | Reason = reason
        elif facts is None:
            fix = _from_text(program, steps[0], calls, options)
        else:
            fix = _from_facts(facts, steps[0], calls, options)
        left = [call for call in calls if facts and facts.under(call, "second_derivative")]
        note = (
            f" The call on line {left[0].lineno} is left, as it needs a second derivative."
            if left and isinstance(fix, Fix)
            else ""
        )
        is_doubtful = facts is None and (
            any(_runs_on_the_host(program, module, call) for call in calls)
            or (isinstance(fix, Reason) and fix.code == "may_keep_graph")
        )
        # The wrapper that a step in a function needs is worth its clutter only if it gains.
        is_wrapped = facts is None and not _before_the_loop(steps[0], calls, options)
        yield Finding(
            module,
            calls[0],
            message + note,
            fix,
            WHOLE_STEP,
            marginal or is_doubtful,
            is_doubtful or is_wrapped,
        )
    for call in arguments:
        switches = {"torch_compile": "True"}
        switches |= {"torch_compile_mode": quoted(module, mode)} if mode else {}
        own = (
            None if mode else switched_option(program, module, call, "torch_compile", [False], True)
        )
        fix = own or with_options(module, call, **switches)
        yield Finding(module, call.func, message, fix, WHOLE_STEP, marginal)
    is_too_old = facts is None and program.analysis(Pins).is_older(module, LIGHTNING, (2, 0))
    for fit in [] if is_too_old else fits:
        if model := syntax.argument(fit, 0, "model"):  # Lightning unwraps it again for checkpoints
            torch = spell(module, "torch", fit)
            code = _compile_call(torch.code, module.source.segment(model), options)
            fix = Fix(replacements={model: code}, imports=torch.imports)
            yield Finding(module, fit.func, message, fix, WHOLE_STEP, marginal)


def why_absent(program: Program, facts: StepFacts) -> Reason:
    if facts.record.compiled or facts.has_gained("compile"):
        return because("already_compiled")
    if replays := facts.events("replay"):
        return because("already_graphed_at", place=replays[0].place)
    return why_no_step(program, facts) or because("no_module_called")


def is_compiled(program: Program, module: Module) -> bool:
    if (facts := facts_of(program, module)) is None:
        return program.any_related(module, _compiles)
    if facts.record.compiled or facts.events("replay") or facts.has_gained("compile"):
        return True
    # The script's own switch may have been turned on since the run.
    return any(
        isinstance(switched(program, where, guard, [True], False), Fix)
        for where, _, guard in _guards(program, facts)
    )


def has_own_switch(program: Program, facts: StepFacts) -> bool:
    return any(_keeps_the_keys(program, where, call) for where, call, _ in _guards(program, facts))


def _guards(program: Program, facts: StepFacts) -> Iterator[tuple[Module, ast.Call, ast.expr]]:
    """The script's own calls of `torch.compile`, each with the setting that decides if it runs."""
    for where in map(program.modules.__getitem__, facts.files):
        for call in where.calls_to("torch.compile"):
            if guard := guard_of(where, call, "compil"):
                yield where, call, guard


def _keeps_the_keys(program: Program, module: Module, call: ast.Call) -> bool:
    """A compiled model renames a checkpoint's entries, so the original must stay at hand."""
    model = syntax.variable(syntax.argument(call, 0, "model"))
    is_replaced = model in syntax.variables_written(module.statement_of(call))
    is_kept = any(syntax.variable(each.value) == model for each in module.nodes(ast.Assign))
    may_save_it = program.mentions(module, "state_dict") and "_orig_mod" not in module.source.text
    return not is_replaced or (is_kept and not may_save_it)


def _own_switch(program: Program, facts: StepFacts) -> Fix | Reason | None:
    for where, call, guard in _guards(program, facts):
        if not _keeps_the_keys(program, where, call):
            continue
        if own := switched(program, where, guard, [False], True):
            return own.in_file(where) if isinstance(own, Fix) else own
    return None


def _compiles(module: Module) -> bool:
    calls = module.calls_named("compile")
    callees = [
        module.callee(call) for call in calls if syntax.method_name(call) or module.callee(call)
    ]
    decorators = (d for f in module.nodes(ast.FunctionDef) for d in f.decorator_list)
    return (
        any(callee in (None, "torch.compile") for callee in callees)
        or any(module.qualified(node) == "torch.compile" for node in module.nodes(ast.Attribute))
        or any(module.qualified(decorator) == "torch.compile" for decorator in decorators)
        or not all(is_off(call, "torch_compile") for call in training_arguments(module))
        or module.mentions("CUDAGraph", "make_graphed_callables", "torch_xla")
    )


def _may_not_work(program: Program, module: Module) -> bool:
    """It leaves its own flag unused, DeepSpeed wraps its model, or Windows gives it no Triton."""
    flags = (syntax.string(name) for c in module.calls_named("add_argument") for name in c.args)
    has_flag = any("compile" in flag for flag in flags if flag)
    return has_flag or uses_deepspeed(module) or program.any_related(module, _has_windows_paths)


def _has_windows_paths(module: Module) -> bool:
    return any(_DRIVE.match(syntax.string(node) or "") for node in module.nodes(ast.Constant))


def _compile_call(torch: str, model: str, options: str) -> str:
    return f"{torch}.compile({', '.join(filter(None, [model, options]))})"


def _is_recurrent(program: Program, module: Module, call: ast.Call) -> bool:
    """The compiler does not enter torch's recurrent layers."""
    return any(
        where.mentions(*_RECURRENT) and called_name(where, inner) in _RECURRENT
        for where, inner in calls_among(parts_of(program, module, call.func))
    )


def _runs_on_the_host(program: Program, module: Module, call: ast.Call) -> bool:
    """The compiler stops at such code, and may compile again for each of its values."""
    return any(
        called_name(where, inner) in _ON_THE_HOST
        and getattr(where.function_of(inner), "name", "") == "forward"
        for where, inner in calls_among(parts_of(program, module, call.func))
    )


def _overwritten_outputs(steps: Sequence[Step], calls: Sequence[ast.Call]) -> Reason | None:
    """The modes that replay graphs reuse the memory of their outputs."""
    if len(calls) > 1 or not steps[0].is_only_backward:
        return because("outputs_overwritten")
    outputs = syntax.variables_written(steps[0].module.statement_of(calls[0]))
    for call in syntax.calls_in(steps[0].region):
        is_kept = (
            syntax.method_name(call) == "append" and syntax.variables_read(*call.args) & outputs
        )
        if is_kept and syntax.words_in(call).isdisjoint(_COPIES):
            return because("output_kept", line=call.lineno)
    return None


def _from_facts(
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


def _from_text(
    program: Program, step: Step, calls: Sequence[ast.Call], options: str
) -> Fix | Reason:
    module, model = step.module, calls[0].func
    for where, node in trail(program, module, model):
        if isinstance(node, ast.Call) and (name := called_name(where, node)) in _UNCOMPILABLE:
            return because("may_be_wrapped", name=name)
    # It may wrap a part of the model, as in `model.encoder = DataParallel(model.encoder)`.
    if program.any_related(module, Module.calls_named, "DataParallel"):
        return because("may_be_wrapped", name="DataParallel")
    for flag in ("create_graph", "retain_graph"):
        if program.any_related(module, Module.passes_flag, flag):
            return because("may_keep_graph", name=flag)
    return _before_the_loop(step, calls, options) or combined(
        _at_the_call(module, call, options) for call in calls
    )


def _before_the_loop(step: Step, calls: Sequence[ast.Call], options: str) -> Fix | None:
    """Before the outermost loop in which the callees stay the same."""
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
    """For a function or a method of the project's, other than a model's `forward`."""
    function = facts.function_called_by(call)
    if function is None or function.node.name != syntax.last_name(call.func):
        return None
    torch = spell(function.module, "torch", function.node)
    decorator = f"{torch.code}.compile" + (f"({options})" if options else "")
    fix = Fix(decorators={function.node: decorator}, imports=torch.imports)
    return fix.in_file(function.module)


def _at_the_call(module: Module, call: ast.Call, options: str) -> Fix:
    """For a step in a function, which has no loop to compile before.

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
