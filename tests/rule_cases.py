"""A rule's tests are data: `rules/cases/<rule>.yaml`. docs/development.md describes the format."""

import io
import os
import sys
import tokenize
import types
import warnings
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import yaml

from gpu_stand_ins import helper_on_cpu
from profine_ls.analysis.python.program import Program
from profine_ls.records.base import EditClass
from profine_ls.rules.engine import find_issues
from profine_ls.rules.fixing import fix_all
from profine_ls.settings.tables import load_catalog
from profine_ls.source.project import Project
from profine_ls.source.text import SourceFile

FOLDER = Path(__file__).parent / "rules"
NOWHERE = FOLDER / "no-project"
CATALOG = load_catalog(NOWHERE)
SCRIPTS = yaml.safe_load((FOLDER / "scripts.yaml").read_text())
TABLES = {path.stem: yaml.safe_load(path.read_text()) for path in FOLDER.glob("cases/*.yaml")}

_TOLERANCES = {
    EditClass.EXACT: {"rtol": 0, "atol": 0},
    EditClass.REORDERED: {"rtol": 1e-4, "atol": 1e-5},
    EditClass.REDUCED_PRECISION: {"rtol": 2e-2, "atol": 5e-3},
    EditClass.CHANGES_TRAINING: {"rtol": 2e-2, "atol": 5e-3},
}
_KINDS = ("fixes", "fires", "declines", "quiet")


def cases(kind):
    return [
        _resolved(rule, name, case)
        for rule, table in sorted(TABLES.items())
        for name, case in table.get(kind, {}).items()
    ]


def _resolved(rule, name, case):
    table = TABLES[rule]
    case = {"code": case} if isinstance(case, str) else case
    assert None not in (case.get(key, "") for key in case if key != "on_cpu"), f"{rule}: {name}"
    shared = {key: value for key, value in table.items() if key not in _KINDS}
    if "like" in case:
        original = {**table.get("fixes", {}), **table.get("fires", {})}[case["like"]]
        shared = _resolved(rule, name, original)
        code = shared["code"]
    else:
        scripts = case.get("script", table.get("script", "")).split()
        code = "".join(SCRIPTS[script] for script in scripts) + table.get("prelude", "")
    code += case.get("code", "")
    common = {} if "like" in case else table.get("change", {})
    for old, new in {**common, **case.get("change", {})}.items():
        assert old in code, f"{rule}: {name}: {old}"
        code = code.replace(old, new)
    return {**shared, **case, "rule": rule, "name": name, "code": code}


def case_id(case):
    return f"{case['rule']}: {case['name']}"


def program_of(code, files=None):
    texts = {"main.py": code, **(files or {})}
    project = Project(NOWHERE, {path: SourceFile(path, text) for path, text in texts.items()})
    program = Program(project, ["main.py"])
    assert not program.errors
    return program


def issues_in(code, rule, files=None):
    return find_issues(program_of(code, files), {rule: CATALOG[rule]}, requested=[rule])


def fixed_files(code, rule):
    program = program_of(code)
    result = fix_all(program, find_issues(program, {rule: CATALOG[rule]}, None, [rule]), [rule])
    assert not result.errors
    return {path: file.text for path, file in result.files.items()}


def fixed(code, rule):
    return fixed_files(code, rule)["main.py"]


def comments(code):
    tokens = tokenize.generate_tokens(io.StringIO(code, newline=None).readline)
    return sorted(token.string for token in tokens if token.type == tokenize.COMMENT)


def check_by_running(case, on_gpu):
    """The fix keeps the result; and `shows`, where this machine can show it, turns true."""
    files = fixed_files(case["code"], case["rule"])
    after = files.pop("main.py")
    shows = case["shows"] if on_gpu or not case.get("needs_gpu") else None
    expected, was_shown = _execute(case["code"], shows, {})
    versions = [(after, shows, files)]
    if not on_gpu and (files or case.get("on_cpu")):
        for old, new in (case.get("on_cpu") or {}).items():
            after = after.replace(old, new)
        emulated = {path: helper_on_cpu(text) for path, text in files.items()}
        versions.append((after, case["shows"], emulated))
    assert not was_shown
    for code, condition, helpers in versions:
        actual, is_shown = _execute(code, condition, helpers)
        assert is_shown or condition is None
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
        torch.backends.cudnn.benchmark = False
        torch.autograd.set_detect_anomaly(False)
        torch.compiler.reset()
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()
