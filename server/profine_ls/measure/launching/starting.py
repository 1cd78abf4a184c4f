"""Works out what exactly a run starts, and what it counts as a step."""

import ast
import posixpath
import re
from pathlib import PurePosixPath

from profine_ls.analysis.python.loops import Loop
from profine_ls.analysis.python.module import load_module
from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.probe.wire.jobs import LoopLines
from profine_ls.runners.failures import ScriptCrashed
from profine_ls.settings.project import RunSettings
from profine_ls.source.imports import find_module
from profine_ls.source.notebooks.notebook import is_notebook
from profine_ls.source.parsing import InvalidSyntax
from profine_ls.source.places import line_named
from profine_ls.source.text import SourceFile
from profine_ls.source.versions import Version


def module_name(context: Context, script: str, settings: RunSettings) -> str | None:
    """Return the name for `python -m`, if that was asked for or the script needs it."""
    if is_notebook(script):
        return None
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
    path, line = line_named(context.project, settings.step_line, script)
    module = load_module(context.project.read(path))
    loops: list[Loop] = [*module.nodes(ast.For), *module.nodes(ast.While)]
    for loop in loops:
        if loop.lineno == line < loop.body[0].lineno:
            end = loop.body[-1].end_lineno or line
            return LoopLines(file=path, line=line, body_start=loop.body[0].lineno, body_end=end)
    message = "--step-line must name the first line of a for or while loop."
    raise module.source.blame(ProfineError(message), line)


def with_cell(failure: ProfineError, version: Version) -> ProfineError:
    """Add the notebook cell to a failure. `version` is the code that ran."""
    file = version.files.get(failure.file or "")
    return file.blame(failure, failure.line) if file else failure


def with_import_hint(failure: ProfineError, context: Context) -> ProfineError:
    missing = re.search(r"No module named '([\w.]+)'", failure.message)
    if (
        missing
        and failure.file
        and (path := find_module(context.project, failure.file, missing[1]))
    ):
        failure.message += f". The project has {path}: install it, or set PYTHONPATH."
    return failure


def folder_name(context: Context, settings: RunSettings) -> str:
    """Name the folder that the script starts in, from the project's own folder down."""
    return posixpath.normpath(f"{context.project.root.name}/{settings.cwd or '.'}") + "/"


def with_folder_hint(failure: ProfineError, folder: str) -> ProfineError:
    if isinstance(failure, ScriptCrashed) and "No such file or directory" in failure.message:
        advice = f"It started in {folder}, which `cwd` in [tool.profine] changes."
        failure.message = f"{failure.message.rstrip('.')}. {advice}"
    return failure
