"""The probe's start-up and file guard on every supported Python at hand. No torch is needed."""

import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from profine_ls.probe.wire.events import Ended
from profine_ls.probe.wire.jobs import EvidencePlan, Job, RunSpec
from profine_ls.runners.local import local_workspace
from support import contents_of

SCRIPT = """
import glob, os, pathlib, shutil, sys, tarfile, zipfile
folder = pathlib.Path(sys.argv[1])
(folder / "kept.txt").write_text("changed")
(folder / "made").mkdir()
shutil.copytree(folder / "tree", folder / "made" / "tree")
shutil.copy2(folder / "kept.txt", folder / "tree" / "leaf.txt")
shutil.rmtree(folder / "tree")
(folder / "kept.txt").rename(folder / "moved.txt")
with tarfile.open(folder / "all.tar.bz2", "w:bz2") as archive:
    archive.add(folder / "made", "made")
zipfile.ZipFile(folder / "all.zip", "w").close()
assert sorted(p.name for p in folder.iterdir()) == ["all.tar.bz2", "all.zip", "made", "moved.txt"]
assert [p.read_text() for p in folder.rglob("leaf.txt")] == ["leaf"]
assert len(glob.glob(f"{folder}/**/*.txt", recursive=True)) == 2
assert (folder / "moved.txt").read_text() == "changed"
"""


def find_python(version):
    installed = Path.home().glob(f".pyenv/versions/{version}.*/bin/python")
    for python in filter(None, [*installed, shutil.which(f"python{version}")]):
        if subprocess.run([python, "-c", ""], capture_output=True).returncode == 0:
            return str(python)
    return pytest.skip(f"Python {version} is not installed")


@pytest.mark.parametrize("version", ["3.9", "3.10", "3.11", "3.12", "3.13"])
def test_the_guard_holds(project, tmp_path, version):
    outside = tmp_path / "outside"
    (outside / "tree").mkdir(parents=True)
    (outside / "kept.txt").write_text("kept")
    (outside / "tree" / "leaf.txt").write_text("leaf")
    before = contents_of(tmp_path)
    job = Job(
        id="1",
        runs=[RunSpec(name="only", files="set", plan=EvidencePlan(steps=1))],
        script="main.py",
        module=None,
        loop=None,
        cwd=".",
        arguments=[str(outside)],
        env={},
        shared_folders=[],
        seed=0,
        timeout_s=60,
    )
    with local_workspace(project.root, [find_python(version)], None) as workspace:
        workspace.put("set", {"main.py": SCRIPT.encode()})
        (ended,) = (e for e in workspace.execute(job, threading.Event()) if isinstance(e, Ended))
    assert (ended.exit_code, ended.reached) == (0, "started"), ended.output_tail
    assert contents_of(tmp_path) == before
