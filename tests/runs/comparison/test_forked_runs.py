"""A run that is forked from a process that has imported torch must pass for a plain one."""

import sys
import textwrap
import threading
from pathlib import Path

import pytest

from profine_ls.errors import Cancelled, ProfineError
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.measure.versions import current_version
from profine_ls.probe.wire.jobs import EvidencePlan, TimingPlan
from profine_ls.settings.project import RunSettings
from support import Sandbox, contents_of, quick_script, training_script, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="runs are forked only on Linux")

FIRST_STEPS = EvidencePlan(steps=3)
SEEN = """
    import os, random, sys, tempfile
    import numpy as np
    print("seen", sys.argv, __name__, __spec__, random.random(), np.random.rand(), hash("a"))
    print("seen", os.path.relpath(__file__), os.path.relpath(sys.path[0]), sys.stdin.read())
    assert tempfile.gettempdir() == os.environ["TMPDIR"]
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One fork server for all tests."""
    sandbox = Sandbox(tmp_path_factory.mktemp("forked").resolve())
    sandbox.write("train.py", quick_script())
    with open_launcher(sandbox.context, "train.py", RunSettings(args=["--size", "2"])) as launcher:

        def run(script, plan=FIRST_STEPS):
            version = current_version(sandbox.context, "train.py")
            edited = version.edited(
                "test", {"train.py": version.files["train.py"].with_text(script)}
            )
            return launcher.run("Testing", {"only": edited}, plan, seed=0)["only"]

        yield sandbox, launcher, run


def seen_in(outcome):
    return [line for line in outcome.ended.output_tail.splitlines() if line.startswith("seen")]


def test_a_forked_run_sees_and_computes_what_a_fresh_one_does(shared):
    *_, run = shared
    script = training_script(setup=SEEN)
    forked, fresh = run(script), run(script, TimingPlan(3, [], settles=False))
    assert (forked.ended.was_forked, fresh.ended.was_forked) == (True, False)
    assert len(seen_in(forked)) == 2
    assert seen_in(forked) == seen_in(fresh)
    assert forked.result.losses == fresh.result.losses


def test_variables_that_are_set_above_the_imports_take_effect(shared):
    *_, run = shared
    variables = "import os; os.environ['TORCHDYNAMO_VERBOSE'] = '1'"
    outcome = run(quick_script(imports=variables, setup="assert torch._dynamo.config.verbose"))
    assert not outcome.ended.was_forked


def test_a_module_that_is_named_like_a_library_is_the_projects_own(shared):
    sandbox, _, run = shared
    own = sandbox.write("sympy.py", "print('seen the own')")
    try:
        assert seen_in(run(quick_script(imports="import sympy"))) == ["seen the own"]
    finally:
        own.unlink()


def test_a_forked_run_leaves_the_users_files_alone(shared):
    sandbox, _, run = shared
    checkpoint = sandbox.write("model.pt", b"weeks of work" * 100_000)
    before = contents_of(sandbox.root)
    saving = f"torch.save(model, {str(checkpoint)!r}); open({str(checkpoint)!r} + '2', 'w').close()"
    assert run(quick_script(setup=saving)).ended.was_forked
    assert contents_of(sandbox.root) == before


def test_a_crash_is_reported_on_its_line(shared):
    *_, run = shared
    with pytest.raises(ProfineError, match="ZeroDivisionError") as failure:
        run("import torch\n\n1 / 0\n")
    assert (failure.value.file, failure.value.line) == ("train.py", 3)


def test_cancelling_ends_the_run_and_its_daemons(shared):
    _, launcher, run = shared
    heard, cancel = [], launcher.context.cancel
    launcher.context.ui.output = heard.append
    script = (
        "import os, subprocess, time, torch\n"
        "daemon = subprocess.getoutput('setsid sleep 600 >&- 2>&- & echo $!')\n"
        "os.write(1, f'{os.getpid()} {daemon}'.encode())\n"
        "time.sleep(600)\n"
    )
    threading.Thread(target=lambda: wait_until(lambda: heard) and cancel.set()).start()
    with pytest.raises(Cancelled):
        run(script)
    cancel.clear()
    assert [Path("/proc", pid).exists() for pid in heard[0].split()] == [False, False]


