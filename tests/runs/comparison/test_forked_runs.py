"""A run that is forked from a process that has imported torch must pass for a plain one."""

import sys
import threading
from pathlib import Path

import pytest

from profine_ls.errors import Cancelled, ProfineError
from profine_ls.measure.launching.launcher import open_launcher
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


def test_only_the_first_pair_of_a_benchmark_starts_afresh(project):
    project.write("train.py", quick_script())
    project.write("same.py", project.read("train.py").replace(".square()", ".pow(2)"))
    arguments = ("--optimized", "same.py", "--steps", 20, "--budget", 0, "--debug")
    result = project.profine("benchmark", "train.py", *arguments)
    pairs = [line for line in result.err.splitlines() if line.startswith("DEBUG: Benchmarking")]
    assert ["(forked)" in line for line in pairs] == [False] * 2 + [True] * 2
