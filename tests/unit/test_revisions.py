"""What `--base` reads from git, and what it refuses."""

import hashlib
import os

import pytest

from profine_ls.errors import ProfineError
from profine_ls.measure.revisions import revision_of
from profine_ls.settings.project import RunSettings
from profine_ls.source import git as history
from repositories import commit, git
from support import Sandbox, contents_of


def revision(project, name="HEAD", **settings):
    return revision_of(project.context, "train.py", name, RunSettings(**settings))


def test_a_revision_holds_every_file_that_differs_and_the_repository_is_untouched(project):
    odd = "dätä/a b\t.bin"
    before = {"train.py": "import net\n", "net.py": "A = 1\n", "other.py": "", "gone.txt": "x"}
    for path, text in {**before, odd: b"\0\xff", "same.bin": "s", "secrets.yaml": "k: 1"}.items():
        project.write(path, text)
    commit(project.root)
    after = {"net/__init__.py": "A = 2\n", "other.py": "B = 1\n", "secrets.yaml": "k: 2", odd: "1"}
    for path, text in {**after, "added.yaml": ""}.items():
        project.write(path, text)
    git(project.root, "add", "added.yaml")
    project.write("downloaded.bin", "data for both sides")
    (project.root / "net.py").unlink()
    (project.root / "gone.txt").unlink()
    os.utime(project.root / "same.bin", (1, 1))  # which `git diff` would note in the index

    untouched = contents_of(project.root)
    found = revision(project)
    assert contents_of(project.root) == untouched
    assert found.stored.other_files == {
        odd: b"\0\xff",
        "gone.txt": b"x",
        "secrets.yaml": b"k: 1",
        "added.yaml": None,
        "net/__init__.py": None,
    }
    assert found.stored.files["net.py"].text == "A = 1\n"
    assert "other.py" in found.unrelated
    assert "k: " not in found.current.diff_from(found.stored)


def test_a_project_below_the_top_is_told_of_code_outside_it(project):
    project.write("train.py", "A = 1\n")
    (top := project.root.parent).joinpath("shared.py").write_text("B = 1\n")
    commit(top)
    project.write("train.py", "A = 2\n")
    (top / "shared.py").write_text("B = 2\n")
    found = revision(project)
    assert found.stored.files["train.py"].text == "A = 1\n"
    assert "../shared.py" in found.warnings[0]
    assert found.stored.other_files == {"../shared.py": None}


def test_changed_code_outside_the_project_is_refused_if_the_script_imports_it(project):
    project.write("train.py", "import common.nets\n")
    project.write("../common/__init__.py", "")
    project.write("../common/nets.py", "A = 1\n")
    commit(project.root.parent)
    project.write("../common/nets.py", "A = 2\n")
    with pytest.raises(ProfineError, match=r"imports \.\./common/nets\.py.*--root"):
        revision(project)


def test_an_installed_copy_does_not_stand_in_for_a_changed_package(project):
    project.write("train.py", "import nets\n")
    project.write("python/nets/__init__.py", "A = 1\n")
    commit(project.root)
    project.write("python/nets/__init__.py", "A = 2\n")
    found = revision(project)
    found.refuse_stand_ins(["train.py", "python/nets/__init__.py"])
    with pytest.raises(ProfineError, match="python/nets has changed"):
        found.refuse_stand_ins(["train.py"])


def test_todays_link_does_not_stand_in_for_the_older_one(project):
    project.write("train.py", "")
    project.write("was_a_file.txt", "old")
    (project.root / "current.txt").symlink_to("a.txt")
    commit(project.root)
    for name in ("current.txt", "was_a_file.txt", "new.txt"):
        (project.root / name).unlink(missing_ok=True)
        (project.root / name).symlink_to("b.txt")
    commit(project.root)
    found = revision(project, "HEAD~1")
    expected = {"current.txt": None, "was_a_file.txt": b"old", "new.txt": None}
    assert (found.stored.other_files, found.left_out) == (expected, ["current.txt"])


@pytest.fixture
def library(project, tmp_path):
    """A submodule, whose newest commit is all that the project's newest commit changes."""
    (library := tmp_path / "library").mkdir()
    (library / "net.py").write_text("A = 1\n")
    commit(library)
    project.write("train.py", "import library.net\n")
    commit(project.root)
    git(project.root, "submodule", "-q", "add", library.as_uri(), "library")
    commit(project.root)
    (library / "net.py").write_text("A = 2\n")
    commit(library)
    git(project.root / "library", "pull", "-q")
    commit(project.root)


def clone_of(project, *options):
    git(project.root.parent, "clone", "-q", *options, project.root.as_uri(), "clone")
    return Sandbox(project.root.parent / "clone")


def test_a_submodule_is_read_at_its_own_older_commit(project, library):
    assert revision(project, "HEAD~1").stored.files["library/net.py"].text == "A = 1\n"
    assert revision(project, "HEAD~2").stored.other_files["library/net.py"] is None


