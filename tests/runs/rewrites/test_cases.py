"""What experts do is accepted, and its broken twins are not."""

import shutil
import tomllib

import pytest

from checked_scripts import SCRIPTS, subjects_in
from profine_ls.comparison.runs import evidence_in
from profine_ls.measure.pairs import Comparison
from profine_ls.report.sentences import benchmark_summary

FOLDER = SCRIPTS.with_name("rewrites")
CASES = tomllib.loads((FOLDER / "cases.toml").read_text())


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    with subjects_in(tmp_path_factory, FOLDER) as subject:
        yield subject


@pytest.mark.parametrize("name", CASES)
def test_each_case_gets_its_answer(subject, name):
    case = CASES[name]
    found = subject(case["script"]).check(*case["replace"])
    assert found.status == case["answer"], found.reasons
    if case.get("function") in ("negatives", "masked"):
        assert case["function"] in found.reasons[0] and "distribution" in found.reasons[0]


def test_the_verdict_says_that_it_is_the_same_in_distribution(subject):
    sampled = subject("sampled.py")
    edits = (CASES[name]["replace"][0] for name in ("negatives_at_once", "loss_without_a_loop"))
    original, edited, claim = sampled.edit(*edits)
    record = sampled.comparer.compare(Comparison(original, edited), claim, deadline=0)
    assert "the same in distribution, with other random numbers in negatives" in benchmark_summary(
        record
    )
    assert "would have shown" in record.equivalence.reasons[0]


def test_the_rest_of_an_edit_with_other_draws_is_still_compared_exactly(subject):
    slightly_off = ("lr=0.01", "lr=0.01001")
    found = subject("sampled.py").check(*CASES["negatives_at_once"]["replace"], slightly_off)
    assert found.status == "different" and "lr" in found.reasons[0]


def test_a_call_after_the_loop_is_listed_as_never_run_and_another_change_there_is_a_doubt(subject):
    replacements = CASES["a_call_after_the_loop_changes_too"]["replace"]
    (not_run,) = subject("penalty.py").check(*replacements).coverage.changes_not_run
    assert not_run.line == 17
    reset = ("print(final.item())", "net.reset_parameters()")
    assert subject("penalty.py").check(*replacements, reset).status == "unknown"


def test_a_samplers_wrong_length_does_not_lengthen_the_run(subject):
    script = subject("sampler_length.py")
    assert evidence_in(script.comparer.evidence_of(script.original).result).planned_steps == 200


@pytest.mark.parametrize(
    ("script", "transformation"),
    [
        (FOLDER / "fill_by_element.py", "fill_at_once"),
        (SCRIPTS / "padded.py", "trim_padding"),
        pytest.param(FOLDER / "sampled.py", "batch_rows", marks=pytest.mark.slow),
    ],
    ids=["filling", "padding", "batching"],
)
def test_optimize_rewrites_hot_code_without_an_llm(project, script, transformation):
    shutil.copy(script, project.root / "train.py")
    project.write("pyproject.toml", f"[tool.profine]\nselect = ['{transformation}']")
    record = project.record("optimize", "train.py")
    assert [edit["rule"].partition(":")[0] for edit in record["accepted"]] == [transformation], (
        record["rejected"]
    )
    assert record["benchmark"]["verdict"] == "faster"
