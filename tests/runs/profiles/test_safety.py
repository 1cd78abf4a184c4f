"""A run changes none of the user's files, and leaves no process behind."""

import ctypes
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import textwrap
import uuid

import psutil
import pytest
import torch

from profine_ls.context import Context
from profine_ls.probe.files.removal import remove_tree
from profine_ls.probe.host.scratch import scratch_folder
from profine_ls.settings.project import RunSettings
from profine_ls.source.text import SourceFile
from profine_ls.stages.profile import profile
from support import (
    FEW_STEPS,
    PROFINE,
    REPOSITORY,
    contents_of,
    quick_script,
    training_script,
    wait_until,
)

HELPERS = REPOSITORY / "tests" / "helpers"
TIMING = (*FEW_STEPS, "--detail", "timing")
LARGE = b"precious" * 500_000  # too large to be copied into the mirror
HAS_LANDLOCK = sys.platform == "linux" and ctypes.CDLL(None).syscall(444, None, 0, 1) >= 3

WRITES = """
    import os, pathlib, shutil, sqlite3, tempfile
    import numpy as np, safetensors.torch, torch
    for folder in (".", "../outside", {project!r}, {outside!r}, "linked"):
        def at(name):
            return os.path.join(folder, name)
        with open(at("log.txt"), "a") as log:
            log.write("more")
        assert open(at("log.txt")).read().startswith("first") and log.name == at("log.txt")
        assert open(at("log.txt")).read().endswith("more")
        torch.save(torch.ones(2), at("large.pt"))
        assert torch.load(at("large.pt")).sum() == torch.load(at("large.pt"), mmap=True).sum() == 2
        np.save(at("large.npy"), np.ones(3))
        assert np.load(at("large.npy")).sum() == 3
        safetensors.torch.save_file(dict(w=torch.ones(4)), at("large.safetensors"))
        assert safetensors.torch.load_file(at("large.safetensors"))["w"].sum() == 4
        with sqlite3.connect(at("runs.db")) as database:
            database.execute("create table if not exists runs (id)")
        shutil.rmtree(at("old"), ignore_errors=True)
        assert not os.path.exists(at("old"))
        pathlib.Path(at("new/deep")).mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=at("new"), delete=False) as draft:
            draft.write(b"draft")
        os.replace(draft.name, at("large.bin"))
        assert pathlib.Path(at("large.bin")).read_bytes() == b"draft"
        assert "new" in os.listdir(folder)
"""


def furnish(folder):
    (folder / "old").mkdir(parents=True)
    (folder / "log.txt").write_text("first")
    for name in ("large.pt", "large.npy", "large.safetensors", "large.bin", "old/large.pt"):
        (folder / name).write_bytes(LARGE)


def test_writes_are_redirected_and_can_be_read_back(project, tmp_path):
    outside, target = tmp_path / "outside", tmp_path / "target"
    for folder in (project.root, outside, target):
        furnish(folder)
    (project.root / "linked").symlink_to(target)
    writes = WRITES.format(project=str(project.root), outside=str(outside))
    project.write("train.py", training_script(imports=writes))
    before = contents_of(tmp_path)
    project.record("profile", "train.py", *FEW_STEPS)
    assert contents_of(tmp_path) == before


def test_large_files_do_not_look_like_links(project):
    furnish(project.root / "data")
    (project.root / "data" / "many").mkdir()
    for index in range(1100):
        (project.root / "data" / "many" / str(index)).touch()
    checks = """
        import os, pathlib
        assert not os.path.islink("data/large.pt") and os.lstat("data/large.pt").st_size > 10**6
        assert sum(len(names) for _, _, names in os.walk("data")) == 1106
        assert len(list(pathlib.Path("data").rglob("1099"))) == 1
        assert pathlib.Path("data/large.pt").resolve().parent == pathlib.Path.cwd() / "data"
    """
    project.write("train.py", training_script(imports=checks))
    assert project.record("profile", "train.py", *FEW_STEPS)["timed_steps"] == 6


@pytest.mark.skipif(not HAS_LANDLOCK, reason="needs a Linux kernel with Landlock")
def test_another_program_is_refused_by_the_kernel(project):
    project.write("large.pt", LARGE)
    overwrite = "import os\nassert os.system('echo lost > large.pt') == 0"
    project.write("train.py", overwrite)
    message = project.error("profile", "train.py")
    assert message.startswith("train.py:2: Profine kept a native library or another program")
    assert "large.pt" in message and "shared_folders" in message
    assert (project.root / "large.pt").read_bytes() == LARGE


