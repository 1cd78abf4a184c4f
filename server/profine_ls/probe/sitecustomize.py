"""Starts the probe in every Python process of a run, then yields to the user's own hook."""

import importlib
import os
import sys


def _start() -> None:
    here = os.path.dirname(__file__)
    # The script may start helpers in an older Python than its own.
    if os.environ.keys() & {"PROFINE_RUN", "PROFINE_FORK_SERVER"} and sys.hexversion >= 0x03090000:
        importlib.import_module("_profine_probe.boot").start()
    sys.path[:] = [entry for entry in sys.path if entry != here]
    ours = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


_start()
