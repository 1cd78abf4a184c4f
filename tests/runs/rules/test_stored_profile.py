"""`check` and `edit` apply switches and step rewrites from the profile that is stored."""

import contextlib
import shutil

import pytest

from profine_ls.cli.main import run
from support import EXAMPLES, FEW_STEPS, contents_of


@pytest.fixture(scope="module")
def profiled_folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("profiled").resolve()
    shutil.copytree(EXAMPLES / "char_lm", root, dirs_exist_ok=True)
    (root / "pyproject.toml").touch()
    with contextlib.chdir(root):
        assert run(["profile", "train.py", *FEW_STEPS]) == 0
    return root


@pytest.fixture
def profiled(profiled_folder, project):
    shutil.copytree(profiled_folder, project.root, dirs_exist_ok=True)
    return project


def rules_of(record):
    return [finding["rule"] for finding in record["findings"]]


def test_check_reads_the_profile_only_for_a_rule_that_is_named(profiled):
    assert "fused_adamw" not in rules_of(profiled.record("check"))
    before = contents_of(profiled.root)
    record = profiled.record("check", "--fix", "--unsafe-fixes", "--select=fused_adamw,adamw_8bit")
    assert sorted(rules_of(record)) == ["adamw_8bit", "fused_adamw"]
    assert {(found["line"], found["fix_level"]) for found in record["findings"]} == {
        (44, "needs_proof")
    }
    assert contents_of(profiled.root) == before


def test_a_script_without_a_profile_does_not_pass_beside_one_that_has_it(profiled):
    profiled.write("other.py", profiled.read("train.py"))
    assert profiled.error("check", "--select=fused_adamw").startswith("Not checked")


def test_the_profile_follows_lines_that_have_moved(profiled):
    profiled.write("train.py", "# One more line.\n" + profiled.read("train.py"))
    (found,) = profiled.record("check", "--select=fused_adamw")["findings"]
    assert found["line"] == 45


def test_edit_says_what_it_skipped(profiled):
    manifest = profiled.record("edit", "train.py", "--top", 50)
    reasons = {edit["rule"]: edit["reason"] for edit in manifest["skipped"]}
    assert "only on a GPU" in reasons["adamw_8bit"]
    assert "only some scripts" in reasons["gradient_checkpointing"]
    chosen = ("--optimization", "torch_compile_reduce_overhead", "--optimization", "torch_compile")
    manifest = profiled.record("edit", "train.py", *chosen)
    applied = [edit["rule"] for edit in manifest["applied"]]
    assert applied == ["create_on_device", "torch_compile_reduce_overhead"]
    assert "an alternative to" in manifest["skipped"][0]["reason"]


def test_a_new_file_is_added_but_never_overwritten(profiled):
    edit = ("edit", "train.py", "--optimization", "cuda_graph_step")
    profiled.write("graphed_step.py", "mine = 1\n")
    assert "exists already" in profiled.profine(*edit).out
    (profiled.root / "graphed_step.py").unlink()
    assert "graphed_step.py" in profiled.record(*edit)["files"]
    shutil.copytree(profiled.root / "profine_output/edit/files", profiled.root, dirs_exist_ok=True)
    assert profiled.record("profile", "train.py", "--steps", 6)["timed_steps"] == 3
