"""What there is to run on a GPU, the most valuable first. on_gpu.py starts each part as:

python benchmarks/gpu_parts.py PART CHECKOUTS RESULT.json
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from checkouts import Script, load_table, prepare
from commands import REPOSITORY, copy_example, profine
from public_scripts import device_of, run, search

BUDGET_S = 300
EXAMPLES = {"char_lm": 6, "starved_cnn.py": 40}  # with the speedup that each should reach
FIVE_EDITS = "sdpa fused_adamw tf32_matmul bf16_mixed_precision torch_compile_max_autotune".split()
# PPO alternates a rollout with 320 updates, so it is timed over whole rounds of both.
PPO_STEPS = {"steps": 1600, "warmup": 640}
# Tests that measure time or fill the memory need the card to themselves.
SIDE_BY_SIDE = "--numprocesses=auto --maxprocesses=6"

Part = Callable[[Path, Path], dict[str, Any]]  # It is given the checkouts and a scratch folder.


class Outcomes:
    """This is a plug-in for pytest."""

    def __init__(self) -> None:
        self.passed, self.failed = 0, dict[str, str]()

    def pytest_runtest_logreport(self, report: Any) -> None:
        self.passed += report.passed and report.when == "call"
        if report.failed:
            self.failed[report.nodeid] = report.longreprtext[-3000:]


def tests(arguments: str, checkouts: Path, work: Path) -> dict[str, Any]:
    import pytest

    outcomes, marks = Outcomes(), "(gpu or any_device) and not slow"
    words = [str(REPOSITORY / w) if w.startswith("tests/") else w for w in arguments.split()]
    status = pytest.main(["-q", "--tb=short", "-m", marks, *words], plugins=[outcomes])
    error = {"error": f"pytest ended with {pytest.ExitCode(status).name}"} if status else {}
    return {"passed": outcomes.passed, "failed": outcomes.failed, **error}


def prepared(name: str, checkouts: Path, work: Path) -> Script:
    return prepare(
        name, load_table()[name], checkouts, work, sys.executable, device_of(sys.executable)
    )


def example(name: str, checkouts: Path, work: Path) -> dict[str, Any]:
    size = "full" if device_of(sys.executable) == "gpu" else "tiny"
    (work / "pyproject.toml").write_text(f'[tool.profine]\nargs = ["--size={size}"]\n')
    return search(Script(name, work, copy_example(name, work), []), BUDGET_S)


def public(name: str, checkouts: Path, work: Path) -> dict[str, Any]:
    return search(prepared(name, checkouts, work), BUDGET_S)


def five_edits(checkouts: Path, work: Path) -> dict[str, Any]:
    """A profile and no proof, which would pay for the tuning several times."""
    script = prepared("chargpt", checkouts, work)
    run(script, "profile", script.file)
    run(script, "edit", script.file, *(f"--optimization={rule}" for rule in FIVE_EDITS))
    return step_time(with_edits(script))


def optimized_ppo(checkouts: Path, work: Path) -> dict[str, Any]:
    script = prepared("ppo_continuous", checkouts, work)
    return search(script, BUDGET_S) | step_time(with_edits(script), **PPO_STEPS)


def as_written(name: str, checkouts: Path, work: Path, **steps: int) -> dict[str, Any]:
    return step_time(prepared(name, checkouts, work), **steps)


def with_edits(script: Script) -> Script:
    if (edited := script.folder / "profine_output/edit/files").exists():
        shutil.copytree(edited, script.root, dirs_exist_ok=True)
    return script


def step_time(script: Script, steps: int = 230, warmup: int = 30) -> dict[str, Any]:
    timing = ("--steps", steps, "--warmup", warmup, "--detail", "timing")
    record = profine(script.folder, "--root", script.root, "profile", script.file, *timing)
    return {"step_ms": record["step_ms"]["mean"], "device": record["environment"]["device_name"]}


def untuned_scripts() -> list[str]:
    return [name for name, entry in load_table().items() if entry["applies"]]


def all_parts() -> dict[str, Part]:
    gpu, runs = "tests/gpu/test_", "tests/runs/"
    parts: dict[str, Part] = {
        "basics": partial(tests, f"{gpu}device.py {gpu}cases.py {gpu}timing.py"),
        "chargpt": partial(public, "chargpt"),
        "five_edits": five_edits,
        "rules": partial(tests, f"{SIDE_BY_SIDE} {gpu}fixes.py {runs}rules/test_spellings.py"),
        "llms_from_scratch": partial(public, "llms_from_scratch"),
        "authors_edit": partial(as_written, "authors_edit"),
        "ppo_continuous": optimized_ppo,
        "leanrl": partial(as_written, "leanrl", **PPO_STEPS),
        "full_card": partial(tests, f"{gpu}check.py"),
        "graphs": partial(tests, f"{gpu}graphs.py {gpu}search.py"),
        "profiles": partial(tests, f"{gpu}profiles.py {gpu}real_card.py"),
        "catalog": partial(tests, f"{SIDE_BY_SIDE} {runs}rules/test_catalog_is_same.py"),
        "proofs": partial(tests, f"{SIDE_BY_SIDE} {runs}comparison/test_whole_training.py"),
        "rounding": partial(tests, f"{runs}comparison/test_maths_and_rounding.py"),
    }
    parts |= {name: partial(public, name) for name in untuned_scripts() if name not in parts}
    return parts | {name: partial(example, name) for name in EXAMPLES}


if __name__ == "__main__":
    part, checkouts, result = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        found = all_parts()[part](Path(checkouts), Path(scratch).resolve())
    Path(result).write_text(json.dumps(found))
