"""Finds what goes wrong when a dataset moves into worker processes."""

import ast
from collections.abc import Iterator
from itertools import chain

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.loaders import (
    Loader,
    building_code,
    dataset_class,
    dataset_origins,
    loading_code,
)
from profine_ls.analysis.moves import moves_to_a_device
from profine_ls.analysis.origins import called_name, origins
from profine_ls.analysis.python.module import Function
from profine_ls.analysis.python.program import Located
from profine_ls.analysis.python.syntax import (
    calls_in,
    keyword,
    method_name,
    receiver,
    self_attribute,
    variable,
    variables_written,
)
from profine_ls.records.reasons import Reason, because
from profine_ls.rules.base import Module, Program
from profine_ls.source.statements import words_in

_GENERATORS = ("default_rng", "RandomState", "Random", "Generator")
_HANDLES = ("open", "File", "ZipFile", "connect", "VideoCapture")
_STORES = ("setdefault", "add", "update", "pop")


def dataset_obstacle(facts: StepFacts, loader: Loader) -> Reason | None:
    """Return a problem with workers that a few steps on this machine would not show."""
    return next(chain(device_obstacles(facts, loader), _shared_state(facts, loader)), None)


def device_obstacles(facts: StepFacts, loader: Loader) -> Iterator[Reason]:
    for where, code in (*loading_code(facts, loader), *building_code(facts, loader)):
        for call in calls_in(code):
            if moves_to_a_device(where, call) or keyword(call, "device"):
                yield because("dataset_on_device", file=where.path, line=call.lineno)


def dataset_may_change(facts: StepFacts, loader: Loader) -> bool:
    """Tell whether the script changes what the dataset returns, which a copy would not see."""
    made, owner = dataset_origins(facts, loader), dataset_class(facts, loader.seen)
    setters = set(_setters(owner.node)) if owner else set()
    read = {name for _, code in loading_code(facts, loader) for name in _free_names(code)}

    def is_dataset(where: Module, node: ast.expr) -> bool:
        is_a_loaders = isinstance(node, ast.Attribute) and node.attr == "dataset"
        return is_a_loaders or any(found in made for found in origins(facts.program, where, node))

    for where in facts.modules:
        # A framework's callback runs once an epoch, although no loop is in view.
        if where.calls_named(*setters):
            return True
        for loop in (*where.nodes(ast.For), *where.nodes(ast.While)):
            if any(is_dataset(where, node) for node in _changed_objects(loop)):
                return True
            if where.function_of(loop) is None and read & variables_written(loop):
                return True
    return False


def _setters(dataset: ast.ClassDef) -> Iterator[str]:
    """Yield the methods that change the dataset, and that it does not call itself."""
    own_calls = {method_name(n) for n in ast.walk(dataset) if variable(receiver(n)) == "self"}
    for method in dataset.body:
        if not isinstance(method, Function) or method.name.startswith("__"):
            continue
        if any(name.startswith("self.") for name in variables_written(method)):
            yield from {method.name} - own_calls


def _free_names(code: ast.AST) -> set[str]:
    nodes = list(ast.walk(code))
    own = variables_written(code) | {node.arg for node in nodes if isinstance(node, ast.arg)}
    return {node.id for node in nodes if isinstance(node, ast.Name)} - own


def _changed_objects(loop: ast.AST) -> Iterator[ast.expr]:
    """Yield the objects, and their owners, that get a store or a call whose result is dropped."""
    for node in ast.walk(loop):
        changed = receiver(node.value) if isinstance(node, ast.Expr) else None
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            changed = node.value
        while changed is not None:
            yield changed
            changed = changed.value if isinstance(changed, ast.Attribute) else None


def _shared_state(facts: StepFacts, loader: Loader) -> Iterator[Reason]:
    for where, part in loading_code(facts, loader):
        if isinstance(part, Function) and part.name == "__init__":
            continue
        if _fills_a_cache(where, part):
            yield because("dataset_keeps_state", name=getattr(part, "name", "collate_fn"))
        for node in ast.walk(part):
            if isinstance(node, ast.Name | ast.Attribute) and _outlives(where, node, part):
                yield from _shared_object(facts.program, Located(where, node))


def _fills_a_cache(module: Module, code: ast.AST) -> bool:
    stores = [receiver(n) for n in ast.walk(code) if method_name(n) in _STORES]
    written = variables_written(code) | set(filter(None, map(variable, stores)))
    local = {
        node.id
        for node in ast.walk(code)
        if isinstance(node, ast.Name) and not _outlives(module, node, code)
    }
    if isinstance(code, Function) and words_in(*code.decorator_list) & {"cache", "lru_cache"}:
        return True
    return any(name.startswith("self.") or name.partition(".")[0] not in local for name in written)


def _outlives(module: Module, node: ast.Name | ast.Attribute, code: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return self_attribute(node) is not None
    return not all(
        module.is_within(b.node, code) or b.imported for b in module.bindings(node.id, node)
    )


def _shared_object(program: Program, use: Located[ast.expr]) -> Iterator[Reason]:
    for where, value in program.values(*use) or []:
        name = called_name(where, value) if isinstance(value, ast.Call) else None
        if name in _GENERATORS:
            yield because("shared_generator", name=variable(use.node))
        elif name in _HANDLES:
            yield because("shared_file", name=variable(use.node))