def test_every_pair_of_a_benchmark_is_forked(project):
    project.write("train.py", quick_script())
    project.write("same.py", project.read("train.py").replace(".square()", ".pow(2)"))
    arguments = ("--optimized", "same.py", "--steps", 20, "--budget", 0, "--debug")
    result = project.profine("benchmark", "train.py", *arguments)
    pairs = [line for line in result.err.splitlines() if line.startswith("DEBUG: Timing both")]
    assert ["(forked)" in line for line in pairs] == [True] * 4


LIBRARY = """
    import os
    from torch.nn.functional import dropout
    LOADED_IN, MODE = os.getpid(), os.environ.get("LIBRARY_MODE")
"""
USES_IT = "print('seen', library.LOADED_IN != os.getpid(), library.MODE, flush=True)"


@pytest.fixture
def with_a_library(project, tmp_path):
    """Run scripts after a first one that imports an installed library, with the given code."""
    folder = tmp_path / "site-packages"
    folder.mkdir()
    project.write("train.py", quick_script())
    settings = RunSettings(env={"PYTHONPATH": str(folder)})
    with open_launcher(project.context, "train.py", settings) as launcher:

        def run(imports, setup=USES_IT, code=""):
            if not (folder / "library.py").exists():
                (folder / "library.py").write_text(textwrap.dedent(LIBRARY) + code)
            project.write("train.py", quick_script(imports=f"import os\n{imports}", setup=setup))
            version = current_version(project.context, "train.py")
            return launcher.run("Testing", {"only": version}, FIRST_STEPS, seed=0)["only"]

        yield run


def test_the_baselines_libraries_are_preloaded_under_the_guard(project, with_a_library):
    written = project.root / "written.txt"
    code = f"open({str(written)!r}, 'w').close(); import random; random.random()"
    draws = "import random; assert random.random() == random.Random(0).random()"
    first = with_a_library("import library", f"{USES_IT}; {draws}", code)
    hooked = f"{USES_IT}; assert library.dropout(torch.ones(99), 0.5).min() > 0; {draws}"
    second = with_a_library("import library", hooked)
    assert (seen_in(first), seen_in(second)) == (["seen False None"], ["seen True None"])
    assert not written.exists()

    with_a_variable = with_a_library(
        "import torch\nos.environ['LIBRARY_MODE'] = 'a'\nimport library"
    )
    assert seen_in(with_a_variable)[-1] == "seen False a"
    without_it = with_a_library("import sys", "print('seen', 'library' in sys.modules)")
    assert seen_in(without_it)[-1] == "seen False"


@pytest.mark.parametrize(
    ("imports", "code"),
    [
        ("import library", "import torch; torch.rand(1)"),
        ("import library", "import threading, time; threading.Timer(900, print).start()"),
        ("import torch\nos.environ['LIBRARY_MODE'] = 'a'\nimport library", ""),
    ],
)
def test_a_library_whose_import_would_show_is_not_preloaded(with_a_library, imports, code):
    first, second = (with_a_library(imports, code=code) for _ in range(2))
    assert second.ended.was_forked
    assert seen_in(second) == seen_in(first)


def test_a_library_that_sets_a_variable_for_torch_is_not_preloaded(with_a_library, tmp_path):
    code = "import os; os.environ['TORCHDYNAMO_VERBOSE'] = '1'; import torch"
    (tmp_path / "site-packages" / "library.py").write_text(code)
    for _ in range(2):
        run = with_a_library("import library", "import torch._dynamo as d; assert d.config.verbose")
        assert not run.ended.was_forked
