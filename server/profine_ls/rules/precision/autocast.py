"""When a forward pass can run under autocast, and how it is put there."""

import ast
from collections.abc import Sequence

from profine_ls.analysis.calls import CallGraph
from profine_ls.analysis.facts import StepFacts, facts_of
from profine_ls.analysis.frameworks import (
    lightning_trainers,
    may_use_gpu,
    on_gpu,
    training_arguments,
)
from profine_ls.analysis.python.syntax import calls_in, keyword, method_name, receiver, words_in
from profine_ls.analysis.steps import Step, steps_by_region
from profine_ls.rules.base import Fix, Module, Program, Reason, because, combined
from profine_ls.rules.precision.half_results import unsafe_results
from profine_ls.rules.spelling import fresh_name, operand, quoted, spell, text_of
from profine_ls.rules.switches import is_off, trains_in_double, why_no_step, with_block

_DECIDED = ("autocast", "GradScaler", "amp", "bfloat16", "float16", "Accelerator", "Fabric")
_NEED_FLOAT32 = ("BCELoss", "binary_cross_entropy", "fft")
# What our own edits write.
_MARKS = ("autocast(", "bf16", "fp16", "16-mixed")


def has_ampere(torch: str) -> str:
    return f"{torch}.cuda.is_available() and {torch}.cuda.get_device_capability()[0] >= 8"


def is_mixed(program: Program, module: Module) -> bool:
    if facts := facts_of(program, module):
        return _why_not_float32(facts) is not None
    return program.mentions(module, *_DECIDED) or program.any_related(module, _chooses_precision)


def why_absent(program: Program, facts: StepFacts) -> Reason:
    return _why_not_float32(facts) or why_no_step(program, facts) or because("no_gpu_named")


def float32_regions(program: Program, module: Module) -> list[list[Step]]:
    """The steps of each loop or function."""
    regions = [
        [step for step in steps if step.forward or step.forward_calls]
        for steps in steps_by_region(program, module)
    ]
    if not any(regions) or is_mixed(program, module) or not may_use_gpu(program, module):
        return []
    return [steps for steps in regions if steps and not trains_in_double(program, steps[0])]


def float32_trainers(program: Program, module: Module) -> list[ast.Call]:
    is_known = facts_of(program, module) is not None
    return _in_float32(program, module, lightning_trainers(module, with_unpacking=is_known))


def float32_arguments(program: Program, module: Module) -> list[ast.Call]:
    is_known = facts_of(program, module) is not None
    return _in_float32(program, module, training_arguments(module, with_unpacking=is_known))


def in_float32_where_needed(program: Program, module: Module) -> Fix | Reason:
    """Binary cross-entropy refuses autocast, and needs probabilities that do not round to 1."""
    if (facts := facts_of(program, module)) is None:
        names = (name for name in _NEED_FLOAT32 if program.mentions(module, name))
        return next((because("refuses_half", name=name) for name in names), Fix())
    losses, sigmoids = facts.events("probabilities"), facts.events("sigmoid")
    if losses and not (sigmoids and all(event.direct for event in sigmoids)):
        return because("loss_takes_probabilities", place=losses[0].place)
    fixes = []
    for where, call in (event.site for event in sigmoids):
        logits = call.args[0] if isinstance(call, ast.Call) and call.args else receiver(call)
        if logits is not None:
            widened = Fix(replacements={logits: f"{operand(where, logits)}.float()"})
            fixes.append(widened.in_file(where))
    for where, loss in (event.site for event in losses):
        torch = spell(where, "torch", loss)
        manager = f"{torch.code}.autocast({quoted(where, 'cuda')}, enabled=False)"
        wraps = with_block([where.statement_of(loss)], manager)
        fixes.append(Fix(wraps=wraps, imports=torch.imports).in_file(where))
    return combined(fixes)


