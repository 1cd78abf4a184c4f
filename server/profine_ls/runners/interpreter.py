"""Chooses and inspects the Python that runs the user's script."""

import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from profine_ls.errors import ProfineError
from profine_ls.records.base import release_of
from profine_ls.rules.installed_torch import Release
from profine_ls.settings.project import ProjectSettings, RunSettings
from profine_ls.source.text import SourceFile

_log = logging.getLogger(__name__)
_BINARY = "Scripts/python.exe" if os.name == "nt" else "bin/python"
_INSPECT = (
    "import sys\n"
    "if sys.version_info < (3, 9): sys.exit(4)\n"
    "import importlib.util\n"
    "sys.exit(0 if all(map(importlib.util.find_spec, sys.argv[1:])) else 3)"
)
# This reads a file, since importing torch takes seconds. It also works before Python 3.9.
_VERSIONS = (
    "import sys\n"
    "sys.path = [folder for folder in sys.path if folder]\n"
    "import importlib.util, os\n"
    "torch = importlib.util.find_spec('torch')\n"
    "if not (torch and torch.origin): sys.exit(3)\n"
    "print(open(os.path.join(os.path.dirname(torch.origin), 'version.py')).read())"
)
_VERSIONS_SHOWN = re.compile(rb"^__version__ = ['\"](.+?)['\"]", re.M)
_TORCH = ["torch"]
_PROBLEMS = {3: "cannot import torch", 4: "is older than Python 3.9"}
_ADVICE = "Choose your training environment's Python with --python, or the `python` setting."


def find_interpreter(
    root: Path, settings: RunSettings, plain_imports: Sequence[str] | None = None
) -> list[str]:
    """Return the command for the chosen Python, or else for the first one that has torch.

    `plain_imports` lists the libraries of a script that may run without torch.
    """
    chosen, env = settings.python, settings.env
    if chosen is not None:
        command = _parse_command(chosen, root)
        # A command with a prefix may queue for a machine, so it is not tried before the run.
        needed = _TORCH if plain_imports is None else []
        problem = _problem_with(command[0], env, needed) if len(command) == 1 else None
        if problem is not None:
            raise ProfineError(f"The interpreter {command[0]} {problem}. {_ADVICE}")
        return command
    candidates = list(dict.fromkeys(_candidates(root, settings.preferred_python)))
    wishes = [] if plain_imports is None else [[*_TORCH, *plain_imports], plain_imports]
    for wish in (*wishes, _TORCH):
        for candidate in candidates:
            if _problem_with(candidate, env, wish) is None:
                return [candidate]
    tried = ", ".join(candidates)
    raise ProfineError(f"Found no Python that can import torch (tried {tried}). {_ADVICE}")


def find_command(
    root: Path, settings: RunSettings, plain_imports: Sequence[str] | None = None
) -> list[str]:
    """Return what precedes the script: the interpreter, or a launcher from its environment."""
    *prefix, python = interpreter = find_interpreter(root, settings, plain_imports)
    if settings.launcher is None:
        return interpreter
    program, *arguments = split_command(settings.launcher)
    if prefix:  # The launcher may be on another machine, where we cannot look for it.
        return [*prefix, os.path.join(os.path.dirname(python), program), *arguments]
    located = shutil.which(program, path=os.path.dirname(python)) or _locate(program, root)
    if located is None:
        raise ProfineError(f"The launcher {program} is neither beside {python} nor on the PATH.")
    return [located, *arguments]


def installed_versions(
    root: Path, project: ProjectSettings, overrides: RunSettings
) -> list[Release | None]:
    """Return the torch release of the project's interpreter, and of each script's own."""
    own = [project.overridden_by(one) for one in project.scripts.values() if one.python or one.env]
    return [_installed(root, settings.overridden_by(overrides)) for settings in (project, *own)]


def _installed(root: Path, settings: RunSettings) -> Release | None:
    if settings.python is None:
        candidates = list(dict.fromkeys(_candidates(root, settings.preferred_python)))
    else:  # A command with a prefix may queue for a machine, so it is not started.
        candidates = list(filter(None, [_locate(settings.python, root)]))
    for python in candidates:
        try:
            answer = ask_python([python], _VERSIONS, env=settings.env, cwd=root)
        except ProfineError:
            return None
        if answer.returncode != 3:
            shown = _VERSIONS_SHOWN.search(answer.stdout)
            return release_of(shown[1].decode()) if shown else None
    return None


def can_parse(root: Path, settings: RunSettings, source: SourceFile) -> bool:
    code = "import ast, sys; ast.parse(sys.stdin.buffer.read())"
    try:
        python = find_interpreter(root, settings)
        return ask_python(python, code, given=source.program()).returncode == 0
    except ProfineError:
        return False


def split_command(command: str) -> list[str]:
    try:
        lexer = shlex.shlex(command, posix=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        if sys.platform == "win32":
            lexer.escape = ""  # A backslash separates folders there.
        words = list(lexer)
    except ValueError as error:
        raise ProfineError(f"{command!r} is not a command: {error}.") from error
    if not words:
        raise ProfineError("The interpreter or launcher is set to an empty command.")
    return words


def _parse_command(text: str, root: Path) -> list[str]:
    if (whole := _locate(text, root)) is not None:
        return [whole]
    program, *arguments = split_command(text)
    if (located := _locate(program, root)) is None:
        raise ProfineError(f"The interpreter {program} does not exist. {_ADVICE}")
    return [located, *arguments]


def _locate(name: str, root: Path) -> str | None:
    # Links are left unresolved: a virtual environment's python is one.
    path = root / os.path.expanduser(name)
    if name and os.path.isfile(path / _BINARY):
        return str(path / _BINARY)
    found = shutil.which(path if os.path.dirname(name) else name)
    return os.path.abspath(found) if found else None


def _candidates(root: Path, preferred: str | None) -> Iterator[str]:
    if preferred and (found := _locate(preferred, root)):
        yield found
    active = os.environ.get("VIRTUAL_ENV")
    for folder in (active, root / ".venv", root / "venv", os.environ.get("CONDA_PREFIX")):
        if folder and os.path.isfile(Path(folder, _BINARY)):
            yield str(Path(folder, _BINARY))
    yield sys.executable
    for name in ("python", "python3"):
        if found := shutil.which(name):
            yield os.path.abspath(found)


def _problem_with(python: str, env: dict[str, str], libraries: Sequence[str]) -> str | None:
    try:
        status = ask_python([python], _INSPECT, libraries, env).returncode
    except ProfineError as error:
        return f"could not be started ({error})"
    return _PROBLEMS.get(status, "is not a working Python") if status else None


def ask_python(
    command: list[str],
    code: str,
    arguments: Sequence[str] = (),
    env: dict[str, str] | None = None,
    cwd: Path | None = None,
    given: bytes = b"",
) -> subprocess.CompletedProcess[bytes]:
    """Run a few lines of code in the user's interpreter."""
    started = time.monotonic()
    try:
        return subprocess.run(
            [*command, "-B", "-c", code, *arguments],
            env={**os.environ, **(env or {})},
            cwd=cwd,
            input=given,
            capture_output=True,
            timeout=120,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ProfineError(str(error)) from error
    finally:
        shown = shlex.join([*command, "-c", "...", *arguments])
        _log.debug("Inspecting Python: `%s` took %.1f s", shown, time.monotonic() - started)
