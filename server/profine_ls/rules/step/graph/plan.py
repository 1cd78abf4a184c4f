"""Divides a run of statements into what a CUDA graph captures, and what goes before or after it.

A statement changes its place only if neither it nor those that it passes can tell.
"""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.loops import Loop
from profine_ls.analysis.python.syntax import (
    attributes_in,
    calls_in,
    last_name,
    method_name,
    receiver,
    variable,
    variables_read,
    variables_written,
)
from profine_ls.analysis.steps import backward_calls, runs_a_model, update_calls
from profine_ls.rules.base import Fix, Module, because
from profine_ls.rules.lints.create_on_device import created_on_device
from profine_ls.rules.spelling import fresh_name
from profine_ls.rules.step.graph.hazards import Hazard, Unsuitable, hazards_in
from profine_ls.rules.step.graph.variables import varying_in
from profine_ls.rules.step.reads.host_reads import host_read

_ON_GRADIENTS = {"zero_grad", "clip_grad_norm_", "clip_grad_norm", "clip_grad_value_"}


_ON_PARAMETERS = {"get_last_lr", "param_groups", "parameters", "state_dict", "step", "weight"}


@dataclass
class Plan:
    module: Module
    updates: bool  # The optimizers are captured too.
    captured: list[ast.stmt] = field(default_factory=list)
    hoisted: list[ast.stmt] = field(default_factory=list)  # These run before the graph.
    # A statement reads these tensors after the replay, but they are computed in its old place.
    kept_values: dict[ast.stmt, dict[ast.expr, str]] = field(default_factory=dict)
    preparations: Fix = field(default_factory=Fix)


def plan_capture(
    facts: StepFacts, module: Module, statements: Sequence[ast.stmt], updates: bool
) -> Plan:
    """Plan the capture of statements that end with a backward pass or an update.

    Those before the first model stay where they are.
    """
    return _Planner(facts, module, updates).plan(statements)


