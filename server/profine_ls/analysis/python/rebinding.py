"""Finds code that can make a name mean something other than what its import or assignment says."""

import ast

from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Program

_LIBRARIES = ("torch.", "numpy.")


def names_are_certain(program: Program, module: Module) -> bool:
    has_star = any(alias.name == "*" for alias in module.nodes(ast.alias))
    return not has_star and not any(map(_patches_a_library, program.imported_by(module)))


def _patches_a_library(module: Module) -> bool:
    """Tell whether the file patches torch or NumPy, as some do to run without a GPU."""
    stores = (node for node in module.nodes(ast.Attribute) if isinstance(node.ctx, ast.Store))
    owners = [store.value for store in stores]
    owners += [given for call in module.calls_named("setattr") for given in call.args[:1]]
    names = (f"{module.qualified(owner)}." for owner in owners)
    return any(n.startswith(_LIBRARIES) and not n.startswith("torch.backends.") for n in names)
