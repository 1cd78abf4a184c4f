"""Real runs of a small language model, against edits that are right and edits that are wrong."""

import shutil

import pytest

from profine_ls.comparison.curves import losses
from profine_ls.comparison.equivalence import Claim
from profine_ls.comparison.speed.verdict import verdict
from profine_ls.measure.claims import claim_for
from profine_ls.measure.comparer import Comparer
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.measure.versions import current_version
from profine_ls.records.base import EditClass
from profine_ls.records.changes import Speedup
from profine_ls.settings.project import RunSettings
from support import REPOSITORY, Sandbox, profiled_stack, quick_script

OWN_EDIT = Claim(EditClass.REORDERED)


@pytest.fixture(scope="module")
def char_lm(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("char_lm").resolve())
    sandbox.copy_example("char_lm")
    context = sandbox.context
    with open_launcher(context, "train.py", RunSettings()) as launcher:
        stack = profiled_stack(launcher)
        for rule in ("sdpa", "fused_adamw", "create_on_device", "empty_cache_in_step"):
            stack = stack.extended(context, rule)
        yield Comparer(launcher), stack


def changed(version, path, old, new):
    source = version.files[path]
    assert old in source.text
    return version.edited("changed", {path: source.with_text(source.text.replace(old, new))})


def test_the_rules_together_train_the_same(char_lm):
    comparer, stack = char_lm
    result = comparer.check_first_steps(stack.original, stack.version, Claim(stack.edit_class))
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
        ("train.py", "lr=3e-4", "lr=3.3e-4", "optimizer setting lr"),
        ("train.py", "batch_size=batch", "batch_size=batch // 2", "4 samples in a step became 2"),
        (
            "model.py",
            "self.down(hidden)",
            "self.down(hidden.detach())",
            "gradient of layers.0.norm2",
        ),
        ("train.py", "optimizer.step()", "step == 2 or optimizer.step()", ", step 3, "),
        ("train.py", "ids[:-1], ids[1:]", "ids[:-1], ids[:-1]", "gradient of "),
        (
            "model.py",
            "self.norm1",
            "self.first_norm",
            "checkpoint entry layers.0.norm1.weight is gone",
        ),
        ("train.py", "range(args.epochs)", "range(args.epochs * 2)", "steps became one of"),
        (
            "train.py",
            "total += loss.item()",
            "assert step < 2 or exit()",
            "8 training steps became 3",
        ),
        (
            "train.py",
            "    for epoch",
            "    model = torch.compile(model, backend='eager')\n    for epoch",
            "checkpoint entry",
        ),
    ],
    ids="""scale mask zero_grad dropout eval_dropout decay buffer nan rate batch detached
    skipped_step shifted_labels renamed_keys epochs early_end compiled_keys""".split(),
)
def test_a_planted_bug_is_named(char_lm, path, old, new, reason):
    comparer, stack = char_lm
    result = comparer.check_first_steps(
        stack.original, changed(stack.version, path, old, new), OWN_EDIT
    )
    assert verdict(Speedup(estimate=2, low=2, high=2), result) == "incorrect"
    assert reason in result.reasons[0]


@pytest.mark.parametrize(("scale", "status"), [("", "same"), (", scale=1.0", "different")])
def test_the_room_for_bfloat16_does_not_hide_a_bug(char_lm, scale, status):
    comparer, stack = char_lm
    mixed = "with torch.autocast('cpu'): logits = model(inputs).float()"
    version = changed(stack.version, "train.py", "logits = model(inputs)", mixed)
    version = changed(version, "model.py", "is_causal=True", f"is_causal=True{scale}")
    result = comparer.check_first_steps(stack.original, version, Claim(EditClass.REDUCED_PRECISION))
    assert result.status == status, result.reasons


def first_steps(project, path, old, new):
    context = project.context
    baseline = current_version(context, "train.py")
    candidate = changed(baseline, path, old, new)
    claim = claim_for("train.py", baseline, candidate, EditClass.REORDERED)
    with open_launcher(context, "train.py", RunSettings()) as launcher:
        return Comparer(launcher).check_first_steps(baseline, candidate, claim)


def test_a_script_without_seeds_is_seeded_from_outside(project):
    noise = (
        "model.weight.data += random.random() + np.random.default_rng().random() + hash('a') % 2"
    )
    project.write("train.py", quick_script(imports="import random, numpy as np", setup=noise))
    assert first_steps(project, "train.py", ".square()", ".pow(2)").status == "same"


def test_a_script_that_cannot_repeat_itself_is_unknown(project):
    noise = "model.weight.data += int.from_bytes(os.urandom(4), 'big') / 2**30"
    project.write("train.py", quick_script(imports="import os", setup=noise))
    result = first_steps(project, "train.py", ".square()", ".pow(2)")
    assert result.status == "unknown"
    assert "does not repeat itself" in result.reasons[0]


SAMPLERS = """\
def sample(results, value):
    while True:
        results.put(value)
results = {queue}(4)
for value in range({count}):
    {worker}(target=sample, args=(results, value + 1), daemon=True).start()"""