def under_autocast(program: Program, steps: Sequence[Step], manager: str) -> Fix | Reason:
    """Puts each forward pass in a block, and leaves the backward passes outside."""
    module = steps[0].module
    exceptions = in_float32_where_needed(program, module)
    if isinstance(exceptions, Reason):
        return exceptions
    own = exceptions.elsewhere.get(module, Fix())
    forward = [statement for step in steps for statement in step.forward]
    for (refusing,) in own.wraps:
        if refusing in forward or any(module.is_within(s.backward, refusing) for s in steps):
            return because("loss_refuses_autocast", line=refusing.lineno)
    results = results_in_float32(program, steps)
    if isinstance(results, Reason):
        return results
    fixes, names = [exceptions, results], list[str]()
    for step in steps:
        block, statement = f"with {manager}:\n    ...", module.statement_of(step.backward)
        if loss := _computed_loss(step):
            names.append(fresh_name(module, "loss", loss, taken=names))
            line = f"{names[-1]} = {text_of(module, loss)}"
            fixes.append(Fix(replacements={loss: names[-1]}))
            if step.forward and _follows(module, statement, step.forward[-1]):
                block += f"\n    {line}"
            else:
                fixes.append(Fix(before={statement: f"with {manager}:\n    {line}"}))
        if step.forward:
            fixes.append(Fix(wraps={tuple(step.forward): block}))
    return combined(fixes)


def results_in_float32(program: Program, steps: Sequence[Step]) -> Fix | Reason:
    """Casts back the results whose later use half precision would break."""
    module = steps[0].module
    facts, graph = facts_of(program, module), program.analysis(CallGraph)
    reached = (code for s in steps for part in s.forward for _, code in graph.reached(module, part))
    if facts is None and "numpy" in words_in(*reached):
        return because("numpy_in_forward")
    variables = facts.variables(module.scope_of(steps[0].backward)) if facts else {}
    casts = {}
    for step in steps:
        unsafe = unsafe_results(program, step, steps) if step.forward else {}
        for name, reason in unsafe.items():
            if name not in variables or variables[name].kind != "differentiable":
                return reason
        if unsafe:
            casts[step.forward[-1]] = "\n".join(f"{name} = {name}.float()" for name in unsafe)
    return Fix(after=casts)


def needs_proof(steps: Sequence[Step]) -> bool:
    """Tensors pass between several blocks, or a statement is taken apart."""
    return len(steps) > 1 or not steps[0].is_only_backward or _computed_loss(steps[0]) is not None


def _why_not_float32(facts: StepFacts) -> Reason | None:
    if events := facts.events("autocast"):
        return because("already_autocast", place=events[0].place)
    if any(map(facts.has_gained, _MARKS)):
        return because("edited_since_profile")
    dtypes = {dtype for model in facts.trained_models for dtype in model.dtypes}
    return because("model_dtype", dtype=min(dtypes)) if dtypes and "float32" not in dtypes else None


def _in_float32(program: Program, module: Module, calls: list[ast.Call]) -> list[ast.Call]:
    if facts := facts_of(program, module):
        return [] if _why_not_float32(facts) else on_gpu(calls)
    return [call for call in on_gpu(calls) if not _sets_precision(call)]


def _computed_loss(step: Step) -> ast.expr | None:
    """The part of the backward statement that still belongs to the forward pass."""
    loss = step.loss
    if isinstance(loss, ast.Call) and method_name(loss) == "scale" and loss.args:
        loss = loss.args[0]
    is_computed = any(call.args for call in calls_in(loss)) and loss is not step.backward
    return loss if is_computed or not step.forward else None


def _follows(module: Module, statement: ast.stmt, earlier: ast.stmt) -> bool:
    block = module.block_of(statement)
    return earlier in block and block.index(earlier) + 1 == block.index(statement)


def _chooses_precision(module: Module) -> bool:
    trainers = [*lightning_trainers(module), *training_arguments(module)]
    return bool(module.calls_named("half")) or any(map(_sets_precision, trainers))


def _sets_precision(call: ast.Call) -> bool:
    precision = keyword(call, "precision")
    is_full = precision is None or getattr(precision, "value", None) in (32, "32", "32-true")
    return not (is_full and all(is_off(call, name) for name in ("bf16", "fp16", "plugins")))
