"""The stages that run no script."""

import json
import shutil

import pytest

from profine_ls.errors import ProfineError
from profine_ls.measure.versions import current_version
from profine_ls.probe.wire.results import Environment
from profine_ls.records.base import EditClass
from profine_ls.records.runs import RunRecord
from profine_ls.stages.benchmark import choose_sides
from support import TRACES, contents_of


@pytest.fixture
def char_lm(project):
    project.copy_example("char_lm")
    return project


def store_snapshot(project, run_id, kind="profile"):
    context = project.context
    run = RunRecord(
        id=run_id,
        kind=kind,
        script="train.py",
        arguments=[],
        hardware="local",
        environment=Environment(),
    )
    context.store.add_run(run, current_version(context, "train.py"), {}, context.settings.keep_runs)


def test_read_finds_the_parts_across_files(char_lm):
    record = char_lm.record("read", "train.py")
    assert [model["name"] for model in record["models"]] == ["Attention", "Layer", "CharModel"]
    (optimizer,) = record["optimizers"]
    assert (optimizer["name"], optimizer["line"]) == ("torch.optim.AdamW", 44)
    assert (optimizer["options"], optimizer["confirmed"]) == ({"lr": "3e-4"}, None)
    assert record["training_loops"] == [{"file": "train.py", "line": 48}]
    assert record["loaders"][0]["line"] == 42
    assert char_lm.record("suggest")["suggestions"][0]["share"] is None


def test_edit_stacks_copies_and_leaves_the_project_alone(char_lm):
    before = contents_of(char_lm.root)
    char_lm.record("import-trace", TRACES / "char_lm.json.gz")
    manifest = char_lm.record("edit", "train.py", "--top", 2)
    assert [edit["rule"] for edit in manifest["applied"]] == ["sdpa", "empty_cache_in_step"]
    assert manifest["files"] == ["model.py", "train.py"]
    assert "scaled_dot_product_attention" in char_lm.read("profine_output/edit/files/model.py")
    assert "import math" not in char_lm.read("profine_output/edit/files/model.py")
    assert "empty_cache" not in char_lm.read("profine_output/edit/edited_train.py")
    assert "empty_cache" in char_lm.read("profine_output/edit/01_sdpa/edited_train.py")
    assert contents_of(char_lm.root) == before

    assert char_lm.record("edit", "train.py", "--optimization", 2)["files"] == ["train.py"]
    assert not (char_lm.root / "profine_output/edit/files/model.py").exists()
    assert "1 (sdpa)" in char_lm.error("edit", "train.py", "--optimization", "99")


def test_shared_flags_work_on_either_side_of_the_command(char_lm):
    before = char_lm.profine("-o", "a", "--json", "read", "train.py")
    after = char_lm.profine("read", "train.py", "--output", "b", "--json")
    assert json.loads(before.out) == json.loads(after.out)
    assert (char_lm.root / "b/read/architecture_record.json").read_text() == after.out


def test_records_move_with_their_project(char_lm, tmp_path, monkeypatch):
    char_lm.record("import-trace", TRACES / "char_lm.json.gz")
    moved = shutil.move(char_lm.root, tmp_path / "moved")
    monkeypatch.chdir(tmp_path)
    report = char_lm.record("suggest", "--profile-dir", moved / "profine_output" / "profile")
    assert report["suggestions"][0]["share"] > 0.1


def test_an_output_folder_with_the_users_files_loses_none(char_lm):
    char_lm.write("edit/notes.txt", "mine")
    char_lm.write("runs/first/events", "mine")
    before = contents_of(char_lm.root)
    assert "is not Profine's" in char_lm.error("edit", "train.py", "-o", ".")
    char_lm.record("import-trace", TRACES / "char_lm.json.gz", "-o", ".")
    assert before.items() <= contents_of(char_lm.root).items()
    assert not (char_lm.root / ".gitignore").exists()


def test_benchmark_tests_the_pending_edit_and_refuses_a_stale_one(char_lm):
    char_lm.record("edit", "train.py", "--optimization", "create_on_device")
    folder = char_lm.root / "profine_output" / "edit"
    sides = choose_sides(char_lm.context, "train.py", folder / "edited_train.py", None)
    assert list(sides.candidate.changes_from(sides.baseline)) == ["model.py"]
    assert sides.edit_class is EditClass.EXACT
    assert choose_sides(char_lm.context, "train.py", None, None) == sides

    char_lm.write("model.py", char_lm.read("model.py") + "# mine\n")
    with pytest.raises(ProfineError, match="changed after the edit"):
        choose_sides(char_lm.context, "train.py", None, folder)


def test_pruning_keeps_the_newest_runs_and_the_profile_on_show(char_lm):
    char_lm.write("pyproject.toml", "[tool.profine]\nkeep_runs = 2")
    store_snapshot(char_lm, "shown")
    for run_id in "abc":
        store_snapshot(char_lm, run_id, "benchmark")
    assert [run.id for run in char_lm.context.store.runs()] == ["c", "b", "shown"]
