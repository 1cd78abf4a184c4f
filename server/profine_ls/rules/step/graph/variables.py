"""Finds the inputs and outputs of captured statements, and changes that a replay would miss."""

import ast
from collections.abc import Collection, Iterator, Sequence

from profine_ls.analysis.calls import CallGraph
from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.assignment import read_before_assigned, surely_assigned
from profine_ls.analysis.python.loops import Loop, enclosing_loops
from profine_ls.analysis.python.program import Located
from profine_ls.analysis.python.syntax import calls_in, names_in, self_attribute, variable
from profine_ls.analysis.steps import update_calls
from profine_ls.records.reasons import Reason, because
from profine_ls.rules.base import Module
from profine_ls.rules.step.graph.hazards import Unsuitable

# The helper notices these itself.
_WATCHED = ("data", "grad", "requires_grad", "training")


def varying_in(
    facts: StepFacts, module: Module, statement: ast.stmt, own: Collection[str]
) -> Reason | None:
    """Return why the statement needs another graph in each step. The graph computes `own`."""
    loops = enclosing_loops(module, statement)
    variables = facts.variables(module.scope_of(statement))
    counters = _counters(loops[0]) if loops else set()
    for node in read_before_assigned([statement], own):
        name = variable(node) or ""
        seen = variables.get(name)
        is_counter = name in counters and (seen is None or seen.kind == "other")
        if is_counter or (seen and seen.varies):
            return because("varying_input", name=name, line=node.lineno)
    return None


def outputs_of(module: Module, captured: Sequence[ast.stmt]) -> list[str]:
    """Return the variables that are assigned, and may be read elsewhere or in the next step."""
    inside = {node for statement in captured for node in ast.walk(statement)}
    carried = set(map(variable, read_before_assigned(captured)))
    stores = [n for n in inside if isinstance(n, ast.Name | ast.Attribute | ast.Subscript)]
    outputs = []
    for node in sorted(stores, key=lambda node: (node.lineno, node.col_offset)):
        if not isinstance(node.ctx, ast.Store):
            continue
        if isinstance(node, ast.Name):
            if node.id in carried or not inside.issuperset(module.reads(node)):
                outputs.append(node.id)
        elif (
            isinstance(node, ast.Attribute)
            and variable(node) in surely_assigned(captured) - carried
        ):
            outputs.append(ast.unparse(node))
        elif not (isinstance(node.value, ast.Name) and node.value.id not in carried):
            raise Unsuitable(because("stores_value", line=node.lineno))
    return list(dict.fromkeys(outputs))


def inputs_of(
    facts: StepFacts, module: Module, captured: Sequence[ast.stmt], outputs: Collection[str]
) -> list[str]:
    """Return the variables read, except global constants, and those that hold its models."""
    variables = facts.variables(module.scope_of(captured[0]))
    stores = _stores_while_training(facts, module, captured)
    _require_fixed_state(facts, module, captured, stores)
    rebound = {variable(node) for where, node in stores if where is module}
    holders = {name for name, seen in variables.items() if seen.has_parameters}
    for call in calls_in(*captured):
        if facts.calls_a_model(call) or call in update_calls(facts, call):
            holders |= names_in(call.func) - {variable(c.func) for c in calls_in(call.func)}
    names = []
    for node in read_before_assigned(captured):
        if isinstance(node, ast.Name) and (bindings := module.bindings(node.id, node)):
            is_local = module.function_of(bindings[0].node) is not None
            if is_local or node.id in rebound or (node.id in holders and not bindings[0].imported):
                names.append(node.id)
    # A branch that leaves an output alone hands its old value back.
    names += [name for name in outputs if name not in surely_assigned(captured)]
    return list(dict.fromkeys([*names, *_missing_holders(facts, module, captured, names)]))


def _missing_holders(
    facts: StepFacts, module: Module, captured: Sequence[ast.stmt], inputs: Sequence[str]
) -> Iterator[str]:
    variables = facts.variables(module.scope_of(captured[0]))
    passed = {*inputs, *(n for name in inputs for n in _compiled_from(module, name, captured[0]))}
    held = {model for name in passed & variables.keys() for model in variables[name].models}
    for event in (e for s in captured for e in facts.under(s, "forward", "inference")):
        if event.subject not in held:
            name = next((n for n, seen in variables.items() if event.subject in seen.models), None)
            if name is None:
                raise Unsuitable(because("model_not_held", place=event.place))
            held.update(variables[name].models)
            yield name


