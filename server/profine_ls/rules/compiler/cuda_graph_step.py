"""A step that spends its time launching kernels, and could be replayed whole."""

import ast
import posixpath
from collections.abc import Iterator

from profine_ls.reading.frameworks import may_use_gpu
from profine_ls.reading.module import Module
from profine_ls.reading.origins import origin_calls
from profine_ls.reading.program import Program
from profine_ls.reading.steps import Step, first_steps
from profine_ls.reading.syntax import is_constant, is_main_guard, keyword, string
from profine_ls.records.profile import ProfileRecord
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Rule
from profine_ls.rules.compiler.graph_hazards import captured_code, hazards, unseen_model
from profine_ls.rules.compiler.graph_plan import GraphPlan, Unsuitable, plan_graph
from profine_ls.rules.input import create_on_device
from profine_ls.rules.optimizer import fused_adamw
from profine_ls.rules.optimizer.adam import adam_calls
from profine_ls.rules.spelling import fresh_name, text_of
from profine_ls.rules.switches import why_shapes_prevent
from profine_ls.settings.tables import load_template

_HELPER = "graphed_step"
_LAUNCH_BOUND = 0.2  # of the step
_UNSUPPORTED = {
    "GradScaler": "a gradient scaler decides on the host whether to step",
    "DistributedDataParallel": "it does not capture distributed training",
    "DataParallel": "it does not capture distributed training",
    "pad_sequence": "padded batches vary in shape",
}


def find(program: Program, module: Module) -> Iterator[Finding]:
    for step in first_steps(program, module):
        if not step.model_calls or program.mentions(module, "CUDAGraph", "GraphedStep"):
            continue
        if may_use_gpu(program, module):
            try:
                fix: Fix | str = _fix(program, step)
            except Unsuitable as reason:
                fix = str(reason)
            message = (
                "The GPU waits for Python to launch each kernel; a CUDA graph replays the step."
            )
            is_due = program.profile is not None and _no_effect(program.profile) is None
            yield Finding(module, step.anchor, message, fix, WHOLE_STEP, marginal=not is_due)


def _no_effect(profile: ProfileRecord) -> str | None:
    if not profile.traced_steps:  # only a trace tells what bounds the step
        return why_shapes_prevent(profile)
    costs = [line.bounds_ms for line in profile.lines]
    waiting = sum(cost.get("launch", 0.0) + cost.get("synchronization", 0.0) for cost in costs)
    is_bound = waiting >= _LAUNCH_BOUND * sum(line.cost_ms for line in profile.lines)
    return why_shapes_prevent(profile) if is_bound else "the step is not bound by launching kernels"


def _fix(program: Program, step: Step) -> Fix:
    module = step.module
    for word, reason in _UNSUPPORTED.items():
        if program.mentions(module, word):
            raise Unsuitable(reason)
    if program.any_related(module, _replays_already):
        raise Unsuitable("the compiled model replays graphs of its own")
    if unseen_model(program, step):
        raise Unsuitable("the model's code is not in view")
    plan = plan_graph(step)
    preparations = _fused(program, module, plan.optimizer) | _without_hazards(program, step, plan)
    return _extraction(step, plan) | _helper(program, module) | preparations


def _replays_already(module: Module) -> bool:
    modes = (string(keyword(call, "mode")) for call in module.calls_named("compile"))
    return any(mode in ("reduce-overhead", "max-autotune") for mode in modes)


def _fused(program: Program, module: Module, optimizer: ast.expr) -> Fix:
    """Only the fused form takes its learning rate as a tensor."""
    match origin_calls(program, module, optimizer):
        case [(where, call)] if call in adam_calls(where):
            if is_constant(keyword(call, "fused"), True):
                return Fix()
            for finding in fused_adamw.find(program, where):
                if finding.node is call and isinstance(finding.fix, Fix):
                    return finding.fix.in_file(where)
    raise Unsuitable("it needs Adam or AdamW with fused=True")


def _without_hazards(program: Program, step: Step, plan: GraphPlan) -> Fix:
    """A tensor that the model fills on the host can be made on the device instead."""
    fix = Fix()
    for (where, node), reason in hazards(
        program, step, captured_code(program, step, plan.captured)
    ):
        cures = [f.fix for f in create_on_device.find(program, where) if f.node is node]
        if not cures or not isinstance(cures[0], Fix) or where.is_within(node, step.region):
            raise Unsuitable(reason)
        fix |= cures[0].in_file(where)
    return fix


def _extraction(step: Step, plan: GraphPlan) -> Fix:
    module, loop = step.module, step.loops[-1]
    function, graphed = (fresh_name(module, name, loop) for name in ("train_step", "graphed_step"))
    inputs, outputs = ", ".join(plan.inputs), ", ".join(plan.outputs)
    margin = _margin(module, plan.call_site)
    unit = margin.removeprefix(_margin(module, step.loops[0]))
    body = [line for statement in plan.captured for line in _lines(module, statement, plan, margin)]
    body += [f"return {outputs}"] if outputs else []
    definition = [f"def {function}({inputs}):", *(unit + line if line else "" for line in body), ""]
    wrapping = f"{graphed} = GraphedStep({function}, {text_of(module, plan.optimizer)})"
    call = f"{outputs} = {graphed}({inputs})" if outputs else f"{graphed}({inputs})"
    return Fix(
        before={loop: "\n".join(["", *definition, wrapping]), plan.call_site: call},
        moved=tuple(plan.captured),
    )


def _margin(module: Module, statement: ast.stmt) -> str:
    return module.source.line(statement.lineno)[: module.source.span(statement).start.column]


def _lines(module: Module, statement: ast.stmt, plan: GraphPlan, margin: str) -> list[str]:
    """A statement's own lines without their indentation, and the comments above it."""
    block, source = module.block_of(statement), module.source
    start, end = statement.lineno, statement.end_lineno or statement.lineno
    neighbours = (s for s in block if s is not statement)
    is_shared = any(start in (s.lineno, s.end_lineno) or end == s.lineno for s in neighbours)
    strings = (n for n in ast.walk(statement) if isinstance(n, ast.Constant | ast.JoinedStr))
    if is_shared or margin.strip() or any(text.lineno != text.end_lineno for text in strings):
        raise Unsuitable(f"line {start} cannot be moved as it is written")
    while statement is not plan.call_site and source.line(start - 1).strip()[:1] in ("", "#"):
        start -= 1
    return [source.line(number).removeprefix(margin).rstrip() for number in range(start, end + 1)]


def _helper(program: Program, module: Module) -> Fix:
    folder = posixpath.dirname(module.path)
    path, text = posixpath.join(folder, f"{_HELPER}.py"), load_template(f"{_HELPER}.py")
    if program.project.exists(path) or module.is_name_used("GraphedStep"):
        raise Unsuitable(f"{path} exists already")
    is_script = any(map(is_main_guard, module.tree.body)) or program.importers(module) == [module]
    in_package = program.project.exists(posixpath.join(folder, "__init__.py")) and not is_script
    is_relative = in_package or any(node.level for node in module.nodes(ast.ImportFrom))
    statement = f"from {'.' * is_relative}{_HELPER} import GraphedStep"
    return Fix(imports=(statement,), new_files={path: text})


RULE = Rule("cuda_graph_step", find, _no_effect)
