"""Windows and macOS, as far as their calls can be stood in for."""

import errno
import os
import subprocess
import sys
import textwrap
from pathlib import PureWindowsPath

from profine_ls.probe.host.supervisor import Supervisor
from profine_ls.probe.wire.jobs import PROJECT_MARK, Job, Machine, ProfilePlan, RunSpec
from profine_ls.runners.interpreter import split_command
from profine_ls.runners.sending import remote_text

WITH_THEIR_CALLS = """
    import os, shutil, sys, types
    from profine_ls.probe.files import guard
    from profine_ls.probe.files.overlay import Overlay
    from profine_ls.probe.imports import ImportWatcher

    project, scratch = sys.argv[1:]
    reached = []
    winapi = types.SimpleNamespace(CopyFile2=lambda _, to, __: reached.append(to))
    sys.modules["_winapi"] = winapi
    os.chflags = lambda path, flags: reached.append(path)
    os.path.exists = os.path.isdir = lambda path, access=os.access: access(path, os.F_OK)
    overlay = Overlay(f"{scratch}/fs", project, [scratch])
    overlay.open_up(project)
    guard.install(overlay, ImportWatcher())

    winapi.CopyFile2(f"{project}/new.pt", f"{project}/best.pt", 0)
    os.chflags(f"{project}/best.pt", 0)
    assert reached == [overlay.inside(f"{project}/best.pt")] * 2, reached
    os.mkdir(f"{project}/logs")
    assert os.path.exists(f"{project}/logs") and os.path.isdir(f"{project}/logs")
"""


def test_calls_that_bypass_pythons_usual_functions_are_guarded(project, tmp_path):
    project.write("best.pt", "precious")
    (scratch := tmp_path / "scratch").mkdir()
    code = textwrap.dedent(WITH_THEIR_CALLS)
    subprocess.run([sys.executable, "-c", code, project.root, scratch], check=True)
    assert not (project.root / "logs").exists()


def test_windows_without_developer_mode_is_told_the_way_out(tmp_path, monkeypatch, capfd):
    def refuse(*_, **__):
        error = OSError(errno.EINVAL, "A required privilege is not held by the client")
        error.winerror = 1314
        raise error

    monkeypatch.setattr(os, "symlink", refuse)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for name in ("adopt_orphans", "kill_orphans"):  # this process is not a supervisor
        monkeypatch.setattr(f"profine_ls.probe.host.processes.{name}", lambda: None)
    job = Job(
        "1",
        [RunSpec("only", "files", ProfilePlan())],
        "train.py",
        None,
        None,
        ".",
        [],
        {},
        [],
        None,
        5,
    )
    Supervisor(
        job, Machine(str(tmp_path / "project"), [sys.executable], str(tmp_path)), tmp_path / "1"
    ).run()
    assert "Developer Mode" in capfd.readouterr().out


def test_a_quoted_windows_interpreter_is_one_word(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    words = split_command(r'"C:\Program Files\Python\python.exe" -X utf8')
    assert words == [r"C:\Program Files\Python\python.exe", "-X", "utf8"]


def test_windows_paths_reach_modal_with_slashes():
    def sent(text):
        return remote_text(text, PureWindowsPath(r"C:\work"), {r"data\train"}.__contains__)

    assert sent(r"--out=C:\work\runs\a") == f"--out={PROJECT_MARK}/runs/a"
    assert sent(r"data\train") == "data/train"
    assert sent(r"--pattern=\d+") == r"--pattern=\d+"
