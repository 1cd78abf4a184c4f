"""Compiles the model for the training step alone.

The original stays as it is, so checkpoints keep their keys, and evaluation and generation, whose
shapes vary, do not compile again.
"""

import ast
from collections.abc import Iterator

from profine_ls.reading.frameworks import lightning_trainers, may_use_gpu, training_arguments
from profine_ls.reading.models import calls_among, parts_of
from profine_ls.reading.module import Module
from profine_ls.reading.origins import called_name, origin_calls, trail
from profine_ls.reading.program import Program
from profine_ls.reading.steps import Step, first_steps
from profine_ls.reading.syntax import (
    argument,
    calls_in,
    last_name,
    method_name,
    same,
    variable,
    variables_read,
    variables_written,
    words_in,
)
from profine_ls.reading.training import enclosing_loops
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, with_keywords
from profine_ls.rules.spelling import fresh_name, quoted, spell, text_of
from profine_ls.rules.switches import is_off

_UNCOMPILABLE = ("DataParallel", "script", "trace")
_COPIES = ("clone", "cpu", "float", "item", "tolist")
_RECURRENT = ("LSTM", "GRU", "RNN")


def find_uncompiled(
    program: Program, module: Module, message: str, mode: str | None = None
) -> Iterator[Finding]:
    steps = [step for step in first_steps(program, module) if step.model_calls]
    trainers, arguments = lightning_trainers(module), training_arguments(module)
    if not (steps or trainers or arguments) or program.any_related(module, _compiles):
        return
    options = f"mode={quoted(module, mode)}" if mode else ""
    replays = mode in ("reduce-overhead", "max-autotune")
    # On a CPU it needs a C++ compiler, and gains less.
    marginal = not may_use_gpu(program, module)
    for step in steps:
        if not _is_recurrent(program, step):
            fix = _obstacle(program, step, replays) or _fix(program, step, options)
            yield Finding(module, step.anchor, message, fix, WHOLE_STEP, marginal)
    for call in arguments:
        switches = {"torch_compile": "True"}
        switches |= {"torch_compile_mode": quoted(module, mode)} if mode else {}
        yield Finding(
            module, call.func, message, with_keywords(call, **switches), WHOLE_STEP, marginal
        )
    for fit in module.calls_named("fit") if trainers else []:
        if model := argument(fit, 0, "model"):  # Lightning unwraps it again for checkpoints
            torch = spell(module, "torch", fit)
            code = _compile_call(torch.code, module.source.segment(model), options)
            fix = Fix(replacements={model: code}, imports=torch.imports)
            yield Finding(module, fit.func, message, fix, WHOLE_STEP, marginal)


def _compiles(module: Module) -> bool:
    calls = module.calls_named("compile")
    callees = [module.callee(call) for call in calls if method_name(call) or module.callee(call)]
    decorators = (d for f in module.nodes(ast.FunctionDef) for d in f.decorator_list)
    return (
        any(callee in (None, "torch.compile") for callee in callees)
        or any(module.qualified(decorator) == "torch.compile" for decorator in decorators)
        or not all(is_off(call, "torch_compile") for call in training_arguments(module))
        or module.mentions("CUDAGraph", "GraphedStep", "make_graphed_callables", "torch_xla")
    )


def _compile_call(torch: str, model: str, options: str) -> str:
    return f"{torch}.compile({', '.join(filter(None, [model, options]))})"


def _is_recurrent(program: Program, step: Step) -> bool:
    """The compiler does not enter torch's recurrent layers."""
    parts = parts_of(program, step.module, step.model_calls[0].func)
    return any(
        where.mentions(*_RECURRENT) and called_name(where, call) in _RECURRENT
        for where, call in calls_among(parts)
    )


def _obstacle(program: Program, step: Step, replays: bool) -> str | None:
    module = step.module
    for where, node in trail(program, module, step.model_calls[0].func):
        if isinstance(node, ast.Call) and (name := called_name(where, node)) in _UNCOMPILABLE:
            return f"a model that went through {name} cannot be compiled"
    if program.any_related(module, Module.passes_flag, "create_graph"):
        return "the script uses create_graph=True, and compiled code has no second derivative"
    if program.any_related(module, Module.passes_flag, "retain_graph"):
        return "the script uses retain_graph=True, and compiled code reuses its buffers"
    if replays and (len(step.model_calls) > 1 or not step.is_only_backward):
        return "the step calls models several times, and a replay overwrites the earlier outputs"
    outputs = variables_written(module.statement_of(step.model_calls[0]))
    for call in calls_in(step.region) if replays else []:
        is_kept = method_name(call) == "append" and variables_read(*call.args) & outputs
        if is_kept and words_in(call).isdisjoint(_COPIES):
            return f"line {call.lineno} keeps an output, which the next replay overwrites"
    return None


def _fix(program: Program, step: Step, options: str) -> Fix | str:
    module, model = step.module, step.model_calls[0].func
    if last_name(model) == "self":
        return "the model runs its own training step"
    loops = [loop for loop in step.loops if variable(model) not in variables_written(loop)]
    if not loops:
        return _in_place(program, module, model, options)
    torch = spell(module, "torch", loops[-1])
    name = fresh_name(module, f"compiled_{last_name(model).lstrip('_')}", model)
    return Fix(
        before={
            loops[-1]: f"{name} = {_compile_call(torch.code, text_of(module, model), options)}"
        },
        replacements={call.func: name for call in step.model_calls if same(call.func, model)},
        imports=torch.imports,
    )


def _in_place(program: Program, module: Module, model: ast.expr, options: str) -> Fix | str:
    """For a step in a helper, where there is no loop to compile before."""
    if program.any_related(module, Module.calls_named, "generate", "sample"):
        return "generation would compile the model again for each length"
    match origin_calls(program, module, model):
        case [(where, creation)] if not enclosing_loops(where, creation):
            match statement := where.statement_of(creation):
                case ast.Assign(targets=[target]) if variable(target):
                    code = f"{text_of(where, target)}.compile({options})"
                    return Fix(after={statement: code}).in_file(where)
    return "the place where the model is created is not in view"
