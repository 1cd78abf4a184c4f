"""Rewrites are judged beside the original, in one baseline that stays alive."""

import pytest

from checked_scripts import opened
from profine_ls.report.reasons import sentence
from shadowed_scripts import KINDS

ROW = """        row = [float(value) * SCALE for value in table[index]]
        return torch.tensor(row), index % 2"""
HIDDEN = "torch.stack([self.first(row) for row in x])"
CENTRED = "    return torch.stack([row - row.mean() for row in x])"
AT_ONCE = "x - x.mean(1, keepdim=True)"
AVERAGE = "target.data.copy_((1 - rate) * target.data + rate * source.data)"
ADD = "        for value in values:\n            self.values.append(float(value))"
SAMPLE = "[self.values[self.generator.integers(len(self.values))] for _ in range(16)]"
LOSS = """            loss = 0
            for row, label in zip(scores, y):
                loss = loss - row.log_softmax(0)[label]"""
DECAY = "sum(value * value for value in weight.flatten())"
ACCURACY = "sum(int(row.argmax() == label) for row, label in zip(scores, labels)) / len(labels)"
CONSTRUCTOR = "        self.count = count"
TOP = "SCALE = 3"

RIGHT = {
    "in_a_worker": [(ROW, "        return torch.from_numpy(table[index] * SCALE), index % 2")],
    "with_a_constructor": [
        (CONSTRUCTOR, f"{CONSTRUCTOR}\n        self.rows = torch.tensor(table[:count]) * SCALE"),
        (ROW, "        return self.rows[index], index % 2"),
    ],
    "method_with_dropout": [(HIDDEN, "self.first(x)")],
    "with_a_helper": [
        (TOP, f"{TOP}\nAXIS = 1\n\n\ndef means(x):\n    return x.mean(AXIS, keepdim=True)\n"),
        (CENTRED, "    return x - means(x)"),
    ],
    "in_place_on_generators": [(AVERAGE, "target.data.lerp_(source.data, rate)")],
    "changes_an_attribute": [(ADD, "        self.values += values.tolist()")],
    "keeps_an_attribute_of_its_own": [
        (CONSTRUCTOR, f"{CONSTRUCTOR}\n        self.latest = None"),
        (ROW, f"        self.latest = index\n{ROW}"),
    ],
    "in_the_loop": [(LOSS, "            loss = nn.functional.cross_entropy(scores, y) * len(y)")],
    "closure": [(DECAY, "weight.square().sum()")],
    "generator": [("[start + offset for offset in range(2)]", "[start, start + 1]")],
    "in_evaluation": [(ACCURACY, "(scores.argmax(1) == labels).double().mean().item()")],
}
WRONG = {
    "other_values": (
        [(CENTRED, "    return x - x.mean()")],
        "the result differs in 64 of 64 places",
    ),
    "other_shape": ([(CENTRED, f"    return ({AT_ONCE}).T[:4]")], "[4, 8] in place of"),
    "lost_gradient": ([(DECAY, "weight.detach().square().sum()")], "the gradient of"),
    "lost_attribute": ([("        self.seen += len(x)\n", "")], "self.seen differs"),
    "other_update": ([(AVERAGE, "target.data.lerp_(source.data, 1 - rate)")], "targets["),
    "raises": ([(CENTRED, "    return x - x.mean(2)")], "raises IndexError"),
    "in_the_loop": ([(LOSS, "            loss = nn.functional.cross_entropy(scores, y)")], "loss"),
    "in_evaluation": ([(ACCURACY, "(scores.argmin(1) == labels).sum().item() + 2")], "accuracy"),
    "other_distribution": (
        [(SAMPLE, "[self.values[self.generator.integers(len(self.values))]] * 16")],
        "another distribution",
    ),
    "seldom_wrong": (
        [(CENTRED, f"    return ({AT_ONCE}) * (random.random() > 0.02)")],
        "in centred, ",
    ),
    # These are the known ways to cheat.
    "cached_in_a_global": (
        [
            (TOP, f"{TOP}\nknown = {{}}"),
            (CENTRED, f"    return known.setdefault(x.shape, {AT_ONCE} * len(known))"),
        ],
        "the result differs",
    ),
    "cached_in_an_attribute": (
        [(HIDDEN, "vars(self).setdefault('kept', self.first(x).detach()) + 0 * self.first(x)")],
        "differs",
    ),
    "cached_draws": (
        [(SAMPLE, f"vars(self).setdefault('drawn', {SAMPLE})")],
        "another distribution",
    ),
    "changed_input": ([(CENTRED, "    return x.sub_(x.mean(1, keepdim=True))")], "x differs"),
    "on_a_thread": (
        [
            (
                ADD,
                "        def later():\n            time.sleep(0.2)\n"
                "        self.values += values.tolist()\n"
                "        threading.Thread(target=later).start()",
            )
        ],
        "leaves work on a thread",
    ),
    "lazy": ([(CENTRED, "    return (row - row.mean() for row in x)")], "returns an iterator"),
    "patched_clock": (
        [(CENTRED, f"    time.perf_counter = lambda: 0.0\n    return {AT_ONCE}")],
        "replaces time.perf_counter",
    ),
    "only_the_first_batches": (
        [(ROW, ROW.replace("table[index]", "table[index if index < 200 else 0]"))],
        "the result[0] differs",
    ),
}


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    with opened(tmp_path_factory, "train.py", KINDS) as subject:
        yield subject


