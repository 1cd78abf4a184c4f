"""Finds the script to run for a file, and the line on which to offer the run."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path, PurePosixPath

from profine_ls.analysis.facts import facts_of
from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Program
from profine_ls.analysis.python.syntax import is_main_guard
from profine_ls.analysis.training_code import LIBRARIES, is_training_script, training_start
from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.records.runs import SCRIPT_KINDS
from profine_ls.source.project import Project, python_files
from profine_ls.store.history import stored_runs

_MAX_SEARCHED_FILES = 3000
_MAX_IMPORTERS = 200
_IMPORT = re.compile(r"^[ \t]*(?:from|import)[ \t][^(\n]*(?:\([^)]*)?", re.MULTILINE)


def entry_script(context: Context, path: str) -> str:
    """Return the likeliest script that runs a file, searching only if no stored run tells."""
    if _is_entry(context, path):
        return path
    return next(chain(_ran_with(context, path), _importing_scripts(context.project, path)), path)


def entry_scripts(context: Context, path: str) -> list[str]:
    """Return the scripts that may run a file, the likeliest first, or else the file itself."""
    if _is_entry(context, path):
        return [path]
    found = chain(_ran_with(context, path), _importing_scripts(context.project, path))
    return list(dict.fromkeys(found)) or [path]


def launch_line(program: Program, module: Module) -> int | None:
    """Return the line for a code lens: the training loop, or else where the script starts."""
    facts = facts_of(program, module)
    loops = facts.loops_in(module) if facts else []
    guard = next(filter(is_main_guard, module.tree.body), None)
    start = loops[0] if loops else training_start(program, module) or guard
    files = program.imported_by(module) if start else []
    return start.lineno if start and any(m.imports_library(*LIBRARIES) for m in files) else None


def _is_entry(context: Context, path: str) -> bool:
    return path in _ran_with(context, path) or is_training_script(
        Program(context.project, [path]), path
    )


def _ran_with(context: Context, path: str) -> list[str]:
    runs = (run for run in stored_runs(context.store) if run.kind in SCRIPT_KINDS)
    scripts = [run.script for run in runs if run.script and path in run.files]
    return list(filter(context.project.exists, scripts))


def _importing_scripts(project: Project, path: str) -> Iterator[str]:
    """Yield the training scripts that import a file, parsing only those that may do so."""
    locations = islice(python_files(project.root), _MAX_SEARCHED_FILES)
    words = {
        other: _imported_words(project, other)
        for other in (location.relative_to(project.root).as_posix() for location in locations)
    }
    reached = [path]
    for imported in reached:
        name = PurePosixPath(imported.removesuffix("/__init__.py")).stem
        importers = [other for other in words if name in words[other] and other not in reached]
        reached += importers[: _MAX_IMPORTERS - len(reached)]
    for other in reached[1:]:
        program = Program.with_imports(project, [other])
        if path in program.modules and is_training_script(program, other):
            yield other


def _imported_words(project: Project, path: str) -> frozenset[str]:
    try:
        if path in project.overlays:
            return _words_in(project.overlays[path].text)
        return _words_on_disk(project.root, path, (project.root / path).stat().st_mtime_ns)
    except (OSError, ProfineError):
        return frozenset()


@lru_cache(maxsize=_MAX_SEARCHED_FILES)
def _words_on_disk(root: Path, path: str, _changed: int) -> frozenset[str]:
    return _words_in(Project(root).read(path).text)


def _words_in(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", " ".join(_IMPORT.findall(text))))
