"""Handles the ways in which a notebook's run differs from a script's."""

import posixpath
from contextlib import suppress

from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.report.sentences import counted
from profine_ls.runners.kernels import DEFAULT_KERNEL, kernel_python
from profine_ls.settings.project import RunSettings
from profine_ls.source.notebooks.notebook import Notebook
from profine_ls.source.project import Project

_MAX_NAMED = 4
_MAX_COMMAND_LENGTH = 40


def as_in_jupyter(context: Context, script: str, settings: RunSettings) -> RunSettings:
    """Choose a notebook's own folder and its kernel's Python, and say what will differ."""
    notebook = context.project.read(script)
    if not isinstance(notebook, Notebook):
        return settings
    if skipped := _skipped(notebook):
        context.ui.notice(skipped)
    preferred, kernel = settings.preferred_python, _kernel_of(context.project, script)
    if kernel and settings.python is None:
        python = kernel_python(kernel)
        if python is None and kernel != DEFAULT_KERNEL and preferred is None:
            context.ui.notice(
                f"Profine found no Python for the kernel {kernel!r}, so it chooses one as for a "
                "script."
            )
        preferred = (preferred or python) if kernel == DEFAULT_KERNEL else (python or preferred)
    folder = settings.cwd or posixpath.dirname(script) or "."
    return settings.model_copy(update={"cwd": folder, "preferred_python": preferred})


def _kernel_of(project: Project, path: str) -> str | None:
    with suppress(ProfineError):  # An editor's copy has no metadata, so the disk is asked.
        saved = Project(project.root).read(path)
        return saved.kernel if isinstance(saved, Notebook) else None
    return None


def _skipped(notebook: Notebook) -> str | None:
    magics = list(notebook.skipped_magics())
    if not magics:
        return None
    # What a later cell may miss comes first.
    magics.sort(key=lambda magic: not magic[1].startswith(("!", "%%", "%pip", "%conda", "%run")))
    named = [
        f"`{_shortened(command)}` ({notebook.cell_line(line)})"
        for line, command in magics[:_MAX_NAMED]
    ]
    more = f", and {len(magics) - _MAX_NAMED} more" if len(magics) > _MAX_NAMED else ""
    return (
        "The run installs nothing and starts no shell command. "
        f"It skips {counted(len(magics), 'line')}: {', '.join(named)}{more}."
    )


def _shortened(command: str) -> str:
    command = " ".join(command.split())
    return f"{command[:_MAX_COMMAND_LENGTH]}…" if len(command) > _MAX_COMMAND_LENGTH else command
