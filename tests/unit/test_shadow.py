"""Without a guard in the kernel, large files are copied, within a limit."""

import os

import pytest

from profine_ls.probe.files import mirror, shadow
from profine_ls.probe.files.overlay import Overlay


def shadowed(project, scratch, in_place=()):
    root = str(project.root)
    scratch.mkdir()
    overlay = Overlay(str(scratch / "fs"), root, [])
    mirror.build(overlay, root, str(scratch / "no files"))
    shadow.Shadow(str(scratch / "shadow"), root, list(in_place)).take_over_stand_ins(overlay)
    return overlay.inside(root)


@pytest.fixture
def dataset(project, monkeypatch):
    monkeypatch.setattr(shadow, "_CLONE", {})
    for index in range(1001):
        project.write(f"data/{index}", "sample")
    return project.root / "data"


def test_a_link_out_of_a_copied_folder_still_leads_there(project, dataset, tmp_path):
    (tmp_path / "labels").write_text("labels")
    (dataset / "labels").symlink_to("../../labels")
    with open(os.path.join(shadowed(project, tmp_path / "scratch"), "data", "labels")) as file:
        assert file.read() == "labels"


def test_too_much_to_copy_needs_the_users_word(project, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(shadow, "MAX_COPIED_FILES", 1000)
    with pytest.raises(OSError, match=r"changing data.*read_in_place"):
        shadowed(project, tmp_path / "first")
    mirrored = shadowed(project, tmp_path / "second", in_place=[str(dataset)])
    assert os.path.samefile(os.path.join(mirrored, "data"), dataset)
