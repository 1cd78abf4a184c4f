"""Runs the command line as a user would."""

import contextlib
import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).parents[1]
EXAMPLES = REPOSITORY / "examples"


class CommandFailed(SystemExit):
    """Unless it is caught, it ends the benchmark with the command's error."""


def command_line(*arguments: object, checkout: Path = REPOSITORY) -> list[str]:
    """`checkout` may hold another commit, to measure beside this one."""
    path = f"import sys; sys.path.insert(0, {str(checkout.resolve() / 'server')!r})"
    start = f"{path}; from profine_ls.cli.main import main; main()"
    return [sys.executable, "-c", start, "--json", *map(str, arguments)]


@contextlib.contextmanager
def busy_core(is_wanted: bool = True) -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", f"while {is_wanted}: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def profine(folder: Path, *arguments: object, checkout: Path = REPOSITORY) -> Any:
    command = command_line(*arguments, checkout=checkout)
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if result.returncode:
        raise CommandFailed(result.stderr.strip().rpartition("\n")[2])
    return json.loads(result.stdout)


def export(commit: str, folder: str) -> Path:
    archive = subprocess.check_output(["git", "archive", commit], cwd=REPOSITORY)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return Path(folder)


def copy_example(name: str, folder: Path) -> str:
    """Returns the entry script."""
    source = EXAMPLES / name
    for file in source.glob("*.py") if source.is_dir() else [source]:
        shutil.copy(file, folder)
    return "train.py" if source.is_dir() else name


def describe(proof: Any) -> str:
    if proof is None:
        return "nothing was kept"
    if proof["speedup"] is None:
        return f"{proof['verdict']}, and not timed"
    before, after = (proof[side]["step_ms"]["mean"] for side in ("baseline", "candidate"))
    speedup = "{estimate:.2f}× ({low:.2f}–{high:.2f})".format(**proof["speedup"])
    machine = proof["environment"]["device_name"]
    return f"{proof['verdict']}, {speedup}, {before:.2f} → {after:.2f} ms on {machine}"
