"""What exactly a run starts, and what it counts as a step."""

import ast
import posixpath
import re
from pathlib import PurePosixPath

from profine_ls.analysis.python.module import load_module
from profine_ls.analysis.training import Loop
from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.probe.wire.jobs import LoopLines
from profine_ls.settings.project import RunSettings
from profine_ls.source.imports import find_module
from profine_ls.source.parsing import InvalidSyntax
from profine_ls.source.text import SourceFile


def module_name(context: Context, script: str, settings: RunSettings) -> str | None:
    """The name for `python -m`, if that was asked for or is the only way the script can run."""
    path = PurePosixPath(script).with_suffix("")
    needs_package = _has_relative_imports(context.project.read(script)) or path.name == "__main__"
    if not (needs_package if settings.module is None else settings.module):
        return None
    start = (context.project.root / (settings.cwd or ".")).resolve()
    location = context.project.root / path
    base = start if location.parent.is_relative_to(start) else context.project.root
    parts = list(location.relative_to(base).parts)
    if len(parts) > 1 and parts[0] == "src" and not (base / "src" / "__init__.py").exists():
        parts.pop(0)
    if parts == ["__main__"]:
        return None
    return ".".join(parts).removesuffix(".__main__")


def _has_relative_imports(source: SourceFile) -> bool:
    try:
        return any(statement.level for statement in load_module(source).nodes(ast.ImportFrom))
    except InvalidSyntax:
        return any(line.startswith("from .") for line in source.lines)


def named_loop(context: Context, script: str, settings: RunSettings) -> LoopLines | None:
    if settings.step_line is None:
        return None
    file, _, number = settings.step_line.rpartition(":")
    path, line = posixpath.normpath(file or script), int(number)
    module = load_module(context.project.read(path))
    loops: list[Loop] = [*module.nodes(ast.For), *module.nodes(ast.While)]
    for loop in loops:
        if loop.lineno == line < loop.body[0].lineno:
            end = loop.body[-1].end_lineno or line
            return LoopLines(file=path, line=line, body_start=loop.body[0].lineno, body_end=end)
    raise ProfineError("--step-line must name the first line of a for or while loop.", path, line)


def with_import_hint(failure: ProfineError, context: Context) -> ProfineError:
    missing = re.search(r"No module named '([\w.]+)'", failure.message)
    if (
        missing
        and failure.file
        and (path := find_module(context.project, failure.file, missing[1]))
    ):
        failure.message += f". The project has {path}: install it, or set PYTHONPATH."
    return failure
