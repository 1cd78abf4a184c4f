"""Runs the command line as a user would."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

EXAMPLES = Path(__file__).parents[1] / "examples"


class CommandFailed(SystemExit):
    """Unless it is caught, it ends the benchmark with the command's error."""


def profine(folder: Path, *arguments: object) -> Any:
    start = "from profine_ls.cli.main import main; main()"
    command = [sys.executable, "-c", start, "--json", *map(str, arguments)]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if result.returncode:
        raise CommandFailed(result.stderr.strip().rpartition("\n")[2])
    return json.loads(result.stdout)


def copy_example(name: str, folder: Path) -> str:
    """Returns the entry script."""
    source = EXAMPLES / name
    for file in source.glob("*.py") if source.is_dir() else [source]:
        shutil.copy(file, folder)
    return "train.py" if source.is_dir() else name


def describe(proof: Any) -> str:
    if proof is None:
        return "nothing was kept"
    before, after = (proof[side]["step_ms"]["mean"] for side in ("baseline", "candidate"))
    speedup = "{estimate:.2f}× ({low:.2f}–{high:.2f})".format(**proof["speedup"])
    machine = proof["environment"]["device_name"]
    return f"{proof['verdict']}, {speedup}, {before:.2f} → {after:.2f} ms on {machine}"
