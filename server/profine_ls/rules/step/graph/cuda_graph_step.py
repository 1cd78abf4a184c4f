"""Finds a step that spends its time launching kernels, and replays it as a CUDA graph."""

import ast
import contextlib
from collections.abc import Iterator, Sequence

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python import syntax
from profine_ls.analysis.python.assignment import read_before_assigned
from profine_ls.analysis.steps import Step, steps_in, update_calls
from profine_ls.records.profile import ProfileRecord
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Reason, Rule, because, combined
from profine_ls.rules.helper_files import with_helper
from profine_ls.rules.spelling import fresh_name
from profine_ls.rules.step.graph.extraction import decorator_of, extraction
from profine_ls.rules.step.graph.hazards import Unsuitable
from profine_ls.rules.step.graph.plan import Plan, plan_capture
from profine_ls.rules.switches.adam import fused, is_chosen_since

_MESSAGE = "The GPU waits for Python to launch each kernel; a CUDA graph replays the step."
_HELPER = "graphed_step"
_LAUNCH_BOUND = 0.2  # This is a share of the step.
_MAX_SHAPES = 8  # This equals the helper's MAX_GRAPHS.
_DISTRIBUTED = ("DistributedDataParallel", "FullyShardedDataParallel", "FSDPModule")


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    steps = [step for step in steps_in(facts, module) if step.forward or step.forward_calls]
    if not steps:
        return
    try:
        fix: Fix | Reason = _fix(facts, module, steps)
    except Unsuitable as obstacle:
        fix = obstacle.reason
    yield Finding(module, steps[0].anchor, _MESSAGE, fix, WHOLE_STEP)


def _no_effect(profile: ProfileRecord) -> Reason | None:
    if not profile.shows_bounds:  # Then only a trial can tell.
        return None
    costs = [line.bounds_ms for line in profile.lines]
    waiting = sum(cost.get("launch", 0.0) + cost.get("synchronization", 0.0) for cost in costs)
    is_bound = waiting >= _LAUNCH_BOUND * sum(line.cost_ms for line in profile.lines)
    return None if is_bound else because("not_launch_bound")


def _why_not(facts: StepFacts) -> Reason | None:
    return (
        because("already_graphed")
        if facts.events("replay") or facts.uses(_HELPER, "graphed_gradients")
        else None
    )


def _fix(facts: StepFacts, module: Module, steps: Sequence[Step]) -> Fix:
    models = facts.record.models
    if any(model.replicas > 1 or set(model.wrappers) & set(_DISTRIBUTED) for model in models):
        raise Unsuitable(because("several_gpus"))
    if any(map(_replays_already, facts.modules)):
        raise Unsuitable(because("compiled_graphs"))
    if facts.record.shapes > _MAX_SHAPES or facts.record.shapes == facts.record.steps > 2:
        raise Unsuitable(
            because(
                "too_many_shapes",
                line=steps[0].anchor.lineno,
                shapes=facts.record.shapes,
                steps=facts.record.steps,
            )
        )
    extractions = _Extractions(facts, module)
    for block, ends in _blocks(module, steps):
        extractions.add_block(block, ends)
    if not extractions.plans:
        raise extractions.obstacles[0]
    return combined([*extractions.fixes, _helper(facts, module, extractions.plans)])


def _blocks(module: Module, steps: Sequence[Step]) -> list[tuple[list[ast.stmt], list[ast.stmt]]]:
    """Return each block with forward passes, and its statements that hold the backward passes."""
    blocks: dict[ast.stmt, tuple[list[ast.stmt], list[ast.stmt]]] = {}
    for step in steps:
        block = module.block_of(
            step.forward[0] if step.forward else module.statement_of(step.backward)
        )
        end = next(statement for statement in block if module.is_within(step.backward, statement))
        blocks.setdefault(block[0], (block, []))[1].append(end)
    return list(blocks.values())


