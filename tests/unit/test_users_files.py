"""Commands that write leave alone whatever is the user's."""

import errno
import os

import pytest

from profine_ls.errors import ProfineError
from profine_ls.store.folder import Store
from support import quick_script

SLOW = quick_script(imports="import gc", step="gc.collect()")
STACKING = "import numpy as np\nimport torch\nx = torch.tensor([np.ones(2)])\n"
EDIT = ("edit", "train.py", "--optimization", "gc_in_step")


def test_in_a_folder_of_the_users_only_profines_own_files_are_replaced(project):
    store, report = Store(project.root), project.root / "report"
    project.write("report/report.md", "mine")
    with pytest.raises(ProfineError, match=r"report\.md is not as Profine wrote it"):
        store.write(report / "report.md", b"ours")
    for text in (b"first", b"second"):
        store.write(report / "report.html", text)
    assert (project.read("report/report.md"), project.read("report/report.html")) == (
        "mine",
        "second",
    )
    project.write("report/report.html", "changed")
    with pytest.raises(ProfineError):
        store.write(report / "report.html", b"third")


def test_a_second_edit_keeps_what_the_user_added_or_changed(project):
    project.write("train.py", SLOW)
    project.record(*EDIT)
    project.write("profine_output/edit/files/notes.py", "added")
    for text in ("changed", "changed again"):
        project.write("profine_output/edit/edited_train.py", text)
        project.record(*EDIT)
    folder = project.root / "profine_output" / "edit"
    kept = [path.read_text() for path in sorted(folder.rglob("*.yours*"))]
    assert kept == ["changed", "changed again"]
    assert (folder / "files" / "notes.py").read_text() == "added"
    assert "backward" in (folder / "edited_train.py").read_text()


def test_a_truncated_manifest_is_named(project):
    project.write("train.py", SLOW)
    project.record(*EDIT)
    project.write("profine_output/edit/change_manifest.json", '{"schema_ver')
    assert "damaged" in project.error("benchmark", "train.py")
    project.record(*EDIT)


def test_a_fixed_file_keeps_its_links_attributes_and_owner(project):
    script = project.write("train.py", STACKING)
    os.link(script, project.root / "other_name")
    os.setxattr(script, "user.origin", b"lab")
    if os.getuid() == 0:
        os.chown(script, 1234, 1234)
    before = script.stat()
    project.profine("check", "--fix")
    assert "np.array" in project.read("other_name")
    assert os.getxattr(script, "user.origin") == b"lab"
    assert (script.stat().st_uid, script.stat().st_ino) == (before.st_uid, before.st_ino)
    assert not list(project.root.glob(".train*"))


def test_a_fix_that_cannot_be_written_is_undone(project, monkeypatch):
    project.write("train.py", STACKING)
    failures = [OSError(errno.ENOSPC, "No space left on device")]

    def fsync(_):
        if failures:
            raise failures.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    assert "No space left" in project.error("check", "--fix")
    assert project.read("train.py") == STACKING


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_large_file_changes_only_where_it_is_fixed(project, ending):
    functions = "".join(f"@cache\ndef f{n}(x):\n    return x  # {n}\n\n\n" for n in range(40))
    methods = "".join(f"    def m{n}(self):\n        return {n}\n\n" for n in range(40))
    slow = "    def load(self):\n        return torch.tensor([np.ones(3) for _ in range(2)])\n\n"
    head = "import numpy as np\nimport torch\n"
    text = f"{head}{functions}class Data:\n{methods}{slow}{methods}{functions}{STACKING}"
    project.write("train.py", text.replace("\n", ending).encode())
    project.profine("check", "--fix")
    expected = text.replace("([np.ones(2)])", "(np.array([np.ones(2)]))")
    expected = expected.replace(
        "([np.ones(3) for _ in range(2)])", "(np.array([np.ones(3) for _ in range(2)]))"
    )
    assert project.read("train.py").split() == expected.split()
    assert project.read("train.py").count(functions.replace("\n", ending)[:-4]) == 2