@pytest.mark.parametrize(
    ("queue", "worker", "count", "status"),
    [
        ("multiprocessing.Queue", "multiprocessing.Process", 3, "unknown"),
        ("queue.Queue", "threading.Thread", 3, "unknown"),
        ("multiprocessing.Queue", "multiprocessing.Process", 1, "different"),
    ],
)
def test_batches_in_no_fixed_order_show_no_difference(project, queue, worker, count, status):
    setup = SAMPLERS.format(queue=queue, worker=worker, count=count)
    script = quick_script(imports="import multiprocessing, queue, threading", setup=setup)
    project.write("train.py", script.replace(".square()", ".mul(results.get()).square()"))
    result = first_steps(project, "train.py", ".square()", ".pow(4)")
    assert result.status == status
    assert ("does not repeat itself" in result.reasons[0]) == (status == "unknown")


def test_a_change_to_a_file_that_never_loads_is_unknown(project):
    project.write("extra.py", "width = 1\n")
    project.write("train.py", quick_script(setup="if False:\n    import extra"))
    result = first_steps(project, "extra.py", "1", "2")
    assert result.status == "unknown"
    assert "extra.py" in result.reasons[0]


def test_a_change_whose_lines_never_ran_is_unknown(project):
    project.write("train.py", quick_script(step="if step == 9000:\n    model.weight.data *= 0.5"))
    result = first_steps(project, "train.py", "0.5", "0.6")
    assert result.status == "unknown"
    assert (
        "train.py:{} did not run".format(project.place_of("train.py", "0.5")[1])
        in result.reasons[0]
    )


AUGMENTED = """
    import torch
    class Rows(torch.utils.data.Dataset):
        def __len__(self):
            return 400
        def __getitem__(self, index):
            return torch.randn(4) + index / 400
    model = torch.nn.Linear(4, 1)
    for x in torch.utils.data.DataLoader(Rows(), batch_size=8, num_workers=0):
        model(x).square().mean().backward()
        model.weight.data -= 0.01 * model.weight.grad
"""


def test_workers_with_their_own_random_numbers_are_given_the_same_batches(project):
    project.write("train.py", AUGMENTED)
    result = first_steps(project, "train.py", "num_workers=0", "num_workers=2")
    assert result.status == "same"
    assert "the same batches" in result.reasons[-1]


def test_workers_that_repeat_each_other_are_different(project):
    shared = "own = torch.Generator().manual_seed(0)\n    class Rows"
    script = AUGMENTED.replace("class Rows", shared).replace(
        "4) + index / 400", "4, generator=own)"
    )
    project.write("train.py", script)
    assert first_steps(project, "train.py", "num_workers=0", "num_workers=2").status == "different"


def test_a_change_that_runs_only_in_workers_is_tested(project):
    project.write("train.py", AUGMENTED.replace("num_workers=0", "num_workers=1"))
    assert first_steps(project, "train.py", "index / 400", "index * 0.0025").status == "same"


def test_training_that_changes_nothing_is_unknown(project):
    project.write("train.py", quick_script().replace("rate = 0.01", "rate = 0.0"))
    assert first_steps(project, "train.py", ".square()", ".pow(2)").status == "unknown"


def test_losses_from_other_random_numbers_are_compared_by_their_mean():
    tolerance = losses.LossTolerance(rtol=0.01, atol=0)
    first, shuffled = [1.0, 1.2, 0.8] * 10, [1.2, 0.8, 1.0] * 10
    assert losses.stepwise_difference(first, shuffled, tolerance).data["step"] == 1
    assert losses.mean_difference(first, shuffled, tolerance) is None
    assert losses.mean_difference(first, [x + 0.5 for x in shuffled], tolerance).code == "mean_loss"
    assert losses.mean_difference(first, [1.0, None], tolerance).code == "loss_not_finite"


def test_a_control_widens_the_tolerance_of_losses_unless_the_user_chose_it():
    baseline, control = [1.0] * 10, [1.0] * 7 + [1.08] * 3
    late, early = [1.0] * 8 + [0.9] * 2, [0.9] + [1.0] * 9
    usual = OWN_EDIT.loss_tolerance(EditClass.REORDERED)
    chosen = Claim(EditClass.REORDERED, rtol=0.01).loss_tolerance(EditClass.REORDERED)
    assert losses.stepwise_difference(baseline, late, usual).data["step"] == 9
    assert losses.stepwise_difference(baseline, late, usual, [control]) is None
    assert losses.stepwise_difference(baseline, early, usual, [control]).data["step"] == 1
    assert losses.stepwise_difference(baseline, late, chosen, [control]).data["step"] == 9


@pytest.mark.parametrize(
    "shape",
    [
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("compiled", "with_lightning")),
        "by_hand",
        "grad_scaler",
    ],
)
def test_other_shapes_of_script_are_compared_too(project, shape):
    shutil.copytree(REPOSITORY / "tests" / "data" / "shapes", project.root, dirs_exist_ok=True)
    project.write("train.py", project.read(f"{shape}.py").replace("2.0**24", "2.0**8"))
    context = project.context
    baseline = current_version(context, "train.py")
    with open_launcher(context, "train.py", RunSettings()) as launcher:
        check = Comparer(launcher).check_first_steps
        assert check(baseline, baseline, OWN_EDIT).status == "same"
        wrong = changed(baseline, "parts.py", "Tanh", "Sigmoid")
        assert check(baseline, wrong, OWN_EDIT).status == "different"
