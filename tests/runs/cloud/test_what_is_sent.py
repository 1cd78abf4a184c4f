"""Variables, Volumes and data, as the loopback server receives them."""

import os

import pytest

from profine_ls.errors import ProfineError
from profine_ls.runners.cloud.variables import plan_variables
from profine_ls.settings.project import RunSettings

WHOLE = ("profile", "show.py", "--hardware", "1x_t4", "--whole-run", "--detail", "timing", "-v")
SETTINGS = """
[tool.profine]
env = {MODE = "planted-mode", DATA = "%s/rows", CUDA_VISIBLE_DEVICES = "3", WANDB_MODE = "offline"}
[tool.profine.modal]
variables = ["LAB_TOKEN"]
volumes = {"/mine" = "imagenet"}
"""
SHOW = """
import os
assert os.environ["LAB_TOKEN"].endswith("-0123456789") and os.path.isfile(os.environ["DATA"])
names = "MODE", "WANDB_MODE", "LAB_TOKEN", "CUDA_VISIBLE_DEVICES", "UNNAMED"
print("sees", *map(os.environ.get, names))
"""


def test_only_named_variables_go_and_as_secrets_and_volumes_are_read_only(laptop, project, modal):
    project.write("pyproject.toml", SETTINGS % project.root)
    project.write(".profineignore", "pyproject.toml")
    project.write("rows", "")
    project.write("show.py", SHOW)
    laptop.env |= {"LAB_TOKEN": "planted-0123456789", "UNNAMED": "planted"}
    assert laptop.record(*WHOLE, "--dry-run")["variables"] == [
        *("DATA", "LAB_TOKEN", "MODE", "WANDB_MODE")
    ]
    laptop.record(*WHOLE)
    assert "sees planted-mode offline <masked> None None" in laptop.err
    assert "Modal does not get CUDA_VISIBLE_DEVICES." in laptop.err

    (sandbox,) = modal.sandboxes.values()
    files = [*modal.folder.rglob("*"), *project.root.glob("profine_output/**/*")]
    assert [path for path in files if path.is_file() and b"planted" in path.read_bytes()] == []
    assert "planted" not in str([sandbox.definition, *(e.arguments for e in sandbox.executions)])
    mounts = {mount.mount_path: mount.read_only for mount in sandbox.definition.volume_mounts}
    assert mounts == {"/mine": True, "/profine-cache": False}


def test_an_env_files_variables_go_only_if_they_are_listed():
    given = {"local_env": {"KEY": "1", "RATE": "2"}, "env": {"PATH": "/opt/bin"}}
    settings = RunSettings(**given, modal={"variables": ["RATE"]})
    variables = plan_variables(settings)
    assert variables.sent_with(settings.env) == {"RATE": "2"}
    assert variables.kept_here == ["KEY", "PATH"]
    with pytest.raises(ProfineError, match="NO_SUCH_NAME is not set"):
        plan_variables(RunSettings(modal={"variables": ["NO_SUCH_NAME"]}))


@pytest.mark.parametrize("age_s", [3600, pytest.param(0, marks=pytest.mark.slow)])
def test_a_data_file_that_is_replaced_by_one_of_its_size_goes_again(laptop, project, modal, age_s):
    laptop.configure("data = ['data']")
    project.write("show.py", "print('reads', open('data/rows.txt').read())")
    project.write("data/same.txt", "same")
    before = project.write("data/rows.txt", "new").stat()
    laptop.record(*WHOLE)
    older = (before.st_atime_ns, before.st_mtime_ns - age_s * 10**9)
    os.utime(project.write("data/rows.txt", "old"), ns=older)
    laptop.record(*WHOLE)
    assert "reads old" in laptop.err
    assert modal.volume_uploads.count("same.txt") == 1
    mounts = next(iter(modal.sandboxes.values())).definition.volume_mounts
    assert [mount.mount_path for mount in mounts if not mount.read_only] == ["/profine-cache"]
