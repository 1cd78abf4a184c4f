"""Real runs of edits that rounding would condemn, and of mistakes that it would hide."""

from dataclasses import replace

import pytest

from checked_scripts import SCRIPTS, opened
from profine_ls.measure.pairs import Comparison
from profine_ls.probe.queries import operations_in_tf32


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    with opened(tmp_path_factory, "resnet.py") as subject:
        yield subject


CHANNELS_LAST = ("model.to(device)", "model.to(device, memory_format=torch.channels_last)")
BF16 = ("loss = F.", "with torch.autocast(device, torch.bfloat16):\n            loss = F.")


@pytest.mark.slow
@pytest.mark.any_device
@pytest.mark.parametrize(
    "edit",
    [CHANNELS_LAST, pytest.param(BF16, marks=pytest.mark.slow)],
    ids=["channels_last", "bf16"],
)
def test_a_correct_edit_of_a_resnet_is_the_same_through_a_benchmark(resnet, edit):
    original, edited, claim = resnet.edit(edit)
    record = resnet.comparer.compare(Comparison(original, edited), claim, deadline=0)
    assert record.equivalence.status == "same", record.equivalence.reasons
    maths, rounding, timed = record.equivalence.reasons
    assert "the maths is the same: in float64" in maths
    assert "the rounding is sound" in rounding
    assert "30 steps" in timed


# Without an optimizer, whose first use doubles the time to start.
SMALL = """
    import torch
    import torch.nn.functional as F
    first, last = torch.nn.Linear(4, 16), torch.nn.Linear(16, 1)
    model = torch.nn.Sequential(first, last)
    for step in range(100):
        x = first(torch.randn(600, 4))
        h = 0.5 * x * (1 + torch.tanh(0.79788 * (x + 0.044715 * x**3)))
        total = (1 + last(h).square()).sum()
        model.zero_grad()
        (total / 600).square().backward()
        for p in model.parameters():
            p.data -= 0.01 * p.grad
"""
GELU = "0.5 * x * (1 + torch.tanh(0.79788 * (x + 0.044715 * x**3)))"
SUM = "(1 + last(h).square()).sum()"
AUTOCAST = ("x = first(", "with torch.autocast('cpu'): x = first(")
WIDENED = ("    h = ", "    x = x.float()\n    h = ")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    with opened(tmp_path_factory, "train.py", SMALL) as subject:
        yield subject


def test_a_rules_edit_that_agrees_as_written_takes_one_run_a_side(tmp_path_factory, caplog):
    caplog.set_level("DEBUG", "profine_ls.measure.launching.launcher")
    with opened(tmp_path_factory, "train.py", SMALL) as subject:
        original, edited, claim = subject.edit(("x**3", "x * x * x"))
        by_rule = replace(claim, is_by_hand=False)
        assert subject.comparer.check_first_steps(original, edited, by_rule).status == "same"
        assert sum(message.startswith("Plan for") for message in caplog.messages) == 2


def test_a_running_sum_in_bfloat16_is_found_by_its_rounding(small):
    result = small.check((SUM, "sum((1 + last(h).square()).bfloat16().flatten()).float()"))
    assert result.status == "different"
    assert result.reasons[0].startswith("as written, it strays too far")


def test_an_overflow_that_float64_hides_is_found(small):
    result = small.check((SUM, f"({SUM} * 1000).half().float() / 1000"))
    assert result.status == "different"
    assert "not finite" in result.reasons[0]


@pytest.mark.parametrize(("form", "is_approximation"), [("tanh", False), ("none", True)])
def test_a_rounded_constant_is_no_change_and_another_gelu_is_named(small, form, is_approximation):
    result = small.check((GELU, f"F.gelu(x, approximate='{form}')"), AUTOCAST, WIDENED)
    assert result.status == "same", result.reasons
    assert any("tanh approximation" in reason for reason in result.reasons) == is_approximation


def test_another_gelu_hides_no_mistake(small):
    assert small.check((GELU, "1.001 * F.gelu(x)")).status == "different"


def test_a_small_mistake_that_begins_at_the_seventh_step_is_found(small):
    result = small.check(("randn(600, 4)", "randn(600, 4) * (1.001 if step > 5 else 1)"))
    assert result.status == "different"
    assert ", step 7, " in result.reasons[0]


NEEDS_FLOAT32 = ("    for step", "    assert first.weight.element_size() == 4\n    for step")


@pytest.mark.parametrize(("factor", "status"), [("1", "same"), ("1.01", "different")])
def test_float32_takes_over_where_float64_cannot_run(tmp_path_factory, factor, status):
    with opened(tmp_path_factory, "train.py", SMALL.replace(*NEEDS_FLOAT32)) as subject:
        result = subject.check(AUTOCAST, WIDENED, ("0.5 * x", f"{factor} * 0.5 * x"))
    assert result.status == status, result.reasons
    assert "float64 could not be used" in result.reasons[0]
    assert "in float32" in result.reasons[0]


def test_float64_reaches_every_source_of_float32(tmp_path_factory):
    with opened(tmp_path_factory, "float32_everywhere.py") as subject:
        result = subject.check(
            ("Net()", "Net().to(memory_format=torch.channels_last)"),
            ("norm.parameters()]", "norm.parameters()], fused=True"),
            ("loss = ", "with torch.autocast('cpu'): loss = "),
        )
    assert result.status == "same", result.reasons
    assert "the maths is the same: in float64" in result.reasons[0]


def test_workers_pass_the_timed_runs_though_they_draw_other_numbers(tmp_path_factory):
    """Python's generator is not torch's, whose state is the same on both sides."""
    script = (SCRIPTS / "augmented.py").read_text().replace("0.3 *", "3 * random.random() *")
    script = "import random\n" + script.replace("torch.randn(64)", "torch.ones(64)")
    with opened(tmp_path_factory, "train.py", script) as subject:
        original, edited, claim = subject.edit(("shuffle=True", "shuffle=True, num_workers=2"))
        claim = replace(claim, rtol=0.001, is_by_hand=False)
        result = subject.comparer.compare(Comparison(original, edited), claim, 0).equivalence
    assert result.status == "same", result.reasons
    assert "different random numbers" in result.reasons[-1]


def test_convolutions_on_a_gpu_count_as_tf32_by_default():
    assert operations_in_tf32() == ["convolution"]