def test_a_shared_folder_is_really_written(project):
    project.write("pyproject.toml", '[tool.profine]\nshared_folders = ["downloads"]')
    setup = """
        if not os.path.exists("downloads"):
            os.mkdir("downloads")
            torch.save(0, "downloads/data.pt")
            os.symlink(os.path.abspath("downloads/data.pt"), "downloads/latest")
        torch.save(torch.load("downloads/latest") + 1, "downloads/data.pt")
    """
    project.write("train.py", quick_script(imports="import os", setup=setup))
    for runs in (1, 2):
        project.record("profile", "train.py", *TIMING)
        assert torch.load(project.root / "downloads" / "latest") == runs


def test_nothing_of_the_scratch_folder_reaches_a_shared_one(project, tmp_path):
    cache, disk = tmp_path / "cache", tmp_path / "disk"
    for folder in (
        cache / "deep" / "er",
        disk / "near",
        disk / "far",
        project.root / "data" / "v1",
    ):
        folder.mkdir(parents=True)
    (cache / "near").symlink_to(disk / "near")
    (cache / "deep" / "er" / "far").symlink_to(disk / "far")
    project.write("pack/large.bin", LARGE)
    project.write("data/only.bin", b"only")
    settings = f'shared_folders = ["data"]\nenv.HF_HUB_CACHE = "{cache}"'
    project.write("pyproject.toml", f"[tool.profine]\n{settings}")
    setup = f"""
        os.symlink(os.path.abspath("data/v1"), "data/current")
        shutil.move("pack", "{cache}/pack")
        os.rename("data/only.bin", "moved.bin")
        assert open("moved.bin").read() == "only"
        for linked in ("{cache}/near/new", "{cache}/deep/er/far/new"):
            pathlib.Path(linked).write_text("new")
            assert pathlib.Path(linked).read_text() == "new"
    """
    project.write("train.py", quick_script(imports="import os, pathlib, shutil", setup=setup))
    project.record("profile", "train.py", *TIMING)
    assert (project.root / "data" / "current").readlink() == project.root / "data" / "v1"
    assert not (cache / "pack" / "large.bin").is_symlink()
    assert (cache / "pack" / "large.bin").read_bytes() == LARGE
    assert project.read("data/only.bin") == "only"
    assert (project.root / "pack" / "large.bin").read_bytes() == LARGE
    assert (disk / "near" / "new").is_file()


@pytest.mark.skipif(not HAS_LANDLOCK, reason="needs a Linux kernel with Landlock")
@pytest.mark.parametrize(
    "setting", ['env = {{HF_HOME = "{0}", XDG_CACHE_HOME = "{0}"}}', 'shared_folders = ["{0}"]']
)
def test_a_folder_above_the_project_does_not_lift_its_guard(project, tmp_path, setting):
    project.write("pyproject.toml", f"[tool.profine]\n{setting.format(tmp_path)}")
    project.write("big.log", LARGE)
    (tmp_path / "hub").mkdir()
    overwrite = "os.system('echo lost > big.log; echo kept > ../hub/model')"
    project.write("train.py", quick_script(imports=f"import os\n{overwrite}"))
    project.record("profile", "train.py", *TIMING)
    assert (project.root / "big.log").read_bytes() == LARGE
    assert (tmp_path / "hub" / "model").read_text() == "kept\n"


def test_modes_times_databases_and_holes_stay_as_they_are(project):
    large = project.write("data/large.pt", LARGE)
    with (project.root / "sparse.bin").open("wb") as sparse:
        sparse.seek(2**30)
        sparse.write(b"end")
    with sqlite3.connect(project.root / "large.db") as database:
        database.execute("create table runs as select zeroblob(2000000)")
    setup = """
        with open("data/large.pt") as file:
            os.fchmod(file.fileno(), 0o600)
            os.utime(file.fileno(), (0, 0))
        os.chmod("data", 0o555)
        mapped = np.memmap("sparse.bin", mode="r+")
        assert bytes(mapped[-3:]) == b"end" and os.stat("sparse.bin").st_blocks < 10_000
        mapped[0] = 1
        with sqlite3.dbapi2.connect("file:large.db?mode=rw", uri=True) as database:
            database.execute("drop table runs")
        assert not sqlite3.connect("file:large.db?mode=ro", uri=True).execute(
            "select * from sqlite_master"
        ).fetchall()
    """
    project.write("train.py", quick_script(imports="import os, sqlite3, numpy as np", setup=setup))
    before = large.stat()
    project.record("profile", "train.py", *TIMING)
    assert (large.stat().st_mode, large.stat().st_mtime) == (before.st_mode, before.st_mtime)
    assert database.execute("select count(*) from runs").fetchone() == (1,)


