"""Finds the models, training loops and trainers that a file writes out, by torch's own names."""

import ast
import re
from itertools import chain

from profine_ls.analysis.calls import CallGraph
from profine_ls.analysis.python.loops import Loop, conditions_of, enclosing_loops, region_of
from profine_ls.analysis.python.module import Function, Module
from profine_ls.analysis.python.program import Located, Program
from profine_ls.analysis.python.syntax import is_main_guard, method_name

LIBRARIES = ("torch", "lightning", "pytorch_lightning", "transformers", "accelerate", "trl")
# The objects of these classes hold a framework's options.
_FRAMEWORKS = {
    "lightning": re.compile(r"(lightning|pytorch_lightning)\.(?!fabric)([\w.]+\.)?Trainer"),
    "transformers": re.compile(r"transformers\.[\w.]*TrainingArguments|trl\.[\w.]*Config"),
    "accelerate": re.compile(r"accelerate\.[\w.]*Accelerator"),
}
_TRAINER = re.compile(r"(lightning|pytorch_lightning|transformers|trl)\.[\w.]*(Trainer|CLI)")


def is_model_class(program: Program, module: Module, node: ast.ClassDef) -> bool:
    return any(
        base.startswith("torch.nn.") or base.endswith(("LightningModule", "PreTrainedModel"))
        for base in program.library_bases(module, node)
    )


def is_in_forward(program: Program, module: Module, node: ast.AST) -> bool:
    function = module.function_of(node)
    owner = module.parent(function) if function and function.name == "forward" else None
    return isinstance(owner, ast.ClassDef) and is_model_class(program, module, owner)


def framework_of(dotted: str | None) -> str | None:
    return next((name for name, kind in _FRAMEWORKS.items() if kind.fullmatch(dotted or "")), None)


def written_trainers(module: Module) -> list[ast.Call]:
    calls = module.nodes(ast.Call) if module.imports_library(*LIBRARIES[1:]) else []
    return [call for call in calls if _TRAINER.fullmatch(module.callee(call) or "")]


def written_backward(module: Module) -> list[ast.Call]:
    calls = filter(method_name, module.calls_named("backward"))
    return [call for call in calls if (module.callee(call) or "torch").startswith("torch")]


def written_loops(program: Program) -> list[Located[Loop]]:
    """Return the nearest loop around each backward pass, or around the calls that lead to it."""
    sites, followed, loops = program.gather(written_backward), set(), {}
    for module, call in sites:
        region = region_of(module, call)
        if isinstance(region, Loop):
            loops[region] = Located(module, region)
        elif isinstance(region, Function) and region not in followed:
            followed.add(region)
            sites += program.analysis(CallGraph).callers(module, region)
    return sorted(loops.values(), key=lambda loop: (loop.module.path, loop.node.lineno))


def is_beside_backward(module: Module, node: ast.AST) -> bool:
    """Tell whether the node's own loop or function runs it whenever it makes a backward pass."""
    region = region_of(module, node)
    conditions = set(conditions_of(module, node, region))
    if isinstance(region, Function) and region.name == "training_step":  # Lightning calls it.
        return not conditions
    return region is not module.tree and any(
        region_of(module, call) is region and conditions <= set(module.ancestors(call))
        for call in written_backward(module)
    )


def training_start(program: Program, module: Module) -> ast.stmt | None:
    """Find the file's training loop or trainer, or else its call that leads to another file's."""
    if loops := [loop for where, loop in program.analysis(written_loops) if where is module]:
        return loops[0]
    graph = program.analysis(CallGraph)
    leading = (
        call
        for call in reversed(module.nodes(ast.Call))  # Preparations come before the training.
        if (target := graph.target(module, call)) and target.module is not module
        if any(_trains(where, code) for where, code in graph.reached(*target))
    )
    for call in chain(written_trainers(module), leading):
        return next(iter(enclosing_loops(module, call)), module.statement_of(call))
    return None


def is_training_script(program: Program, path: str) -> bool:
    """Tell whether running the file starts something, and it or its imports hold a training."""
    if (module := program.modules.get(path)) is None:
        return False
    body, graph = module.tree.body, program.analysis(CallGraph)
    calls = (call for call in module.nodes(ast.Call) if module.function_of(call) is None)
    starts = any(map(is_main_guard, body)) or any(
        _trains(where, code) for call in calls for where, code in graph.reached(module, call)
    )
    return starts and any(_trains(other, other.tree) for other in program.imported_by(module))


def _trains(module: Module, code: ast.AST) -> bool:
    calls = (*module.fact(written_backward), *module.fact(written_trainers))
    return any(module.is_within(call, code) for call in calls)
