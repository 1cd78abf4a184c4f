"""Which lines count as work that only some steps do."""

from types import SimpleNamespace

import pytest

from profine_ls.attribution.attribute import Amounts, Charge
from profine_ls.attribution.periodic import loading_lines, periodic_work
from profine_ls.attribution.trace.chrome import Line
from profine_ls.probe.wire.results import LineSample


def at(line):
    return Line("train.py", line)


def sample(line, ms, callee_ms=0.0, caller=None):
    return LineSample("train.py", line, ms, callee_ms=callee_ms, caller=caller and at(caller))


def listed(steps, loading):
    clean_ms = [sum(each.ms for each in step) for step in steps]
    found = periodic_work(steps, clean_ms, [], set(map(at, loading)), lambda *_: "")
    return [(work.line, work.every) for work, _ in found]


@pytest.mark.parametrize(
    ("region", "category", "is_loading"),
    [(None, None, True), ("workers", "elementwise", True), ("forward", "matmul", False)],
)
def test_only_operators_outside_the_loader_keep_a_line_from_loading(region, category, is_loading):
    charges = {
        Charge(at(1), at(1), "workers"): Amounts(host=1.0),
        Charge(at(1), at(1), region, category): Amounts(host=8.0),
        Charge(at(2), at(2), None): Amounts(host=8.0),
    }
    assert loading_lines(SimpleNamespace(charges=charges)) == ({at(1)} if is_loading else set())


def test_loaders_that_take_turns_are_no_periodic_work():
    steps = [[sample(1 + number % 2, 12.0), sample(3, 10.0)] for number in range(20)]
    assert listed(steps, loading=[1, 2]) == []


def test_nor_are_they_behind_a_function_that_they_share():
    # A line's sample names only the first line that called it.
    steps = [
        [sample(1 + number % 2, 0.1, callee_ms=12.0), sample(9, 12.0, caller=1), sample(3, 10.0)]
        for number in range(20)
    ]
    assert listed(steps, loading=[9]) == []


@pytest.mark.parametrize("is_in_a_function", [False, True])
def test_a_slow_loader_does_not_hide_other_work_in_its_steps(is_in_a_function):
    rare = (
        [sample(3, 0.0, 30.0), sample(7, 30.0, caller=3)] if is_in_a_function else [sample(3, 30.0)]
    )
    steps = [[sample(1, 50.0), sample(2, 10.0), *(rare if n % 5 == 0 else [])] for n in range(20)]
    assert listed(steps, loading=[1]) == [(3, 5)]
