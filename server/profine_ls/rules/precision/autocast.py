"""When a forward pass can run under autocast."""

import ast
from collections.abc import Iterator

from profine_ls.reading.calls import CallGraph
from profine_ls.reading.frameworks import (
    lightning_trainers,
    may_use_gpu,
    on_gpu,
    training_arguments,
)
from profine_ls.reading.models import is_model
from profine_ls.reading.module import Module
from profine_ls.reading.program import Program
from profine_ls.reading.steps import Step, first_steps
from profine_ls.reading.syntax import (
    calls_in,
    keyword,
    simple_statements,
    variable,
    variables_read,
    variables_written,
    words_in,
)
from profine_ls.reading.tensors import is_loss
from profine_ls.rules.switches import is_off, trains_in_double

_DECIDED = ("autocast", "GradScaler", "amp", "bfloat16", "float16", "Accelerator", "Fabric")
_NEED_FLOAT32 = ("BCELoss", "binary_cross_entropy", "fft")
# After any of these, a value is no longer in half precision.
_WIDENING = {"argmax", "double", "eq", "float", "item", "size", "shape", "tolist", "type_as"}


def has_ampere(torch: str) -> str:
    return f"{torch}.cuda.is_available() and {torch}.cuda.get_device_capability()[0] >= 8"


def is_mixed(program: Program, module: Module) -> bool:
    return program.mentions(module, *_DECIDED) or program.any_related(module, _chooses_precision)


def float32_steps(program: Program, module: Module) -> list[Step]:
    steps = [step for step in first_steps(program, module) if step.forward or step.model_calls]
    if not steps or is_mixed(program, module) or not may_use_gpu(program, module):
        return []
    return [step for step in steps if not trains_in_double(program, step)]


def float32_trainers(module: Module) -> list[ast.Call]:
    return [call for call in on_gpu(lightning_trainers(module)) if not _sets_precision(call)]


def float32_arguments(module: Module) -> list[ast.Call]:
    return [call for call in on_gpu(training_arguments(module)) if not _sets_precision(call)]


def refused_operation(program: Program, module: Module) -> str | None:
    names = (name for name in _NEED_FLOAT32 if program.mentions(module, name))
    return next((f"{name} refuses half precision" for name in names), None)


def obstacle(program: Program, step: Step) -> str | None:
    if reason := refused_operation(program, step.module):
        return reason
    if not step.forward:
        return "forward and backward are one statement, and backward must stay outside autocast"
    if not step.is_only_backward:
        return "the loop has several backward passes, whose tensors would mix precisions"
    graph = program.analysis(CallGraph)
    reached = (region for part in step.forward for _, region in graph.reached(step.module, part))
    if "numpy" in words_in(*reached):
        return "the forward pass calls .numpy(), which refuses bfloat16"
    return next(_unsafe_uses(program, step), None)


def _chooses_precision(module: Module) -> bool:
    trainers = [*lightning_trainers(module), *training_arguments(module)]
    return bool(module.calls_named("half")) or any(map(_sets_precision, trainers))


def _sets_precision(call: ast.Call) -> bool:
    precision = keyword(call, "precision")
    is_full = precision is None or getattr(precision, "value", None) in (32, "32", "32-true")
    return not (is_full and all(is_off(call, name) for name in ("bf16", "fp16", "plugins")))


def _unsafe_uses(program: Program, step: Step) -> Iterator[str]:
    """Follows the half-precision results through the rest of the function."""
    module, last = step.module, step.forward[-1]
    inner = (n for part in step.forward for n in ast.walk(part) if isinstance(n, ast.stmt))
    half = variables_written(
        *(n for n in inner if not hasattr(n, "body") and "item" not in words_in(n))
    )
    if is_loss(program, module, step.loss):
        half.discard(variable(step.loss) or "")
    scope = module.scope_of(last)
    simple = simple_statements(scope)
    later = [n for n in simple if n.lineno > (last.end_lineno or 0) and module.scope_of(n) is scope]
    for statement in sorted(later, key=lambda node: node.lineno):
        used = variables_read(statement) & half
        compares = any(isinstance(node, ast.Compare) for node in ast.walk(statement))
        if not used or words_in(statement) & _WIDENING or compares:
            if isinstance(statement, ast.Assign):
                half -= variables_written(statement)
            continue
        subject = f"`{min(used)}` would be half precision on line {statement.lineno}"
        if _reaches_numpy(program, module, statement):
            yield f"{subject}, which NumPy refuses"
        elif variables_written(statement) & variables_read(statement) - half or (
            isinstance(statement, ast.AugAssign) and variable(statement.target) not in half
        ):
            if not _only_collects(statement):
                yield f"{subject}, where a running sum would stall"
        elif any(is_model(program, module, call.func) for call in calls_in(statement)):
            yield f"{subject}, outside autocast"
        half |= variables_written(statement)


def _only_collects(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) or "cat" in words_in(statement)


def _reaches_numpy(program: Program, module: Module, statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Return):
        return program.any_related(module, Module.calls_named, "numpy")
    callees = (module.callee(call) or "" for call in calls_in(statement))
    reached = (region for _, region in program.analysis(CallGraph).reached(module, statement))
    foreign = ("numpy.", "sklearn.", "matplotlib.", "scipy.")
    return any(name.startswith(foreign) for name in callees) or "numpy" in words_in(*reached)
