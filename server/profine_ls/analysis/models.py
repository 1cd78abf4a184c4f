"""Recognizes models, and the layers that they are made of."""

import ast
import re

from profine_ls.analysis.facts import facts_of
from profine_ls.analysis.origins import called_name, origins
from profine_ls.analysis.python.module import Function, Module
from profine_ls.analysis.python.program import Located, Program
from profine_ls.analysis.python.syntax import last_name, variable
from profine_ls.analysis.training import is_model_class

_MODEL_NAME = re.compile(r"(^|_)(model|net|network|generator|discriminator|encoder|decoder)$")
_MODEL_LIBRARIES = ("torch.nn.", "torchvision.models.", "timm.")
_IMAGE_LIBRARIES = ("torchvision.models.", "timm.")
_MAX_PARTS = 300


def is_model(program: Program, module: Module, node: ast.expr) -> bool:
    """A network, as opposed to a loss or a plain function."""
    if _was_called_as_a_module(program, module, node):
        return True
    if variable(node) is None or module.qualified(node) or program.definition(module, node):
        return False
    if last_name(node) == "self":
        owner = module.class_of(node)
        return owner is not None and is_model_class(program, module, owner)
    made = [_makes_model(program, *origin) for origin in origins(program, module, node)]
    return any(made) or (None in made and bool(_MODEL_NAME.search(last_name(node).lower())))


def class_made_by(program: Program, module: Module, node: ast.expr) -> Located[ast.ClassDef] | None:
    found = program.definition(module, node.func) if isinstance(node, ast.Call) else None
    if found and isinstance(found.node, ast.ClassDef):
        return Located(found.module, found.node)
    return None


def parts_of(program: Program, module: Module, node: ast.expr) -> list[Located[ast.AST]]:
    """The code that builds and runs a value: its origins, and what those name in the project."""
    parts: list[Located[ast.AST]] = [*origins(program, module, node)]
    for where, part in parts:
        for inner in ast.walk(part):
            named = isinstance(inner, ast.Name | ast.Attribute) and isinstance(inner.ctx, ast.Load)
            found = program.definition(where, inner) if named else None
            if found and found not in parts and len(parts) < _MAX_PARTS:
                parts.append(found)
    return parts


def calls_among(parts: list[Located[ast.AST]]) -> list[Located[ast.Call]]:
    nodes = ((where, node) for where, part in parts for node in ast.walk(part))
    return [Located(where, node) for where, node in nodes if isinstance(node, ast.Call)]


def has_convolutions(parts: list[Located[ast.AST]], kinds: str = "123") -> bool:
    layer = re.compile(rf"torch\.nn\.(functional\.)?conv(_?transpose)?[{kinds}]d", re.IGNORECASE)
    callees = (where.callee(call) or "" for where, call in calls_among(parts))
    return any(layer.match(name) or ("2" in kinds and _is_image_model(name)) for name in callees)


def forward_around(program: Program, module: Module, node: ast.AST) -> Function | None:
    function = module.function_of(node)
    owner = module.parent(function) if function else None
    is_method = isinstance(owner, ast.ClassDef) and is_model_class(program, module, owner)
    return function if function and is_method and function.name == "forward" else None


def _was_called_as_a_module(program: Program, module: Module, node: ast.expr) -> bool:
    facts, call = facts_of(program, module), module.parent(node)
    if facts is None or not isinstance(call, ast.Call) or call.func is not node:
        return False
    called = facts.function_called_by(call)
    is_method = called is not None and called.node.name == last_name(node)
    events = facts.under(call, "forward", "inference")
    return not is_method and any(event.site.node is call and event.direct for event in events)


def _is_image_model(callee: str) -> bool:
    return callee.startswith(_IMAGE_LIBRARIES) and not re.search("vit|swin", callee)


def _makes_model(program: Program, module: Module, origin: ast.expr) -> bool | None:
    """None if the origin says nothing either way."""
    if not isinstance(origin, ast.Call):
        return None
    name = called_name(module, origin)
    if re.search("Loss|Criterion|Tokenizer|Processor", name + ast.unparse(origin.func)):
        return False
    if made := class_made_by(program, module, origin):
        return is_model_class(program, *made)
    is_known = (module.callee(origin) or "").startswith(_MODEL_LIBRARIES)
    return True if is_known or name == "from_pretrained" else None
