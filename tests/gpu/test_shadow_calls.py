"""Shadow calls on a GPU: its own random numbers, and work that is left on a stream."""

import pytest

from checked_scripts import opened
from profine_ls.report.reasons import sentence

pytestmark = pytest.mark.gpu

SCRIPT = """\
import torch

side = torch.cuda.Stream()


def noisy(x):
    return torch.stack([row + torch.randn(4, device="cuda") for row in x])


def squares(x):
    torch.cuda._sleep(20_000_000)
    return sum(row.square().sum() for row in x)


model = torch.nn.Linear(4, 4).cuda()
for step in range(1000):
    with torch.autocast("cuda", torch.bfloat16):
        loss = squares(model(noisy(torch.ones(4, 4, device="cuda"))))
    model.zero_grad()
    loss.backward()
    for p in model.parameters():
        p.data -= 0.001 * p.grad
"""
NOISY = 'torch.stack([row + torch.randn(4, device="cuda") for row in x])'
WAIT = "    torch.cuda._sleep(20_000_000)\n"


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    with opened(tmp_path_factory, "train.py", SCRIPT) as subject:
        yield lambda *changes: subject.comparer.shadows.judge(*subject.edit(*changes)[:2])


@pytest.mark.parametrize(
    ("draws", "is_same"), [("torch.randn_like(x).T", True), ("torch.randn_like(x[0])", False)]
)
def test_the_devices_draws_are_compared_by_their_distribution(judged, draws, is_same):
    found = judged((NOISY, f"x + {draws}"))
    assert found.status == ("same_in_distribution" if is_same else "different"), sentence(
        found.reason()
    )


def test_work_on_another_stream_still_counts(judged):
    removed = judged((WAIT, ""))
    moved = judged((WAIT, f"    with torch.cuda.stream(side):\n    {WAIT}"))
    assert (removed.status, moved.status) == ("same", "same")
    assert removed.gain > 2 * moved.gain
