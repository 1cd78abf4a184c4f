"""A loader that takes tensors apart into rows, only to stack the rows again."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.loaders import dataset_origins, loaders_of, training_loaders
from profine_ls.analysis.models import class_made_by
from profine_ls.analysis.python.syntax import (
    argument,
    keyword,
    lines_of,
    number,
    self_attribute,
    variable,
)
from profine_ls.analysis.tensors import is_tensor
from profine_ls.analysis.training import Training
from profine_ls.rules.base import (
    Finding,
    Fix,
    Lines,
    Module,
    Program,
    Reason,
    Rule,
    because,
    with_keywords,
)
from profine_ls.rules.spelling import fresh_name, text_of

_TENSOR_DATASETS = ("torch.utils.data.TensorDataset", "torch.utils.data.dataset.TensorDataset")
_MIN_BATCH = 8
_MESSAGE = "The loader indexes each row and stacks them; one index could take the whole batch."


def find(program: Program, module: Module) -> Iterator[Finding]:
    for loader in training_loaders(program, module):
        dataset, size = argument(loader, 0, "dataset"), argument(loader, 1, "batch_size")
        if dataset is None or size is None or keyword(loader, "collate_fn"):
            continue
        if isinstance(size, ast.Constant) and (number(size) or 0) < _MIN_BATCH:
            continue
        origins = dataset_origins(program, module, loader)
        if origins and all(_only_indexes_tensors(program, *origin) for origin in origins):
            fix, lines = _fix(program, module, loader, dataset), _loop_lines(program, loader)
            # A batch then has its source's memory layout, and is a tuple.
            yield Finding(module, loader.func, _MESSAGE, fix, lines, needs_proof=True)


def _only_indexes_tensors(program: Program, module: Module, dataset: ast.expr) -> bool:
    """Such a dataset takes a list of indices as well as one."""
    if module.callee(dataset) in _TENSOR_DATASETS:
        return True
    made = class_made_by(program, module, dataset)
    getter = made and program.method(*made, "__getitem__")
    if made is None or getter is None or program.method(*made, "__getitems__"):
        return False
    where, function = getter
    match function.body[bool(ast.get_docstring(function)) :], function.args.args:
        case [ast.Return(value=ast.expr() as sample)], [_, index]:
            return all(
                isinstance(part, ast.Subscript)
                and variable(part.slice) == index.arg
                and self_attribute(part.value) is not None
                and is_tensor(program, where, part.value)
                for part in _parts_of(sample)
            )
    return False


def _parts_of(sample: ast.expr) -> list[ast.expr]:
    match sample:
        case ast.Tuple(elts=parts) | ast.List(elts=parts) | ast.Dict(values=parts):
            return parts
    return [sample]


def _fix(program: Program, module: Module, loader: ast.Call, dataset: ast.expr) -> Fix | Reason:
    if program.any_related(module, _looks_into_a_loaders_dataset):
        return because("dataset_is_inspected")
    if program.mentions(module, "ConcatDataset"):
        return because("datasets_are_joined")
    name, fix = variable(dataset), Fix()
    if name is None:
        name, statement = fresh_name(module, "rows", loader), module.statement_of(loader)
        if getattr(statement, "value", getattr(statement, "iter", None)) is not loader:
            return because("loader_in_expression")
        fix = Fix(before={statement: f"{name} = {text_of(module, dataset)}"})
    indices = Fix(replacements={dataset: f"range(len({name}))"})
    return fix | indices | with_keywords(loader, collate_fn=f"{name}.__getitem__")


def _looks_into_a_loaders_dataset(module: Module) -> bool:
    """Afterwards, `loader.dataset` has only the right length."""
    return any(
        node.attr == "dataset"
        and "load" in ast.unparse(node.value).lower()
        and variable(getattr(module.parent(node), "func", None)) != "len"
        for node in module.nodes(ast.Attribute)
    )


def _loop_lines(program: Program, loader: ast.Call) -> Lines:
    """Those that wait for its batches. Without any, the cost is that of all input."""
    return frozenset(
        (module.path, line)
        for module, loop in program.analysis(Training).loops
        if isinstance(loop, ast.For)
        if any(fed.node is loader for fed in loaders_of(program, module, loop))
        for line in lines_of(loop.iter)
    )


RULE = Rule("index_whole_batches", find)
