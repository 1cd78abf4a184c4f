"""A run changes none of the user's files, and leaves no process behind."""

import ctypes
import os
import signal
import subprocess
import sys
import uuid

import psutil
import pytest

from profine_ls.context import Context
from profine_ls.settings.project import RunSettings
from profine_ls.source.text import SourceFile
from profine_ls.stages.profile import profile
from support import FEW_STEPS, PROFINE, contents_of, training_script, wait_until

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
    overwrite = "import os\nassert os.system('echo lost > large.pt') != 0"
    project.write("train.py", training_script(imports=overwrite))
    project.record("profile", "train.py", *FEW_STEPS)
    assert (project.root / "large.pt").read_bytes() == LARGE


def test_a_shared_folder_is_really_written(project):
    project.write("pyproject.toml", '[tool.profine]\nshared_folders = ["downloads"]')
    project.write("train.py", training_script(setup="torch.save(1, 'downloads/data.pt')"))
    project.record("profile", "train.py", *FEW_STEPS)
    assert (project.root / "downloads" / "data.pt").is_file()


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
    found = psutil.process_iter(["environ", "status"])
    return [p for p in found if (p.info["environ"] or {}).get("TEST_MARK") == mark]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["cancel", "kill -9"])
def test_no_process_survives(project, tmp_path, stop):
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
    assert not list(scratch.glob("profine-*/*/*/fs"))
