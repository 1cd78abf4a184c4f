"""A step that spends its time launching kernels, and could be replayed instead."""

import ast
import contextlib
from collections.abc import Iterator, Sequence

from profine_ls.analysis.facts import StepFacts, facts_of
from profine_ls.analysis.frameworks import may_use_gpu
from profine_ls.analysis.origins import origin_calls
from profine_ls.analysis.python import syntax
from profine_ls.analysis.python.assignment import read_before_assigned
from profine_ls.analysis.steps import Step, steps_in, update_calls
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
    combined,
)
from profine_ls.rules.compiler.graph.extraction import decorator_of, extraction
from profine_ls.rules.compiler.graph.hazards import Unsuitable
from profine_ls.rules.compiler.graph.plan import Plan, plan_capture
from profine_ls.rules.helper_files import with_helper
from profine_ls.rules.optimizer import fused_adamw
from profine_ls.rules.optimizer.adam import adam_calls
from profine_ls.rules.spelling import fresh_name
from profine_ls.rules.switches import why_no_step

_MESSAGE = "The GPU waits for Python to launch each kernel; a CUDA graph replays the step."
_HELPER = "graphed_step"
_LAUNCH_BOUND = 0.2  # of the step
_MAX_SHAPES = 8  # the helper's MAX_GRAPHS
_DISTRIBUTED = ("DistributedDataParallel", "FullyShardedDataParallel", "FSDPModule", "fully_shard")


def find(program: Program, module: Module) -> Iterator[Finding]:
    steps = [step for step in steps_in(program, module) if step.forward or step.forward_calls]
    if not steps or _has_graphs(program, module) or not may_use_gpu(program, module):
        return
    try:
        fix: Fix | Reason = _fix(program, module, steps)
    except Unsuitable as obstacle:
        fix = obstacle.reason
    is_due = program.profile is not None and _no_effect(program.profile) is None
    yield Finding(module, steps[0].anchor, _MESSAGE, fix, WHOLE_STEP, not is_due, needs_proof=True)


def _no_effect(profile: ProfileRecord) -> Reason | None:
    if not profile.shows_bounds:  # Then only a trial can tell.
        return None
    costs = [line.bounds_ms for line in profile.lines]
    waiting = sum(cost.get("launch", 0.0) + cost.get("synchronization", 0.0) for cost in costs)
    is_bound = waiting >= _LAUNCH_BOUND * sum(line.cost_ms for line in profile.lines)
    return None if is_bound else because("not_launch_bound")


def _why_absent(program: Program, facts: StepFacts) -> Reason:
    if facts.events("replay") or facts.has_gained(_HELPER):
        return because("already_graphed")
    return why_no_step(program, facts) or because("no_gpu_named")


def _has_graphs(program: Program, module: Module) -> bool:
    if facts := facts_of(program, module):
        return bool(facts.events("replay")) or program.mentions(module, _HELPER)
    return program.mentions(module, "CUDAGraph", _HELPER)


def _fix(program: Program, module: Module, steps: Sequence[Step]) -> Fix:
    _require_one_device(program, module)
    if program.any_related(module, _replays_already):
        raise Unsuitable(because("compiled_graphs"))
    facts = facts_of(program, module)
    if facts and (
        facts.record.shapes > _MAX_SHAPES or facts.record.shapes == facts.record.steps > 2
    ):
        raise Unsuitable(
            because(
                "too_many_shapes",
                line=steps[0].anchor.lineno,
                shapes=facts.record.shapes,
                steps=facts.record.steps,
            )
        )
    extractions = _Extractions(program, module)
    for block, ends in _blocks(module, steps):
        extractions.add_block(block, ends)
    if not extractions.plans:
        raise extractions.obstacles[0]
    return combined([*extractions.fixes, _helper(program, module, extractions.plans)])


def _blocks(module: Module, steps: Sequence[Step]) -> list[tuple[list[ast.stmt], list[ast.stmt]]]:
    """Each block that holds forward passes, with its statements that hold their backward passes."""
    blocks: dict[ast.stmt, tuple[list[ast.stmt], list[ast.stmt]]] = {}
    for step in steps:
        block = module.block_of(
            step.forward[0] if step.forward else module.statement_of(step.backward)
        )
        end = next(statement for statement in block if module.is_within(step.backward, statement))
        blocks.setdefault(block[0], (block, []))[1].append(end)
    return list(blocks.values())


