"""Decides whether a forward pass can run under autocast, and puts it there."""

import ast
from collections.abc import Iterator, Sequence
from functools import partial

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.program import Located
from profine_ls.analysis.python.syntax import (
    attributes_in,
    calls_in,
    keyword,
    method_name,
    receiver,
    simple_statements,
    variable,
    variables_read,
    variables_written,
)
from profine_ls.analysis.steps import Step, steps_by_region
from profine_ls.rules.base import Fix, Module, Reason, because, combined, with_block
from profine_ls.rules.options import gpu_test
from profine_ls.rules.own_switches import setting_that_guards, switched
from profine_ls.rules.spelling import fresh_name, operand, quoted, spell, text_of
from profine_ls.settings.tables import GpuKind

# After any of these, a value is no longer in half precision.
_WIDENING = {"argmax", "double", "eq", "float", "item", "shape", "size", "tolist", "type_as"}


def why_not_float32(facts: StepFacts) -> Reason | None:
    if events := facts.events("autocast"):
        return because("already_autocast", place=events[0].place)
    dtypes = {dtype for model in facts.trained_models for dtype in model.dtypes}
    return because("model_dtype", dtype=min(dtypes)) if dtypes and "float32" not in dtypes else None


def forward_regions(facts: StepFacts, module: Module) -> list[list[Step]]:
    """Return the steps that have a forward pass, by loop or function."""
    regions = (
        [s for s in steps if s.forward or s.forward_calls]
        for steps in steps_by_region(facts, module)
    )
    return list(filter(None, regions))


def own_autocast_switch(facts: StepFacts, dtype: str, only_on: GpuKind) -> Fix | Reason | None:
    """Turn on the project's own setting, such as `--amp`, if that gives autocast this dtype."""
    for where, setting in _autocast_settings(facts, dtype):
        own = switched(
            facts.program, where, setting, [False], True, partial(gpu_test, kind=only_on)
        )
        if own:
            return own.in_file(where) if isinstance(own, Fix) else own
    return None


def why_mixed_already(facts: StepFacts) -> Reason | None:
    """Return why autocast is not needed, which an edit since the run may have turned on."""
    tests = facts.uses("is_available", "get_device_capability")
    has_setting = any(_autocast_settings(facts, "float16")) or any(
        _autocast_settings(facts, "bfloat16")
    )
    is_edited = has_setting and any(facts.is_new(*test) for test in tests)
    return because("edited_since_profile") if is_edited else why_not_float32(facts)


def _autocast_settings(facts: StepFacts, dtype: str) -> Iterator[Located[ast.expr]]:
    for where in facts.modules:
        for call in where.calls_named("autocast"):
            is_bfloat16 = "bfloat16" in attributes_in(call)
            setting = keyword(call, "enabled") or setting_that_guards(where, call)
            if (
                setting
                and not isinstance(setting, ast.Constant)
                and is_bfloat16 == (dtype == "bfloat16")
            ):
                yield Located(where, setting)


def in_float32_where_needed(facts: StepFacts) -> Fix | Reason:
    """Keep binary cross-entropy and its sigmoid in float32.

    It refuses autocast, and needs probabilities that do not round to 1.
    """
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


def under_autocast(facts: StepFacts, steps: Sequence[Step], manager: str) -> Fix | Reason:
    """Put each forward pass in a block, and leaves the backward passes outside."""
    module = steps[0].module
    exceptions = in_float32_where_needed(facts)
    if isinstance(exceptions, Reason):
        return exceptions
    own = exceptions.elsewhere.get(module, Fix())
    forward = [statement for step in steps for statement in step.forward]
    for (refusing,) in own.wraps:
        if refusing in forward or any(module.is_within(s.backward, refusing) for s in steps):
            return because("loss_refuses_autocast", line=refusing.lineno)
    fixes, names = [exceptions, results_in_float32(facts, steps)], list[str]()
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


def results_in_float32(facts: StepFacts, steps: Sequence[Step]) -> Fix:
    """Cast back the results that later code uses, since NumPy and running sums need float32."""
    module = steps[0].module
    scope = module.scope_of(steps[0].backward)
    covered = [part for s in steps for part in (*s.forward, module.statement_of(s.backward))]
    outside = [
        statement
        for statement in simple_statements(scope)
        if module.scope_of(statement) is scope and not _widens(statement)
        if not any(module.is_within(statement, part) for part in covered)
    ]
    casts, variables = {}, facts.variables(scope)
    for step in (step for step in steps if step.forward):
        results = variables_written(*step.forward) & variables.keys() - {variable(step.loss)}
        later = (
            s
            for s in outside
            if step.forward[-1].lineno < s.lineno and module.is_within(s, step.region)
        )
        used = sorted(results & variables_read(*later))
        if lines := [f"{n} = {n}.float()" for n in used if variables[n].kind == "differentiable"]:
            casts[step.forward[-1]] = "\n".join(lines)
    return Fix(after=casts)


def is_one_plain_pass(step: Step) -> bool:
    return step.is_only_backward and _computed_loss(step) is None


def _widens(statement: ast.stmt) -> bool:
    compares = any(isinstance(node, ast.Compare) for node in ast.walk(statement))
    return compares or not _WIDENING.isdisjoint(attributes_in(statement))


def _computed_loss(step: Step) -> ast.expr | None:
    """Return the part of the backward statement that still belongs to the forward pass."""
    loss = step.loss
    if isinstance(loss, ast.Call) and method_name(loss) == "scale" and loss.args:
        loss = loss.args[0]
    is_computed = any(call.args for call in calls_in(loss)) and loss is not step.backward
    return loss if is_computed or not step.forward else None


def _follows(module: Module, statement: ast.stmt, earlier: ast.stmt) -> bool:
    block = module.block_of(statement)
    return earlier in block and block.index(earlier) + 1 == block.index(statement)