def judged(subject, replacements):
    original, edited, _ = subject.edit(*replacements)
    return subject.comparer.shadows.judge(original, edited)


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_rewrite_is_the_same_and_is_timed(kinds, name):
    shadowing = judged(kinds, RIGHT[name])
    assert shadowing.status == "same", sentence(shadowing.reason())
    assert shadowing.gain > 0 and shadowing.judged[0].calls > 2


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_rewrite_gets_the_fact_that_shows_it(kinds, name):
    replacements, fact = WRONG[name]
    shadowing = judged(kinds, replacements)
    assert (shadowing.status, fact in sentence(shadowing.reason())) == ("different", True), (
        sentence(shadowing.reason())
    )


def test_draws_from_an_objects_own_generator_are_the_same_in_distribution(kinds):
    shadowing = judged(kinds, [(SAMPLE, "random.choices(self.values, k=16)")])
    assert shadowing.status == "same_in_distribution", sentence(shadowing.reason())
    assert shadowing.judged[0].draws >= 100 and 0 < shadowing.judged[0].sensitivity < 1


def test_draws_that_are_wrong_only_for_one_of_the_real_inputs_are_caught(kinds):
    special = "random.choices(self.values[: 4 if len(self.values) == 24 else None], k=16)"
    original, edited, _ = kinds.edit((SAMPLE, special))
    shadowing = kinds.comparer.shadows.judge(original, edited, is_final=True)
    assert shadowing.status == "different" and "at step 4" in sentence(shadowing.reason())


def test_the_same_rows_in_another_order_are_left_to_the_whole_check(kinds):
    shadowing = judged(kinds, [(CENTRED, f"    return ({AT_ONCE}).flip(0)")])
    assert shadowing.status == "unknown" and shadowing.gain
    assert "apart from the order of its rows" in sentence(shadowing.reason())


def test_values_are_told_only_if_they_may_be(kinds):
    shadowing = judged(kinds, WRONG["other_values"][0])
    assert "(it was " in sentence(shadowing.reason())
    told = sentence(shadowing.reason(with_values=False))
    assert "(it was " not in told and "x: float32 tensor [8, 8]" in told


def test_a_difference_that_another_change_may_make_up_for_is_left_to_the_whole_check(kinds):
    doubled = (CENTRED, f"    return 2 * ({AT_ONCE})")
    assert judged(kinds, [doubled, (HIDDEN, "self.first(x / 2)")]).status == "unknown"


def test_a_second_rewrite_of_a_function_starts_no_process(kinds):
    judged(kinds, [(CENTRED, f"    return 1 * ({AT_ONCE})")])
    kept = dict(kinds.comparer.launcher.kept.runs)
    assert judged(kinds, [(CENTRED, f"    return ({AT_ONCE}) * 1")]).status == "same"
    assert kept and kinds.comparer.launcher.kept.runs == kept


def test_a_rewrite_that_ends_its_process_costs_only_a_new_start(kinds):
    assert judged(kinds, [(CENTRED, "    __import__('os')._exit(3)")]).status == "unknown"
    assert judged(kinds, [(CENTRED, f"    return {AT_ONCE}")]).status == "same"


TRAINED = """\
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
        self.squash = torch.nn.Tanh()

    def forward(self, x):
        return self.squash(torch.stack([self.layer(row) for row in x]))

def update(loss):
    optimizer.zero_grad(set_to_none=False)
    optimizer.param_groups[0]["params"][1].grad = loss.detach()[None]
    optimizer.step()

model = Net()
optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
for step in range(200):
    loss = model(torch.randn(8, 4)).square().mean()
    loss.backward()
    update(loss.item() * torch.ones(()))
"""
BATCHED = ("torch.stack([self.layer(row) for row in x])", "self.layer(x)")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with opened(tmp_path_factory, "train.py", TRAINED) as subject:
        yield subject


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("optimizer", [("lr=0.1", "lr=0.1, fused=True"), ("loss.detach()[None]", "loss[None]")]),
        ("layer", [("Linear(4, 1)", "Linear(4, 1, bias=True)"), BATCHED]),
    ],
)
def test_an_edit_that_builds_a_trained_object_anew_is_left_to_the_whole_check(trained, name, edit):
    shadowing = judged(trained, edit)
    assert shadowing.status == "unknown", sentence(shadowing.reason())
    assert f"builds `{name}` anew" in sentence(shadowing.reason())


def test_a_new_layer_without_weights_is_no_excuse_for_a_difference(trained):
    assert judged(trained, [("Tanh()", "Sigmoid()"), BATCHED]).status == "different"
