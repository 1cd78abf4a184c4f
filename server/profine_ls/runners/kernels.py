"""Finds the interpreter behind a Jupyter kernel."""

import json
import os
from pathlib import Path

from jupyter_core.paths import jupyter_path

# Every environment with ipykernel has one of this name, so it says little about which was meant.
DEFAULT_KERNEL = "python3"


def kernel_python(name: str) -> str | None:
    """Return the Python that starts an installed kernel, if its spec gives the full path."""
    for folder in jupyter_path("kernels"):
        for spec in sorted(Path(folder).glob("*/kernel.json")):
            if spec.parent.name.lower() == name.lower():
                return _python_in(spec)
    return None


def _python_in(spec: Path) -> str | None:
    try:
        kernel = json.loads(spec.read_bytes())
    except (OSError, ValueError):
        return None
    match kernel:
        case {"argv": [str(program), *_]} if Path(program).name.startswith("python"):
            return program if os.path.isabs(program) and os.path.isfile(program) else None
    return None
