"""What goes wrong when a dataset moves into worker processes."""

import ast
from collections.abc import Iterator
from itertools import chain

from profine_ls.analysis.devices import moves_to_device
from profine_ls.analysis.loaders import building_code, dataset_origins, loading_code
from profine_ls.analysis.models import calls_among, class_made_by
from profine_ls.analysis.origins import called_name, origins
from profine_ls.analysis.python import syntax
from profine_ls.analysis.python.module import Function, Module
from profine_ls.analysis.python.program import Located, Program
from profine_ls.analysis.training import Training
from profine_ls.records.reasons import Reason, because
from profine_ls.source.notebooks.notebook import is_notebook

_GENERATORS = ("default_rng", "RandomState", "Random", "Generator")
_HANDLES = ("open", "File", "ZipFile", "connect", "VideoCapture")
_STORES = ("setdefault", "add", "update", "pop")


def worker_obstacle(program: Program, module: Module, loader: ast.Call) -> Reason | None:
    """By the text alone."""
    where = program, module, loader
    reasons = chain(_unseen_dataset(*where), [unguarded_entry(*where)], _unpicklable(*where))
    return next(filter(None, reasons), None) or dataset_obstacle(*where)


def dataset_obstacle(program: Program, module: Module, loader: ast.Call) -> Reason | None:
    """What a few steps would not show."""
    where = program, module, loader
    return next(chain(device_obstacles(*where), _shared_state(*where)), None)


def can_be_spawned(program: Program, module: Module, loader: ast.Call) -> bool:
    """Whether the text shows that the dataset can be sent to a process that is not forked."""
    where = program, module, loader
    return not any(chain(_unseen_dataset(*where), _unpicklable(*where)))


def unguarded_entry(program: Program, module: Module, node: ast.AST) -> Reason | None:
    """Where processes are spawned, each worker runs the script's top level again."""
    training = program.analysis(Training)
    for where, site in training.top_level_callers(module, node):
        if not is_notebook(where.path) and not any(
            map(syntax.is_main_guard, where.ancestors(site))
        ):
            return because("no_main_guard", file=where.path)
    return None


def device_obstacles(program: Program, module: Module, loader: ast.Call) -> Iterator[Reason]:
    code = [*loading_code(program, module, loader), *building_code(program, module, loader)]
    for where, call in calls_among(code):
        if moves_to_device(program, where, call) or syntax.keyword(call, "device"):
            yield because("dataset_on_device", file=where.path, line=call.lineno)


def _unseen_dataset(program: Program, module: Module, loader: ast.Call) -> Iterator[Reason]:
    for where, origin in dataset_origins(program, module, loader):
        made = class_made_by(program, where, origin)
        if not made and not (where.callee(origin) or "").startswith(
            ("torchvision.", "torchaudio.")
        ):
            yield because("dataset_not_in_view")
        elif made and not program.method(*made, "__getitem__"):
            iterates = program.method(*made, "__iter__")
            if not iterates or "get_worker_info" not in syntax.words_in(iterates.node):
                # It may pass on the rows of another dataset, which divides them.
                is_unclear = made.module.mentions("get_worker_info")
                yield (
                    because("dataset_not_in_view")
                    if is_unclear
                    else because("workers_repeat_iterable")
                )


def _unpicklable(program: Program, module: Module, loader: ast.Call) -> Iterator[Reason]:
    given = [named.value for named in loader.keywords]
    code = [*building_code(program, module, loader)]
    code += [origin for node in given for origin in origins(program, module, node)]
    for where, part in code:
        for node in ast.walk(part):
            if isinstance(node, ast.Lambda) and getattr(where.parent(node), "arg", None) != "key":
                yield because("lambda_not_picklable", file=where.path, line=node.lineno)
            found = program.definition(where, node) if isinstance(node, ast.Name) else None
            if found and (found.module.function_of(found.node) or is_notebook(found.module.path)):
                yield because("local_not_picklable", name=found.node.name)


def _shared_state(program: Program, module: Module, loader: ast.Call) -> Iterator[Reason]:
    for where, part in loading_code(program, module, loader):
        if isinstance(part, Function) and part.name == "__init__":
            continue
        if _fills_a_cache(where, part):
            name = getattr(part, "name", "collate_fn")
            yield because("dataset_keeps_state", name=name)
        for node in ast.walk(part):
            if isinstance(node, ast.Name | ast.Attribute) and _outlives(where, node, part):
                yield from _shared_object(program, Located(where, node))


def _fills_a_cache(module: Module, code: ast.AST) -> bool:
    stores = [syntax.receiver(n) for n in ast.walk(code) if syntax.method_name(n) in _STORES]
    written = syntax.variables_written(code) | set(filter(None, map(syntax.variable, stores)))
    local = {
        node.id
        for node in ast.walk(code)
        if isinstance(node, ast.Name) and not _outlives(module, node, code)
    }
    is_memoized = isinstance(code, Function) and syntax.words_in(*code.decorator_list) & {
        "cache",
        "lru_cache",
    }
    return bool(is_memoized) or any(
        name.startswith("self.") or name.partition(".")[0] not in local for name in written
    )


def _outlives(module: Module, node: ast.Name | ast.Attribute, code: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return syntax.self_attribute(node) is not None
    return not all(
        module.is_within(b.node, code) or b.imported for b in module.bindings(node.id, node)
    )


def _shared_object(program: Program, use: Located[ast.expr]) -> Iterator[Reason]:
    for where, value in program.values(*use) or []:
        name = called_name(where, value) if isinstance(value, ast.Call) else None
        if name in _GENERATORS:
            yield because("shared_generator", name=syntax.variable(use.node))
        elif name in _HANDLES:
            yield because("shared_file", name=syntax.variable(use.node))