class _Planner:
    def __init__(self, facts: StepFacts, module: Module, updates: bool) -> None:
        self._facts, self._module = facts, module
        self._plan = Plan(module, updates)

    def plan(self, statements: Sequence[ast.stmt]) -> Plan:
        needed = self._needed(statements)
        start = next((s for s in statements if s in needed and self._computes(s)), None)
        if start is None:
            raise Unsuitable(because("forward_elsewhere", line=statements[-1].lineno))
        span = list(statements[statements.index(start) :])
        needed = self._needed(span)
        for position, statement in enumerate(span):
            self._require_no_exit(statement)
            later = [other for other in span[position + 1 :] if other in needed]
            if statement in needed:
                self._capture_or_hoist(statement, span[:position])
            else:
                self._move_behind(statement, later, span)
        return self._plan

    def _needed(self, statements: Sequence[ast.stmt]) -> set[ast.stmt]:
        needed, wanted = set(), set[str]()
        for statement in reversed(statements):
            if self._trains(statement) or self._changes(statement) & wanted:
                needed.add(statement)
                wanted |= variables_read(statement)
        return needed

    def _trains(self, statement: ast.stmt) -> bool:
        """Tell whether the statement may act on a model, on gradients or on the autograd graph."""
        where = self._facts, statement
        return bool(
            runs_a_model(*where)
            or backward_calls(*where)
            or update_calls(*where)
            or any(last_name(call.func) in _ON_GRADIENTS for call in calls_in(statement))
            or (isinstance(statement, ast.Expr) and _changed_in_place(statement))
            or self._facts.under(statement, "in_place")
        )

    def _computes(self, statement: ast.stmt) -> bool:
        is_recorded = self._facts.under(statement, "differentiable")
        return bool(is_recorded) or runs_a_model(self._facts, statement)

    def _changes(self, statement: ast.stmt) -> set[str]:
        changed = variables_written(statement) | _changed_in_place(statement)
        if self._facts.under(statement, "in_place"):  # This may happen inside a helper.
            variables = self._facts.variables(self._module.scope_of(statement))
            read = variables_read(statement) & variables.keys()
            changed |= {name for name in read if variables[name].kind == "differentiable"}
        return changed

    def _require_no_exit(self, statement: ast.stmt) -> None:
        for node in ast.walk(statement):
            loops = (a for a in self._module.ancestors(node) if isinstance(a, Loop))
            is_local = any(self._module.is_within(loop, statement) for loop in loops)
            # Raising after the backward pass instead of before it leaves the same weights.
            if (
                isinstance(node, ast.Return | ast.Yield | ast.YieldFrom | ast.Await)
                or (isinstance(node, ast.Break | ast.Continue) and not is_local)
                or (isinstance(node, ast.Raise | ast.Assert) and self._plan.updates)
            ):
                raise Unsuitable(because("early_exit", line=node.lineno))

    def _capture_or_hoist(self, statement: ast.stmt, earlier: Sequence[ast.stmt]) -> None:
        cures, obstacle = Fix(), varying_in(self._facts, self._module, statement, self._own())
        for hazard in hazards_in(self._facts, self._module, statement):
            if cure := self._cure(hazard, statement):
                cures |= cure
            elif obstacle is None:
                obstacle = hazard.reason
        if obstacle is None:
            self._plan.captured.append(statement)
            self._plan.preparations |= cures
        elif self._can_go_first(statement, [s for s in earlier if s not in self._plan.hoisted]):
            self._plan.hoisted.append(statement)
        else:
            raise Unsuitable(obstacle)

    def _own(self) -> set[str]:
        return variables_written(*self._plan.captured)

    def _cure(self, hazard: Hazard, statement: ast.stmt) -> Fix | None:
        """Return a fix that creates on the device a tensor that the model fills on the host."""
        where = hazard.module
        calls = (outer for outer in where.ancestors(hazard.node) if isinstance(outer, ast.Call))
        fix = next(filter(None, (created_on_device(where, call) for call in calls)), None)
        is_elsewhere = not where.is_within(hazard.node, statement)
        return fix.in_file(where) if isinstance(fix, Fix) and is_elsewhere else None

    def _can_go_first(self, statement: ast.stmt, passed: Sequence[ast.stmt]) -> bool:
        facts = self._facts
        if (
            self._computes(statement)
            or backward_calls(facts, statement)
            or update_calls(facts, statement)
        ):
            return False
        has_trained = any(backward_calls(facts, other) for other in passed)
        if has_trained and (self._trains(statement) or self._uses_parameters(statement)):
            return False
        changed = {name for other in passed for name in self._changes(other)}
        used = changed | variables_read(*passed)
        return changed.isdisjoint(variables_read(statement)) and used.isdisjoint(
            self._changes(statement)
        )

    def _move_behind(
        self, statement: ast.stmt, later: Sequence[ast.stmt], span: Sequence[ast.stmt]
    ) -> None:
        line, where = statement.lineno, (self._facts, self._module)
        changed = {name for other in later for name in self._changes(other)}
        changed |= _sharing_memory(changed & _changed_in_place(*later), span)
        is_stale = not changed.isdisjoint(variables_read(statement) | self._changes(statement))
        sees_update = self._plan.updates and self._uses_parameters(statement)
        if not (is_stale or sees_update or "grad" in attributes_in(statement)):
            return
        is_plain = isinstance(statement, ast.Assign) and not any(hazards_in(*where, statement))
        if is_plain and variables_read(statement).isdisjoint(self._set_outside(statement, span)):
            self._capture_or_hoist(statement, span[: span.index(statement)])
        elif sees_update or "grad" in attributes_in(statement):
            raise Unsuitable(because("uses_parameters_midway", line=line))
        elif values := self._values_to_keep(statement, changed, span):
            self._plan.kept_values[statement] = values
        else:
            raise Unsuitable(because("value_changes_later", line=line))

    def _set_outside(self, statement: ast.stmt, span: Sequence[ast.stmt]) -> set[str]:
        """Return the variables set by the statement, or by earlier ones that follow the replay."""
        inside = (*self._plan.captured, *self._plan.hoisted)
        earlier = (other for other in span[: span.index(statement)] if other not in inside)
        return variables_written(*earlier) | variables_written(statement) - self._own()

    def _uses_parameters(self, statement: ast.stmt) -> bool:
        if self._facts.under(statement, "parameter"):
            return True
        variables = self._facts.variables(self._module.scope_of(statement))
        names = variables_read(statement)
        holds = any(variables[name].has_parameters for name in names & variables.keys() - {"self"})
        return holds or not _ON_PARAMETERS.isdisjoint(attributes_in(statement))

    def _values_to_keep(
        self, statement: ast.stmt, changed: set[str], span: Sequence[ast.stmt]
    ) -> dict[ast.expr, str] | None:
        """Name the tensors that stay in the graph, such as the mean in `output.mean().item()`."""
        module = self._module
        reads = filter(None, (host_read(self._facts, module, c) for c in calls_in(statement)))
        tensors = [read.tensor for read in reads if variables_read(read.tensor) & changed]
        uses = (node for node in ast.walk(statement) if variable(node) in changed)
        if (
            hasattr(statement, "body")
            or not all(any(module.is_within(use, tensor) for tensor in tensors) for use in uses)
            or variables_read(*tensors) & self._set_outside(statement, span)
        ):
            return None
        match statement, tensors:
            case ast.Assign(targets=[ast.Name(id=name)]), [tensor]:
                return {tensor: name}
        names = [name for values in self._plan.kept_values.values() for name in values.values()]
        for tensor in tensors:
            names.append(
                fresh_name(
                    module,
                    f"{min(variables_read(tensor) & changed).rpartition('.')[2]}_value",
                    tensor,
                    names,
                )
            )
        return dict(zip(tensors, names[-len(tensors) :], strict=True))


def _changed_in_place(*statements: ast.stmt) -> set[str]:
    """Return the variables that are changed as in `x.div_(2)`, `x /= 2` or `x[0] = 2`."""
    changed: list[ast.AST | None] = []
    for node in (node for statement in statements for node in ast.walk(statement)):
        if (method_name(node) or "").endswith("_"):
            changed.append(receiver(node))
        elif isinstance(node, ast.AugAssign):
            changed.append(node.target)
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            changed.append(node.value)
    return {name for node in changed if (name := _viewed(node))}


def _viewed(node: ast.AST | None) -> str | None:
    """Return the variable whose memory `x.data[0].view(-1)` may share."""
    match node:
        case ast.Subscript(value=inner) | ast.Attribute(inner, "data" | "T"):
            return _viewed(inner)
        case ast.Call(func=ast.Attribute(value=inner)):
            return _viewed(inner)
    return variable(node)


def _sharing_memory(names: set[str], span: Sequence[ast.stmt]) -> set[str]:
    shared = set(names)
    for statement in (*span, *reversed(span)):
        if isinstance(statement, ast.Assign) and (source := _viewed(statement.value)):
            related = {source, *variables_written(statement)}
            if related & shared:
                shared |= related
    return shared
