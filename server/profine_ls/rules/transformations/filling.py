"""Fills lists or an array in place of a tensor, whose every index costs several operators."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.python.module import Module
from profine_ls.rules.transformations.base import (
    HotCode,
    Splice,
    Transformation,
    after,
    before,
    new_name,
    replacing,
)

_FACTORIES = ("zeros", "ones", "empty", "full", "Tensor", "FloatTensor", "LongTensor")
_WRAPPERS = ("torch.tensor", "torch.as_tensor", "torch.from_numpy", "torch.LongTensor")


def _write(hot: HotCode) -> Iterator[list[Splice]]:
    module = hot.module
    for loop in (node for node in ast.walk(hot.statement) if isinstance(node, ast.For)):
        for name, creation in _created_before(module, loop):
            uses = [n for n in ast.walk(loop) if isinstance(n, ast.Name) and n.id == name]
            indexings = [_indexing(module, use) for use in uses]
            is_indexed = all(isinstance(each, ast.Subscript) for each in indexings)
            stores = [each for each in indexings if isinstance(each.ctx, ast.Store)]
            if not is_indexed or not stores or _leaves_early(loop):
                continue
            if not any(isinstance(n, ast.Slice) for each in indexings for n in ast.walk(each)):
                yield _through_lists(module, loop, name, indexings)
            if _is_on_the_host(module, creation):
                yield _through_an_array(module, loop, name, uses, stores)


def _through_lists(
    module: Module, loop: ast.For, name: str, indexings: list[ast.Name | ast.Subscript]
) -> list[Splice]:
    lists = new_name(module, f"{name}_lists")
    return [
        before(module, loop, f"{lists} = {name}.tolist()"),
        *(replacing(module, each, lists + _indices(module, each)) for each in indexings),
        after(module, loop, f"{name} = {name}.new_tensor({lists})"),
    ]


def _through_an_array(
    module: Module,
    loop: ast.For,
    name: str,
    uses: list[ast.Name],
    stores: list[ast.Name | ast.Subscript],
) -> list[Splice]:
    array = new_name(module, f"{name}_array")
    splices = [before(module, loop, f"{array} = {name}.numpy()  # It shares the tensor's memory.")]
    splices += [replacing(module, use, array) for use in uses]
    for value in (getattr(module.parent(store), "value", None) for store in stores):
        is_wrapped = isinstance(value, ast.Call) and module.callee(value) in _WRAPPERS
        if is_wrapped and value and not any(module.is_within(use, value) for use in uses):
            splices.append(replacing(module, value, module.source.segment(value.args[0])))
    return splices


def _created_before(module: Module, loop: ast.For) -> Iterator[tuple[str, ast.expr]]:
    block = module.block_of(loop)
    for statement in block[: block.index(loop)]:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                callees = (module.callee(node) or "" for node in ast.walk(value))
                if any(c.startswith("torch.") and c.endswith(_FACTORIES) for c in callees):
                    yield name, value


def _indexing(module: Module, use: ast.Name) -> ast.Name | ast.Subscript:
    """Return the whole chain of subscripts that begins at a name."""
    node: ast.Name | ast.Subscript = use
    while isinstance(parent := module.parent(node), ast.Subscript) and parent.value is node:
        node = parent
    return node


def _indices(module: Module, node: ast.expr) -> str:
    if not isinstance(node, ast.Subscript):
        return ""
    own = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    return _indices(module, node.value) + "".join(f"[{module.source.segment(i)}]" for i in own)


def _is_on_the_host(module: Module, creation: ast.expr) -> bool:
    if not isinstance(creation, ast.Call) or not (module.callee(creation) or "").startswith(
        "torch"
    ):
        return False
    return not any(each.arg in ("device", "requires_grad", None) for each in creation.keywords)


def _leaves_early(loop: ast.For) -> bool:
    return any(isinstance(node, ast.Return | ast.Yield) for node in ast.walk(loop))


RULES = [Transformation("fill_at_once", write=_write)]
