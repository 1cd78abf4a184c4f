"""Starts the probe in every Python process of a run, then yields to the user's own hook."""

import importlib
import os
import sys


def _start() -> None:
    here = os.path.dirname(__file__)
    # The script may start helpers in an older Python than its own.
    is_supported = sys.hexversion >= 0x03090000
    if is_supported and os.environ.keys() & {"PROFINE_RUN", "PROFINE_FORK_SERVER"}:
        importlib.import_module("_profine_probe.boot").start()
    elif is_supported and "PROFINE_WATCH" in os.environ:
        importlib.import_module("_profine_probe.watching.start").start()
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
