"""Points at what a run saw slow the step, and what only its author can change."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python import syntax
from profine_ls.analysis.python.loops import conditions_of, enclosing_loops
from profine_ls.analysis.python.matching import Code
from profine_ls.probe.wire.facts import EventKind
from profine_ls.rules.base import WHOLE_STEP, Finding, Module, Rule

_JOINERS = [f"torch.{name}" for name in ("cat", "concat", "concatenate", "vstack", "hstack")]


def find_float64(facts: StepFacts, module: Module) -> Iterator[Finding]:
    """Find the first operator in float64. All that follows from it is float64 too."""
    is_meant = any("float64" in model.dtypes for model in facts.trained_models)
    for where, node in (event.site for event in facts.events("float64")[:1] if not is_meant):
        if where is module and not syntax.attributes_in(node) & {"double", "float64"}:
            message = "This computes in float64, NumPy's default, as does all that follows."
            yield Finding(module, node, f"{message} Make its input float32.")


def find_selections(facts: StepFacts, module: Module) -> Iterator[Finding]:
    message = "The host waits here to learn how many elements match."
    nodes = {
        module.scope_of(node): node
        for node in reversed(_in_every_step(facts, module, "data_shape"))
    }
    for node in nodes.values():
        yield Finding(
            module,
            node,
            f"{message} Use torch.where, or multiply by the mask.",
            cost_lines=WHOLE_STEP,
        )


def find_branches(facts: StepFacts, module: Module) -> Iterator[Finding]:
    message = "Branching on a tensor synchronizes the host with the GPU in every step."
    for node in _in_every_step(facts, module, "read"):
        # Python gives the place of a truth test as that of the whole branch, or of a part of it.
        outer = (
            around
            for around in (node, *module.ancestors(node))
            if isinstance(around, ast.If | ast.IfExp)
        )
        branch = next(outer, None)
        if branch and (node is branch or module.is_within(node, branch.test)):
            advice = f"{message} Use torch.where, or check less often."
            yield Finding(module, branch.test, advice, cost_lines=WHOLE_STEP)


def find_unaligned(facts: StepFacts, module: Module) -> Iterator[Finding]:
    message = "This layer's width is no multiple of 8, so it misses the fastest kernels."
    for where, node in dict.fromkeys(event.site for event in facts.events("unaligned_product")):
        if where is module:
            yield Finding(
                module, node, f"{message} Pad it to a multiple of 64.", cost_lines=WHOLE_STEP
            )


def find_growing(facts: StepFacts, module: Module) -> Iterator[Finding]:
    for call in module.calls_to(*_JOINERS):
        statement, loops = module.statement_of(call), enclosing_loops(module, call)
        match statement, call.args:
            case ast.Assign(targets=[target]), [ast.List(elts=parts) | ast.Tuple(elts=parts), *_]:
                name = syntax.variable(target)
                ran = facts.ran(module, call) or facts.is_costly_outside_the_steps(module, call)
                is_joined = loops and ran and name in map(syntax.variable, parts)
                if name and is_joined and _only_grows(module, loops[0], statement, name):
                    message = f"`{name}` is copied whole on each pass. Join the parts once instead."
                    yield Finding(module, call, message)


def _in_every_step(facts: StepFacts, module: Module, kind: EventKind) -> list[Code]:
    sites = dict.fromkeys(event.site for event in facts.events(kind) if event.is_in_every_step)
    return [node for where, node in sites if where is module]


def _only_grows(module: Module, loop: ast.For | ast.While, growth: ast.stmt, name: str) -> bool:
    """Tell whether the loop only extends the tensor, unlike generation and dense blocks."""
    simple = syntax.simple_statements(loop)
    others = [statement for statement in simple if statement is not growth]
    resets = [s for s in others if not conditions_of(module, s, loop)]
    uses = [node for node in ast.walk(growth) if syntax.variable(node) == name]
    is_plain = len(uses) == 2 or any(isinstance(node, ast.IfExp) for node in ast.walk(growth))
    return is_plain and name not in syntax.variables_read(*others) | syntax.variables_written(
        *resets
    )


RULES = [
    Rule("accidental_float64", find_float64),
    Rule("boolean_mask_sync", find_selections),
    Rule("tensor_branch_sync", find_branches),
    Rule("unaligned_vocabulary", find_unaligned),
    Rule("cat_in_loop", find_growing),
]