def test_removing_a_read_only_scratch_folder_leaves_what_it_links_to(tmp_path):
    (real := tmp_path / "real").write_text("")
    (scratch := tmp_path / "scratch" / "data").mkdir(parents=True)
    (scratch / "link").symlink_to(real)
    scratch.chmod(0o555)
    mode = real.stat().st_mode
    remove_tree(scratch.parent)
    assert (real.stat().st_mode, scratch.parent.exists()) == (mode, False)


def test_unsaved_text_runs_even_when_imported_from_the_real_project(project):
    project.write("src/library/__init__.py", "raise SystemExit('the saved file ran')")
    imports = f"import sys\nsys.path.insert(0, {str(project.root / 'src')!r})\nimport library"
    project.write("train.py", training_script(imports=imports, step="library.work()"))
    path = "src/library/__init__.py"
    unsaved = SourceFile(path, "import time\ndef work():\n    time.sleep(0.02)\n")
    context = Context(project.context.project.overlaid({path: unsaved}), project.context.store)
    record = profile(context, "train.py", RunSettings(steps=8))
    assert str(record.lines[0]) == f"{path}:3"


def marked_processes(mark):
    found = psutil.process_iter(["environ", "status", "name"])
    return [p for p in found if (p.info["environ"] or {}).get("TEST_MARK") == mark]


@pytest.mark.parametrize(
    "stop", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL], ids=lambda stop: stop.name
)
def test_no_process_and_no_scratch_folder_survives(project, tmp_path, monkeypatch, stop):
    setup = """
        import signal, subprocess, sys, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        batches = iter(torch.utils.data.DataLoader(range(99), num_workers=2))
        subprocess.Popen(["sleep", "300"], start_new_session=True)
        print("ready")
    """
    project.write("train.py", training_script(setup=setup, step="time.sleep(300)"))
    mark, scratch = uuid.uuid4().hex, tmp_path / "scratch"
    scratch.mkdir()
    env = {**os.environ, "TEST_MARK": mark, "TMPDIR": str(scratch)}
    command = [PROFINE, "profile", "-v", "train.py"]
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as profine:
        assert any("ready" in line for line in profine.stderr)
        assert len(marked_processes(mark)) >= 6
        profine.send_signal(stop)
    wait_until(lambda: not marked_processes(mark), seconds=30)
    assert bool(list(scratch.glob("profine-*"))) == (stop == signal.SIGKILL)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with scratch_folder() as first, scratch_folder() as second:
        assert set(scratch.glob("profine-*")) == {first, second}


FROZEN = """
    import signal, subprocess, time
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # as a script does that outlasts its terminal
    subprocess.Popen(["sleep", "300"], start_new_session=True)
    batches = iter(torch.utils.data.DataLoader(range(99), num_workers=1))
"""


@pytest.mark.parametrize("may_fork", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_frozen_run_ends_when_the_command_and_its_supervisor_are_killed(project, may_fork):
    project.write("train.py", quick_script(setup=FROZEN, step="time.sleep(300 * (step > 1))"))
    command = f"""
        from profine_ls.measure.launching.launcher import RunSettings
        from profine_ls.measure.launching.opening import open_launcher
        from profine_ls.measure.versions import current_version
        from profine_ls.probe.wire.jobs import TimingPlan
        from support import Path, Sandbox
        context = Sandbox(Path.cwd()).context
        sides = dict.fromkeys("ab", current_version(context, "train.py"))
        with open_launcher(context, "train.py", RunSettings()) as launcher:
            launcher.run("Timing", sides, TimingPlan(9, [1], False, may_fork={may_fork}))
    """
    mark = uuid.uuid4().hex
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(HELPERS)]))
    env = {**os.environ, "TEST_MARK": mark, "TMPDIR": str(project.root.parent), "PYTHONPATH": path}

    def frozen_daemons():
        found = marked_processes(mark)
        return [p for p in found if (p.info["status"], p.info["name"]) == ("stopped", "sleep")]

    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(command)], env=env) as process:
        try:
            wait_until(frozen_daemons)
            children = psutil.Process(process.pid).children()
            (supervisor,) = (child for child in children if "supervisor" in str(child.cmdline()))
            supervisor.suspend()  # so that it cannot notice the command's end
            process.kill()
            supervisor.kill()
            wait_until(lambda: not marked_processes(mark), seconds=30)
        finally:
            for left in marked_processes(mark):
                left.kill()