def test_a_submodule_that_is_not_checked_out_is_no_difference(project, library):
    found = revision(clone_of(project, "--depth", 2), "HEAD~1")
    assert (found.stored.other_files, found.left_out) == ({}, [])


def test_a_submodule_whose_older_commit_is_missing_is_hidden(project, library):
    found = revision(clone_of(project, "--recurse-submodules", "--shallow-submodules"), "HEAD~1")
    assert (found.stored.other_files, found.left_out) == ({"library/net.py": None}, ["library"])


def test_an_lfs_file_is_never_downloaded(project):
    project.write("train.py", "")
    project.write(".gitattributes", "*.bin filter=lfs\n")
    for data in (b"old", b"new"):
        digest = hashlib.sha256(data).hexdigest()
        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize 3\n"
        project.write("weights.bin", pointer)
        commit(project.root)
    # As on a runner that has no credentials for the download.
    for name, value in {"clean": "cat", "smudge": "false", "required": "true"}.items():
        git(project.root, "config", f"filter.lfs.{name}", value)
    found = revision(project, "HEAD~1")
    assert (found.stored.other_files, found.left_out) == ({"weights.bin": None}, ["weights.bin"])
    old = hashlib.sha256(b"old").hexdigest()
    project.write(f".git/lfs/objects/{old[:2]}/{old[2:4]}/{old}", "old")
    assert revision(project, "HEAD~1").stored.other_files == {"weights.bin": b"old"}


def test_files_are_read_as_a_checkout_writes_them(project):
    project.write(".gitattributes", "*.txt eol=crlf\n")
    project.write("train.py", "")
    project.write("words.txt", b"a\r\n")
    commit(project.root)
    project.write("words.txt", b"b\r\n")
    assert revision(project).stored.other_files == {"words.txt": b"a\r\n"}


def test_three_dots_name_the_commit_where_the_branch_began(project):
    project.write("train.py", "")
    start = commit(project.root)
    project.write("later.txt", "")
    commit(project.root)
    git(project.root, "checkout", "-q", "-b", "topic", start)
    assert history.commit_of(project.root, "main...") == start


def test_what_may_not_go_to_modal_does_not_go_in_an_older_form(project):
    project.write("train.py", "")
    project.write(".profineignore", "private.csv\n")
    project.write("pyproject.toml", "[tool.profine.modal]\ndata = ['data']")
    for text in ("old", "new"):
        project.write("private.csv", text)
        project.write("public.csv", text)
        project.write("data/rows.csv", text)
        commit(project.root)
    found = revision(project, "HEAD~1", hardware="1x_a100")
    assert found.stored.other_files == {"public.csv": b"old", "data/rows.csv": b"old"}
    assert "private.csv" in found.warnings[0]


@pytest.mark.parametrize("name", ["mian", "", "--output=x", "HEAD:train.py", "f" * 40, "HEAD~9"])
def test_an_unknown_revision_is_named_and_nothing_changes(project, name):
    project.write("train.py", "")
    commit(project.root)
    untouched = contents_of(project.root)
    assert f"no revision {name!r}" in project.error("benchmark", "train.py", f"--base={name}")
    assert contents_of(project.root) == untouched
    assert not (project.root / "profine_output").exists()


def test_a_shallow_clone_is_named_as_the_cause(project, tmp_path, monkeypatch):
    for text in ("A = 1\n", "A = 2\n"):
        project.write("train.py", text)
        commit(project.root)
    git(tmp_path, "clone", "-q", "--depth", 1, project.root.as_uri(), "clone")
    monkeypatch.chdir(tmp_path / "clone")
    message = project.error("benchmark", "train.py", "--base", "HEAD~1")
    assert "shallow clone" in message and "fetch-depth: 0" in message


def test_other_causes_are_named(project, monkeypatch):
    def error():
        return project.error("benchmark", "train.py", "--base", "HEAD")

    project.write("train.py", "def (:\n")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(project.root.parent))
    monkeypatch.setenv("LC_ALL", "C")
    (project.root / "train.py").rename("broken.py")
    project.write("train.py", "")
    assert "not a git repository" in error()
    (project.root / "train.py").unlink()
    commit(project.root)
    project.write("train.py", "")
    assert "no such file in the code at HEAD" in error()
    (project.root / "broken.py").replace("train.py")
    commit(project.root)
    project.write("train.py", "")
    assert "Syntax error" in error() and "[in the code at HEAD" in error()
    monkeypatch.setenv("PATH", "")
    assert "needs git" in error()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--fail-on", "slow"), "--fail-on takes"),
        (("--fail-on", ""), "--fail-on takes"),
        (("--max-slowdown", "nan"), "a percentage"),
        (("--max-slowdown", "-1"), "a percentage"),
        (("--markdown", "train.py"), "would overwrite"),
        (("--markdown", "no/folder.md"), "folder that exists"),
    ],
)
def test_a_gate_that_is_misspelt_is_refused_before_any_run(project, flags, cause):
    project.write("train.py", "")
    assert cause in project.error("benchmark", "train.py", *flags)
