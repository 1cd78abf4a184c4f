"""Real runs of a small language model, against edits that are right and edits that are wrong."""

import shutil

import pytest

from profine_ls.comparison import losses
from profine_ls.comparison.equivalence import Claim
from profine_ls.records.base import EditClass
from profine_ls.settings.project import RunSettings
from profine_ls.workflows.bench import Bench
from profine_ls.workflows.benchmark import claim_for
from profine_ls.workflows.edit import Stack
from profine_ls.workflows.launcher import open_launcher
from profine_ls.workflows.versions import current_version
from support import REPOSITORY, Sandbox, training_script

OWN_EDIT = Claim(EditClass.REORDERED)


@pytest.fixture(scope="module")
def char_lm(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("char_lm").resolve())
    sandbox.copy_example("char_lm")
    context = sandbox.context
    with open_launcher(context, "train.py", RunSettings()) as launcher:
        stack = Stack(current_version(context, "train.py"))
        for rule in ("sdpa", "fused_adamw", "create_on_device", "empty_cache_in_step"):
            stack = stack.extended(context, rule)
        yield Bench(launcher), stack


def changed(version, path, old, new):
    source = version.files[path]
    assert old in source.text
    return version.edited("changed", {path: source.with_text(source.text.replace(old, new))})


def test_the_rules_together_train_the_same(char_lm):
    bench, stack = char_lm
    result = bench.check_first_steps(stack.original, stack.version, Claim(stack.edit_class))
    assert result.status == "same", result.reasons


@pytest.mark.parametrize(
    ("path", "old", "new", "reason"),
    [
        ("model.py", "is_causal=True", "is_causal=True, scale=1.0", "gradient of layers."),
        ("model.py", ", is_causal=True", "", ", step 1, "),
        ("train.py", "optimizer.zero_grad()", "pass", ", step 2, "),
        ("model.py", "self.drop.p if", "0.0 if", "dropout in training"),
        ("model.py", " if self.drop.training else 0.0", "", "dropout in evaluation"),
        ("train.py", "lr=3e-4", "lr=3e-4, weight_decay=0", "optimizer setting weight_decay"),
        ("model.py", "self.register_buffer(", "dict.fromkeys(", "attention.future is gone"),
        ("train.py", "loss.backward()", "(loss * float('nan')).backward()", "not finite"),
    ],
    ids=["scale", "mask", "zero_grad", "dropout", "eval dropout", "decay", "checkpoint", "nan"],
)
def test_a_planted_bug_is_named(char_lm, path, old, new, reason):
    bench, stack = char_lm
    result = bench.check_first_steps(
        stack.original, changed(stack.version, path, old, new), OWN_EDIT
    )
    assert result.status == "different"
    assert reason in result.reasons[0]


def first_steps(project, path, old, new):
    context = project.context
    baseline = current_version(context, "train.py")
    candidate = changed(baseline, path, old, new)
    claim = claim_for("train.py", baseline, candidate, EditClass.REORDERED)
    with open_launcher(context, "train.py", RunSettings()) as launcher:
        return Bench(launcher).check_first_steps(baseline, candidate, claim)


def test_a_script_without_seeds_is_seeded_from_outside(project):
    noise = (
        "model.weight.data += random.random() + np.random.default_rng().random() + hash('a') % 2"
    )
    project.write("train.py", training_script(imports="import random, numpy as np", setup=noise))
    assert first_steps(project, "train.py", ".square()", ".pow(2)").status == "same"


def test_a_script_that_cannot_repeat_itself_is_unknown(project):
    noise = "model.weight.data += int.from_bytes(os.urandom(4), 'big') / 2**30"
    project.write("train.py", training_script(imports="import os", setup=noise))
    result = first_steps(project, "train.py", ".square()", ".pow(2)")
    assert result.status == "unknown"
    assert "does not repeat itself" in result.reasons[0]


def test_a_change_to_a_file_that_never_loads_is_unknown(project):
    project.write("extra.py", "width = 1\n")
    project.write("train.py", training_script(setup="if False:\n    import extra"))
    result = first_steps(project, "extra.py", "1", "2")
    assert result.status == "unknown"
    assert "extra.py" in result.reasons[0]


def test_training_that_changes_nothing_is_unknown(project):
    project.write("train.py", training_script().replace("lr=0.01", "lr=0.0"))
    assert first_steps(project, "train.py", ".square()", ".pow(2)").status == "unknown"


def test_losses_from_other_random_numbers_are_compared_by_their_mean():
    tolerance = losses.LossTolerance(rtol=0.01, atol=0)
    first, shuffled = [1.0, 1.2, 0.8] * 10, [1.2, 0.8, 1.0] * 10
    assert "step 1" in losses.stepwise_difference(first, shuffled, tolerance)
    assert losses.mean_difference(first, shuffled, tolerance) is None
    assert "mean loss" in losses.mean_difference(first, [x + 0.5 for x in shuffled], tolerance)
    assert "not finite" in losses.mean_difference(first, [1.0, None], tolerance)


@pytest.mark.parametrize("shape", ["compiled", "with_lightning", "by_hand", "grad_scaler"])
def test_other_shapes_of_script_are_compared_too(project, shape):
    shutil.copytree(REPOSITORY / "tests" / "data" / "shapes", project.root, dirs_exist_ok=True)
    project.write("train.py", project.read(f"{shape}.py").replace("2.0**24", "2.0**8"))
    context = project.context
    baseline = current_version(context, "train.py")
    with open_launcher(context, "train.py", RunSettings()) as launcher:
        check = Bench(launcher).check_first_steps
        assert check(baseline, baseline, OWN_EDIT).status == "same"
        wrong = changed(baseline, "parts.py", "Tanh", "Sigmoid")
        assert check(baseline, wrong, OWN_EDIT).status == "different"
