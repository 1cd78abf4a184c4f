"""An edit that draws other random numbers is excused from no more than its draws."""

import pytest

from checked_scripts import opened

SCRIPT = """\
import random

import torch


def scaled(values):
    return values * 2


def pairs(labels):
    first, second = [], []
    for row in range(len(labels)):
        first.append(row)
        second.append(random.choice((labels == labels[row]).nonzero()[:, 0].tolist()))
    return torch.tensor(first), torch.tensor(second)


def noise(count):
    return scaled(torch.tensor([random.random() for _ in range(count)]))


def offset():
    return int(torch.randint(50_000, ())) / 50_000


model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(1000):
    x, labels = torch.randn(12, 4) + offset(), torch.arange(12) % 3
    first, second = pairs(labels)
    gaps = (model(x[first]) - model(x[second])).square().sum(1)
    loss = WEIGHTED.mean() + scaled(model(x).square().mean()) * noise(6).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
BY_LABEL = ("for row in range(len(labels)):", "for row in labels.argsort(stable=True).tolist():")
NOISE = "scaled(torch.tensor([random.random() for _ in range(count)]))"


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    with opened(tmp_path_factory, "train.py", SCRIPT.replace("WEIGHTED", "gaps")) as subject:
        yield subject


def test_rows_may_come_in_another_order_if_the_training_does_not_depend_on_it(plain):
    found = plain.check(BY_LABEL)
    assert (found.status, found.other_draws) == ("same", ["pairs"]), found.reasons
    assert "apart from the order of its rows" in found.reasons[0]


def test_rows_must_keep_their_order_if_the_training_depends_on_it(tmp_path_factory):
    script = SCRIPT.replace("WEIGHTED", "(gaps * torch.arange(12))")
    with opened(tmp_path_factory, "train.py", script) as subject:
        found = subject.check(BY_LABEL)
    assert found.status == "different" and "rows in another order" in found.reasons[0]


def test_a_changed_number_is_never_taken_for_other_draws(plain):
    assert plain.check(("randint(50_000", "randint(49_999")).status == "different"


def test_a_range_that_loses_one_of_very_many_values_is_not_called_the_same(plain):
    found = plain.check(("int(torch.randint(50_000, ()))", "random.randrange(49_999)"))
    assert found.status == "unknown" and "49,999 integers in place of 50,000" in found.reasons[0]


def test_a_changed_helper_that_other_code_calls_too_is_still_compared(plain):
    found = plain.check(("values * 2", "values * 4"), (NOISE, "scaled(torch.rand(count) / 2)"))
    assert found.status == "different", found.reasons
