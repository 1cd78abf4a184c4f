"""Edits to the start-up and to rare work are found, and are judged by the whole run."""

import pytest

from support import quick_script

GROWING = """
def gather(blocks):
    table = torch.zeros(0, 256)
    for block in blocks:
        table = torch.cat((table, block.tanh()))  # here
    return table

table = gather(torch.randn(750, 24, 256))
"""
EVALUATING = """
    import time
    import torch
    from torch.utils.data import DataLoader

    def evaluate():
        model.eval()
        with torch.no_grad():
            score = model(torch.ones(8, 4)).mean().item()
        time.sleep(0.5)
        model.train()
        return score

    model = torch.nn.Linear(4, 1)
    loader = DataLoader(torch.randn(1600, 4), batch_size=8)
    for epoch in range(100):
        for x in loader:
            model.zero_grad()
            model(x).square().mean().backward()
            for weight in model.parameters():
                weight.data -= 0.01 * weight.grad
        print(evaluate())
"""


def test_optimize_gains_on_the_start_up(project):
    project.write("train.py", quick_script(setup=GROWING, steps=600))
    record = project.record("optimize", "train.py", "--budget", 240, "--full-precision")
    kept = {edit["rule"].partition(":")[0]: edit for edit in record["accepted"]}
    assert kept["join_once"]["of_whole_run"]
    assert "+        table_parts.append(block.tanh())  # here" in record["diff"]
    proof = record["benchmark"]
    assert (proof["verdict"], proof["whole_run"]["steps"]) == ("faster", 600)
    before, after = proof["whole_run"]["baseline_ms"], proof["whole_run"]["candidate_ms"]
    assert before["start-up"] > after["start-up"]
    assert proof["payoff"]["hours_saved"] > 0


@pytest.mark.parametrize(
    ("pause", "verdict"), [(0.05, "faster"), pytest.param(2, "slower", marks=pytest.mark.slow)]
)
def test_an_edit_of_the_evaluation_is_judged_by_the_whole_run(project, pause, verdict):
    project.write("train.py", EVALUATING)
    project.record("profile", "train.py")
    project.write("train.py", EVALUATING.replace("sleep(0.5)", f"sleep({pause})"))
    record = project.record("benchmark", "train.py")
    found = record["whole_run"]
    assert (record["verdict"], found["steps"], found["is_whole"]) == (verdict, 20_000, True)
    before, after = (
        sum(ms for part, ms in found[side].items() if part not in ("start-up", "steps"))
        for side in ("baseline_ms", "candidate_ms")
    )
    assert 45_000 < before < 75_000
    assert 90_000 * pause < after < 100_000 * pause + 10_000