class _Extractions:
    """This captures the whole step if its optimizers allow it, or else forward and backward."""

    def __init__(self, facts: StepFacts, module: Module) -> None:
        self._facts, self._module = facts, module
        self.plans: list[Plan] = []
        self.fixes: list[Fix] = []
        self.obstacles: list[Unsuitable] = []
        self._names: list[str] = []

    def add_block(self, block: list[ast.stmt], ends: list[ast.stmt]) -> None:
        captured = (statement for plan in self.plans for statement in plan.captured)
        if any(self._module.is_within(block[0], statement) for statement in captured):
            return None
        with contextlib.suppress(Unsuitable):
            return self._add_whole_step(block, ends)
        start = 0
        for index, statement in enumerate(block):
            if self._updates_in(statement):
                self._add_gradients(block[start : index + 1], ends)
                start = index + 1
        return self._add_gradients(block[start:], ends)

    def _updates_in(self, statement: ast.stmt) -> list[ast.Call]:
        return update_calls(self._facts, statement)

    def _add_whole_step(self, block: list[ast.stmt], ends: list[ast.stmt]) -> None:
        last = next((s for s in block[block.index(ends[-1]) + 1 :] if self._updates_in(s)), None)
        statements = block[: block.index(last) + 1] if last else []
        updates = [(s, call) for s in statements for call in self._updates_in(s)]
        is_plain = all(
            call is getattr(s, "value", None)
            and syntax.method_name(call) == "step"
            and not call.args
            for s, call in updates
        )
        if not (updates and is_plain):
            raise Unsuitable(because("conditional_update"))
        fusing = _fused(self._facts, [call for _, call in updates])
        self._add(plan_capture(self._facts, self._module, statements, updates=True), fusing)

    def _add_gradients(self, statements: list[ast.stmt], ends: list[ast.stmt]) -> None:
        if (last := next((s for s in reversed(statements) if s in ends), None)) is None:
            return
        try:
            if self._updates_in(last):
                raise Unsuitable(because("backward_with_update", line=last.lineno))
            statements = statements[: statements.index(last) + 1]
            self._add(plan_capture(self._facts, self._module, statements, updates=False), Fix())
        except Unsuitable as obstacle:
            self.obstacles.append(obstacle)

    def _add(self, plan: Plan, preparations: Fix) -> None:
        _require_own_graph(self._facts, plan)
        stem = "train_step" if plan.updates else "compute_gradients"
        methods = [stem] if self._module.methods_named(stem) else []
        name = fresh_name(self._module, stem, plan.captured[0], [*self._names, *methods])
        self.fixes.append(extraction(self._facts, plan, name) | preparations)
        self.plans.append(plan)
        self._names.append(name)


def _require_own_graph(facts: StepFacts, plan: Plan) -> None:
    """Raise Unsuitable if an autograd graph would pass into the capture or out of it."""
    module, first, last = plan.module, plan.captured[0], plan.captured[-1]
    variables = facts.variables(module.scope_of(first))
    steps = [
        s for s in steps_in(facts, module) if module.scope_of(s.backward) is module.scope_of(first)
    ]
    others = [s for s in steps if not any(module.is_within(s.backward, c) for c in plan.captured)]
    for other in others:
        parts = [*other.forward, module.statement_of(other.backward)]
        is_later = other.backward.lineno > last.lineno
        earlier, later = (plan.captured, parts) if is_later else (parts, plan.captured)
        for read in read_before_assigned(later):
            name, user = syntax.variable(read) or "", module.parent(read)
            has_graph = name not in variables or variables[name].kind == "differentiable"
            is_detached = getattr(user, "attr", None) in ("detach", "data", "shape", "size")
            if name in syntax.variables_written(*earlier) and has_graph and not is_detached:
                raise Unsuitable(because("graph_crosses_update", name=name, line=read.lineno))


def _replays_already(module: Module) -> bool:
    modes = (syntax.string(syntax.keyword(call, "mode")) for call in module.calls_named("compile"))
    return any(mode in ("reduce-overhead", "max-autotune") for mode in modes)


def _fused(facts: StepFacts, updates: list[ast.Call]) -> Fix:
    """Make the optimizers fused Adam, the only kind whose learning rate can change in a replay."""
    events = [event for update in updates for event in facts.under(update, "update")]
    stepped = (event.subject for event in events)
    known = [facts.record.optimizers[number] for number in stepped if number is not None]
    is_steady = all(o.from_torch and o.name in ("Adam", "AdamW") and o.steady for o in known)
    is_own = all(event.site.node in updates and event.direct for event in events)
    if not (is_steady and is_own):
        raise Unsuitable(because("optimizer_not_capturable"))
    fixes = {}
    for seen in (optimizer for optimizer in known if "fused" not in optimizer.options):
        calls = facts.building_calls(seen) if seen.direct and seen.fusable else []
        if not calls or seen.options or syntax.keyword(calls[-1].node, "foreach"):
            raise Unsuitable(because("optimizer_not_fusable"))
        where, call = calls[-1]
        fix = Fix() if is_chosen_since(facts, where, call) else fused(facts, where, call, seen)
        if isinstance(fix, Reason):
            raise Unsuitable(because("optimizer_not_fusable"))
        fixes[call] = fix.in_file(where)
    return combined(fixes.values())


def _helper(facts: StepFacts, module: Module, plans: Sequence[Plan]) -> Fix:
    fix = with_helper(facts.program, module, _HELPER, map(decorator_of, plans))
    if isinstance(fix, Reason):
        raise Unsuitable(fix)
    return fix


RULES = [Rule("cuda_graph_step", find, _why_not, _no_effect)]
