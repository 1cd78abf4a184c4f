"""Adds one of the helpers in `config/templates` beside a file, and imports it there."""

import ast
import posixpath
from collections.abc import Iterable

from profine_ls.analysis.python.syntax import is_main_guard
from profine_ls.rules.base import Fix, Module, Program, Reason, because
from profine_ls.settings.tables import load_template


def with_helper(
    program: Program, module: Module, name: str, members: Iterable[str]
) -> Fix | Reason:
    folder = posixpath.dirname(module.path)
    path, text = posixpath.join(folder, f"{name}.py"), load_template(f"{name}.py")
    is_there = program.project.exists(path)
    if is_there and program.project.read(path).text != text:
        return because("file_exists", file=path)
    importers = program.importers(module)
    is_script = any(map(is_main_guard, module.tree.body)) or not importers
    # A folder is a package to the files outside it, with or without an __init__.py.
    folders = {posixpath.dirname(other.path) for other in (module, *importers)}
    has_init = program.project.exists(posixpath.join(folder, "__init__.py"))
    in_package = not is_script and (has_init or folders != {folder})
    is_relative = in_package or any(node.level for node in module.nodes(ast.ImportFrom))
    statement = f"from {'.' if is_relative else ''}{name} import {', '.join(sorted(set(members)))}"
    return Fix(imports=(statement,), new_files={} if is_there else {path: text})