class _Extractions:
    """The whole step where its optimizers can be captured, or else forward and backward."""

    def __init__(self, program: Program, module: Module) -> None:
        self._program, self._module = program, module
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
        return update_calls(self._program, self._module, statement)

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
        fused = combined(_fused(self._program, self._module, call) for _, call in updates)
        self._add(plan_capture(self._program, self._module, statements, updates=True), fused)

    def _add_gradients(self, statements: list[ast.stmt], ends: list[ast.stmt]) -> None:
        if (last := next((s for s in reversed(statements) if s in ends), None)) is None:
            return
        try:
            if self._updates_in(last):
                raise Unsuitable(because("backward_with_update", line=last.lineno))
            statements = statements[: statements.index(last) + 1]
            self._add(plan_capture(self._program, self._module, statements, updates=False), Fix())
        except Unsuitable as obstacle:
            self.obstacles.append(obstacle)

    def _add(self, plan: Plan, preparations: Fix) -> None:
        _require_own_graph(self._program, plan)
        stem = "train_step" if plan.updates else "compute_gradients"
        methods = [name for name in (stem,) if self._program.mentions(self._module, name)]
        name = fresh_name(self._module, stem, plan.captured[0], [*self._names, *methods])
        self.fixes.append(extraction(self._program, plan, name) | preparations)
        self.plans.append(plan)
        self._names.append(name)


def _require_own_graph(program: Program, plan: Plan) -> None:
    """No autograd graph can pass into a capture or out of it."""
    module, first, last = plan.module, plan.captured[0], plan.captured[-1]
    facts = facts_of(program, module)
    variables = facts.variables(module.scope_of(first)) if facts else {}
    steps = [
        s
        for s in steps_in(program, module)
        if module.scope_of(s.backward) is module.scope_of(first)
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


def _require_one_device(program: Program, module: Module) -> None:
    if facts := facts_of(program, module):
        models = facts.record.models
        is_spread = any(m.replicas > 1 or set(m.wrappers) & set(_DISTRIBUTED) for m in models)
    else:
        is_spread = program.mentions(module, *_DISTRIBUTED)
    if is_spread:
        raise Unsuitable(because("several_gpus"))


def _replays_already(module: Module) -> bool:
    modes = (syntax.string(syntax.keyword(call, "mode")) for call in module.calls_named("compile"))
    return any(mode in ("reduce-overhead", "max-autotune") for mode in modes)


def _fused(program: Program, module: Module, update: ast.Call) -> Fix:
    """Only fused Adam takes its learning rate as a tensor, and its other settings stay frozen."""
    if facts := facts_of(program, module):
        known = facts.record.optimizers
        is_steady = all(o.from_torch and o.name in ("Adam", "AdamW") and o.steady for o in known)
        is_own = all(e.site.node is update and e.direct for e in facts.under(update, "update"))
        unfused = [optimizer for optimizer in known if "fused" not in optimizer.options]
        made = [call for optimizer in unfused for call in facts.building_calls(optimizer)[-1:]]
        if not (is_steady and is_own and len(made) == len(unfused)):
            raise Unsuitable(because("optimizer_not_capturable"))
    else:
        made = origin_calls(program, module, syntax.receiver(update) or update) or []
        if not made or any(call not in adam_calls(where) for where, call in made):
            raise Unsuitable(because("optimizer_not_capturable"))
    fixes = []
    for where, call in made:
        found = (f.fix for f in fused_adamw.find(program, where) if f.node is call)
        if isinstance(fix := next(found, None), Fix):
            fixes.append(fix.in_file(where))
        elif "fused" not in where.source.segment(call) or syntax.is_constant(
            syntax.keyword(call, "fused"), False
        ):
            raise Unsuitable(because("optimizer_not_fusable"))
    return combined(fixes)


def _helper(program: Program, module: Module, plans: Sequence[Plan]) -> Fix:
    fix = with_helper(program, module, _HELPER, map(decorator_of, plans))
    if isinstance(fix, Reason):
        raise Unsuitable(fix)
    return fix


RULE = Rule("cuda_graph_step", find, _no_effect, _why_absent)
