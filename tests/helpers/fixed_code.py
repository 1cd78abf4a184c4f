"""Runs a rule's case in this process, before and after its fix."""

import os
import sys
import types
import warnings
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from profine_ls.records.base import EditClass
from rule_cases import CATALOG, fixed_files

_TOLERANCES = {
    EditClass.EXACT: {"rtol": 0, "atol": 0},
    EditClass.REORDERED: {"rtol": 1e-4, "atol": 1e-5},
    EditClass.REDUCED_PRECISION: {"rtol": 2e-2, "atol": 5e-3},
    EditClass.CHANGES_TRAINING: {"rtol": 2e-2, "atol": 5e-3},
}


def check_by_running(case):
    """The fix keeps the result; and `shows`, where this machine can show it, turns true."""
    files = fixed_files(case)
    shows = case["shows"] if torch.cuda.is_available() or not case.get("needs_gpu") else None
    expected, was_shown = _execute(case["code"], shows, {})
    actual, is_shown = _execute(files.pop("main.py"), shows, files)
    assert shows is None or (is_shown and not was_shown)
    tolerance = _TOLERANCES[case.get("tolerance", CATALOG[case["rule"]].edit_class)]
    torch.testing.assert_close(actual, expected, **tolerance)


def _execute(code, shows, helpers):
    torch.manual_seed(0)
    np.random.seed(0)
    main = types.ModuleType("__main__")
    for path, text in helpers.items():
        Path(path).write_text(text)
        sys.modules.pop(Path(path).stem, None)
    with _fresh_process_state(main), warnings.catch_warnings(record=True, action="always") as said:
        with torch.profiler.profile() as profiler:
            exec(code, vars(main))
        names = Counter(event.name for event in profiler.events())

        def ran(part):
            return sum(count for name, count in names.items() if part in name)

        def warned(part):
            return any(part in str(warning.message) for warning in said)

        is_shown = shows and eval(shows, {**vars(main), "ran": ran, "warned": warned, "os": os})
    return main.result if hasattr(main, "result") else main.model.state_dict(), is_shown


@contextmanager
def _fresh_process_state(main):
    own, sys.modules["__main__"] = sys.modules["__main__"], main
    torch.set_warn_always(True)
    graph, replay = torch.cuda.CUDAGraph, torch.cuda.CUDAGraph.replay
    try:
        with (
            mock.patch.object(graph, "replay", torch.profiler.record_function("replay")(replay)),
            mock.patch("sys.dont_write_bytecode", True),
            mock.patch.dict(os.environ),
            mock.patch("sys.path", [os.getcwd(), *sys.path]),
            mock.patch("torch.cuda.empty_cache", wraps=torch.cuda.empty_cache),
        ):
            yield
    finally:
        sys.modules["__main__"] = own
        torch.set_warn_always(False)
        torch.set_float32_matmul_precision("highest")
        torch.backends.fp32_precision = "none"
        torch.backends.cudnn.benchmark = False
        torch.autograd.set_detect_anomaly(False)
        torch.compiler.reset()
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()
