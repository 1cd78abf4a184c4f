"""What a profile says about a script on a GPU."""

import pytest

from profine_ls.records.profile import ProfileRecord
from profine_ls.report.notes import distance_from_limit
from support import FEW_STEPS, cost_at, cuda_script, top_line

pytestmark = pytest.mark.gpu

WAITING = """
    torch.cuda._sleep(40_000_000)
    loss.item()
"""


def test_the_line_that_launches_is_blamed_and_not_the_line_that_waits(project):
    project.write("train.py", cuda_script(step=WAITING))
    record = project.record("profile", "train.py", *FEW_STEPS)
    assert record["environment"]["device"] == "cuda"
    assert top_line(record) == project.place_of("train.py", "_sleep")
    waiting = cost_at(record, project.place_of("train.py", "loss.item()"))
    assert waiting["wait_ms"] > 5 * waiting["cost_ms"]


IN_BACKWARD = """
    def slow_hook(gradient):
        time.sleep(0.03)
    model.weight.register_hook(slow_hook)
"""


def test_a_line_that_runs_in_the_backward_pass_has_its_own_cost(project):
    project.write("train.py", cuda_script(imports="import time", setup=IN_BACKWARD))
    record = project.record("profile", "train.py", *FEW_STEPS)
    place = project.place_of("train.py", "time.sleep")
    assert top_line(record) == place
    assert cost_at(record, place)["backward_ms"] == cost_at(record, place)["cost_ms"]


MIXED = """
    import torch
    torch.backends.cudnn.benchmark = True
    convolution = torch.nn.Conv2d(8, 8, 3, bias=False).cuda()
    first, last = torch.nn.Linear(288, 64).cuda(), torch.nn.Linear(64, 32).cuda()
    optimizer = torch.optim.SGD([convolution.weight, first.weight, last.weight], lr=0.01)
    images = torch.randn(16, 8, 8, 8, device="cuda")
    while True:
        features = convolution(images)
        hidden = first(features.flatten(1))
        with torch.autocast("cuda", torch.bfloat16):
            scores = last(hidden)
        optimizer.zero_grad()
        scores.float().mean().backward()
        optimizer.step()
"""


def test_each_line_is_counted_once_and_held_against_the_peak_of_its_own_precision(project):
    project.write("train.py", MIXED)
    record = project.record("profile", "train.py", *FEW_STEPS)
    texts = ("features = ", "hidden = ", "scores = ")
    lines = [cost_at(record, project.place_of("train.py", text)) for text in texts]
    assert [line["precision"] for line in lines] == ["tf32", "fp32", "half"]
    assert lines[2]["flops"] == pytest.approx(3 * 2 * 16 * 64 * 32)
    assert record["peaks"]["by_precision"].keys() == {"fp32", "tf32", "half"}
    # cuDNN's first search has taken far more than this.
    assert record["memory"]["reserved_bytes"] < 300e6

    profile = ProfileRecord.model_validate(record)
    line = next(cost for cost in profile.lines if cost.precision == "tf32")
    achieved = line.flops / line.cost_ms * 1000
    profile.peaks.by_precision.update(tf32=4 * achieved, fp32=achieved / 2)
    assert "FLOP/s (25% of the measured peak)" in distance_from_limit(profile, line)


@pytest.mark.simulated_gpu
def test_without_kernels_in_the_trace_the_switches_are_left_to_a_trial(project, monkeypatch):
    monkeypatch.setenv("SIMULATED_GPU_CUPTI", "0")
    project.write("train.py", cuda_script(step=WAITING))
    record = project.record("profile", "train.py", *FEW_STEPS)
    assert "lacks the GPU's kernels" in record["warnings"][0]
    assert "unknown" in project.record("interpret")["summary"]
    suggested = {found["rule"]: found for found in project.record("suggest")["suggestions"]}
    for rule in ("cuda_graph_step", "bf16_mixed_precision"):
        assert (suggested[rule]["no_effect"], suggested[rule]["share"]) == (None, None)


def test_a_batch_grows_until_the_gpus_memory_ends(project):
    project.write("net.py", "def grow(x):\n    return x.new_empty(len(x), 1 << 28)")
    flags = ("--input=batch,1", "--runtimes=eager", "--backoff-limit=99")
    record = project.record("sweep", "net.py:grow", *flags)
    assert (record["endings"], record["rows"][-1]["error"]) == (
        {"eager": "memory"},
        "Out of memory.",
    )
