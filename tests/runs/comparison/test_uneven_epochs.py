"""Where later batches cost more or less than the first, figures come from across the epoch."""

import random

import pytest

from profine_ls.probe.evidence.samplers import pass_over
from support import quick_script

# The first 400 batches are alike, so nothing in the first steps gives the others away.
SETUP = """
    import time, torch
    model = torch.nn.Linear(4, 1)
    sizes = [2] * 400 + [20] * 600
    rows = [torch.ones(size, 4) for size in sizes]
    def train(x):
        time.sleep(PAUSE * len(x))
        model.zero_grad()
        model(x).square().mean().backward()
        for p in model.parameters(): p.data -= 0.01 * p.grad
"""
WHOLE_S = 0.002 * (2 * 400 + 20 * 600)
LOOPS = {
    "range": "for index in range(len(rows)):\n    train(rows[index])",
    "list_in_a_function": "def main():\n    for _, x in enumerate(rows):\n        train(x)\nmain()",
    "loader": "for x in torch.utils.data.DataLoader(rows, None, num_workers=1):\n    train(x)",
    "generator": (
        "def batches():\n    for start in range(len(rows)):\n        yield rows[start]\n"
        "for x in batches():\n    train(x)"
    ),
}
WHOLE = ("--total-steps", 1000)


def script(loop, pause=0.002):
    return SETUP.replace("\n    ", "\n").replace("PAUSE", str(pause)) + loop + "\n"


def benchmark(project, before, after):
    project.write("train.py", before)
    project.write("fast.py", after)
    return project.record("benchmark", "train.py", "--optimized", "fast.py", "--budget", 0, *WHOLE)


@pytest.mark.parametrize("loop", LOOPS)
def test_the_whole_run_is_estimated_from_across_the_epoch(project, loop):
    project.write("train.py", script(LOOPS[loop]))
    training = project.record("profile", "train.py", *WHOLE)["training"]
    assert training["parts_ms"]["steps"] / 1000 == pytest.approx(WHOLE_S, rel=0.4)


def test_listing_a_samplers_batches_leaves_it_and_the_random_numbers_as_they_are():
    class Shuffling:
        def __init__(self):
            self.batches = [[number] for number in range(10)]

        def __iter__(self):
            random.shuffle(self.batches)
            return iter(self.batches)

    sampler, state = Shuffling(), random.getstate()
    count, listed = pass_over(sampler, None, seconds=60, stride=4)
    assert (count, len(listed)) == (10, 3)
    assert (sampler.batches, random.getstate()) == (Shuffling().batches, state)


def test_a_saving_is_timed_across_the_epoch(project):
    record = benchmark(project, script(LOOPS["range"]), script(LOOPS["range"], pause=0))
    assert (record["verdict"], record["timed_across_the_epoch"]) == ("faster", True)
    assert record["payoff"]["hours_saved"] * 3600 == pytest.approx(WHOLE_S, rel=0.4)


@pytest.mark.slow
def test_a_script_that_needs_its_order_is_timed_on_its_first_steps(project):
    def in_order(pause):
        step = f"assert step == len(seen); seen.append(step); time.sleep({pause})"
        return quick_script(imports="import time", setup="seen = []", step=f"at = step; {step}")

    record = benchmark(project, in_order(0.02), in_order(0))
    assert (record["verdict"], record["timed_across_the_epoch"]) == ("faster", False)
    assert project.record("profile", "train.py")["training"]["epoch_factor"] == 1


@pytest.mark.slow
def test_a_sorted_stream_gives_no_figure_for_the_whole_run(project):
    loop = "for x in map(lambda size: torch.ones(size, 4), range(1000, 0, -1)):\n    train(x)"
    record = benchmark(project, script(loop, 5e-5), script(loop, 0))
    assert record["verdict"] == "faster"
    assert (record["payoff"]["hours_saved"], record["payoff"]["batches_are_sorted"]) == (None, True)
