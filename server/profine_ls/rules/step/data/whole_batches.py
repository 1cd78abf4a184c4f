"""Makes a loader fetch a whole batch from its dataset with one list of indices."""

import ast

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.loaders import Loader, events_of, loading_code
from profine_ls.analysis.origins import origins
from profine_ls.analysis.python.module import Function
from profine_ls.analysis.python.syntax import (
    lines_of,
    method_name,
    number,
    own_lines,
    receiver,
    self_attribute,
    variable,
    without_docstring,
)
from profine_ls.rules.base import WHOLE_STEP, Fix, Module, Program, Reason, because, with_keywords
from profine_ls.rules.step.data.frame_rows import cells_read, is_own_index
from profine_ls.source.text import Lines

_CONSTRUCTORS = [f"torch.{n}" for n in "tensor as_tensor from_numpy FloatTensor LongTensor".split()]
_CASTS = ("astype", "double", "float", "long", "to")


def gives_whole_batches(program: Program, module: Module, getter: Function) -> bool:
    """Tell whether the getter only indexes and converts, once its data frames are arrays."""
    cells = cells_read(program, module, getter)
    *steps, last = without_docstring(getter) or getter.body
    if cells is None or not (isinstance(last, ast.Return) and last.value):
        return False
    index, from_frames = getter.args.args[1].arg, {found.node for found in cells}

    def kind_of(node: ast.expr | None) -> str | None:
        match node:
            case _ if node in from_frames:
                return "array"
            case ast.Subscript(value=held, slice=ast.Name(id=name)) if name == index:
                return "array" if self_attribute(held) else None  # A trial shows what it is.
            case ast.Name() if len(bindings := module.bindings(node.id, node)) == 1:
                return kind_of(bindings[0].value)
            case ast.Call(args=[inner]) if module.callee(node) in _CONSTRUCTORS:
                return "tensor" if kind_of(inner) else None
            case ast.Call() if method_name(node) in _CASTS:
                return kind_of(receiver(node))
            case ast.BinOp(left=left, right=right) if number(right) is not None:
                return kind_of(left)
        return None

    is_plain = all(is_own_index(module, b.node) for b in module.bindings(index, last)) and all(
        isinstance(step, ast.Assign) and isinstance(step.targets[0], ast.Name)
        for step in steps
        if not (isinstance(step, ast.If) and "is_tensor" in ast.unparse(step.test))
    )
    return is_plain and all(kind_of(part) == "tensor" for part in _parts_of(last.value))


def by_whole_batches(
    facts: StepFacts, loader: Loader, dataset: ast.expr, name: str
) -> Fix | Reason:
    """Give the loader the row numbers, and the dataset called `name` a batch of them."""
    for where, use in facts.uses("dataset"):
        # Afterwards, `loader.dataset` has only the right length.
        is_length = variable(getattr(where.parent(use), "func", None)) == "len"
        owners = origins(facts.program, where, use.value) if isinstance(use, ast.Attribute) else []
        if not is_length and any(owner.node is loader.call for owner in owners):
            return because("dataset_is_inspected")
    indices = Fix(replacements={dataset: f"range(len({name}))"})
    return indices | with_keywords(loader.call, collate_fn=f"{name}.__getitem__")


def stands_alone(module: Module, loader: ast.Call) -> bool:
    """Tell whether new code can run just before the loader, in a statement of its own."""
    statement = module.statement_of(loader)
    return getattr(statement, "value", getattr(statement, "iter", None)) is loader


def loading_lines(facts: StepFacts, loader: Loader) -> Lines:
    """Return the lines that wait for or make its batches. Under a framework, all input counts."""
    waiting = [event.site for event in events_of(facts, loader, "batch")]
    making = [(m, node) for m, node in loading_code(facts, loader) if isinstance(node, ast.stmt)]
    lines = {(where.path, line) for where, node in waiting for line in own_lines(node)}
    lines |= {(where.path, line) for where, node in making for line in lines_of(node)}
    return frozenset(lines) if facts.loops else WHOLE_STEP


def _parts_of(sample: ast.expr) -> list[ast.expr]:
    match sample:
        case ast.Tuple(elts=parts) | ast.List(elts=parts) | ast.Dict(values=parts):
            return parts
    return [sample]