def _compiled_from(module: Module, name: str, at: ast.AST) -> Iterator[str]:
    for binding in module.bindings(name, at):
        match binding.value:
            case ast.Call(args=[ast.Name(id=model), *_]) as call:
                if module.callee(call) == "torch.compile":
                    yield model


def _stores_while_training(
    facts: StepFacts, module: Module, captured: Sequence[ast.stmt]
) -> list[Located[ast.expr]]:
    """Return what the loops around the step may assign, in any step or between epochs."""
    graph = facts.program.analysis(CallGraph)
    sites: list[Located[ast.AST]] = [Located(module, captured[0]), *facts.loops]
    sites += [site for e in facts.under(captured[-1], "backward", "update") for site in e.path]
    roots = [Located[ast.AST](m, [node, *enclosing_loops(m, node)][-1]) for m, node in sites]
    roots = [root for root in roots if isinstance(root.node, Loop)]
    roots += [f for root in roots for f in facts.functions_under(root.node)]
    stores: list[Located[ast.expr]] = []
    for where, code in dict.fromkeys(found for root in roots for found in graph.reached(*root)):
        for node in ast.walk(code) if getattr(code, "name", "") != "__init__" else ():
            if isinstance(node, ast.expr) and isinstance(getattr(node, "ctx", None), ast.Store):
                while isinstance(node, ast.Subscript):
                    node = node.value
                if not isinstance(node, ast.Name) or _is_global(where, node):
                    stores.append(Located(where, node))
    return stores


def _require_fixed_state(
    facts: StepFacts, module: Module, captured: Sequence[ast.stmt], stores: list[Located[ast.expr]]
) -> None:
    """Raise Unsuitable if the training assigns to state that the graph reads.

    Such a change may come in any epoch, so no short run can rule it out.
    """
    own = [Located(module, node) for node in read_before_assigned(captured)]
    reads = [read for read in own if isinstance(read.node, ast.Attribute)]
    for where, function in {found: None for s in captured for found in facts.functions_under(s)}:
        reads += [Located(where, node) for node in read_before_assigned(function.body)]
    for read in reads:
        for store in (store for store in stores if _is_the_same(facts, read, store)):
            place = f"{store.module.path}:{store.node.lineno}"
            raise Unsuitable(because("state_changes", place=place, name=ast.unparse(read.node)))


def _is_the_same(facts: StepFacts, read: Located[ast.expr], store: Located[ast.expr]) -> bool:
    match read.node, store.node:
        case ast.Name(id=name) as used, ast.Name(id=stored) if name == stored:
            return read.module is store.module and _is_global(read.module, used)
        case ast.Attribute(attr=name), ast.Attribute(attr=stored) if name == stored:
            if (
                name in _WATCHED
                or getattr(read.module.parent(read.node), "func", None) is read.node
            ):
                return False
            owners = [
                {known.node for known in facts.program.lineage(where, owner)}
                for where, node in (read, store)
                if self_attribute(node) and (owner := where.class_of(node))
            ]
            return len(owners) < 2 or not owners[0].isdisjoint(owners[1])
    return False


def _is_global(module: Module, name: ast.Name) -> bool:
    return module.bindings(name.id, name) is module.bindings(name.id, module.tree)


def _counters(loop: Loop) -> set[str]:
    counted = {
        variable(node.target) or ""
        for node in ast.walk(loop)
        if isinstance(node, ast.AugAssign) and isinstance(node.value, ast.Constant)
    }
    match loop:
        case ast.For(target=index, iter=ast.Call(func=ast.Name(id="range"))):
            return counted | names_in(index)
        case ast.For(
            target=ast.Tuple(elts=[index, _]), iter=ast.Call(func=ast.Name(id="enumerate"))
        ):
            return counted | names_in(index)
    return counted
