import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profine_ls.comparison.speed import planning, timing
from profine_ls.comparison.speed.verdict import timing_verdict, verdict
from profine_ls.records.base import EditClass
from profine_ls.records.changes import Equivalence, Speedup


@pytest.mark.parametrize(
    ("low", "estimate", "high", "status", "expected"),
    [
        (1.01, 1.03, 1.05, "same", "faster"),
        (0.90, 0.95, 0.99, "same", "slower"),
        (1.01, 1.02, 1.025, "same", "no_change"),
        (1.01, 1.025, 1.04, "same", "inconclusive"),
        (0.99, 1.20, 1.45, "same", "inconclusive"),
        (1.90, 2.00, 2.10, "different", "incorrect"),
        (1.90, 2.00, 2.10, "unknown", "inconclusive"),
    ],
)
def test_verdict(low, estimate, high, status, expected):
    sameness = Equivalence(status=status, reasons=[], tolerance_class=EditClass.EXACT)
    assert verdict(Speedup(estimate=estimate, low=low, high=high), sameness) == expected


def test_the_estimate_is_the_ratio_of_total_times():
    pairs = [timing.Pair(10, 5), timing.Pair(30, 10), timing.Pair(20, 5)]
    assert timing.speedup(pairs).estimate == 3


def test_only_steps_that_both_sides_timed_are_compared():
    assert timing.pair_up([None, 9, 2, None, 4, 5], [None, 9, 1, None, 3], 2) == ([2, 4], [1, 3])


def simulated_verdicts(true_speedup, noise, trials=1500):
    draws = random.Random(0)
    for _ in range(trials):
        ratios = (true_speedup * math.exp(draws.gauss(0, noise)) for _ in range(timing.MAX_PAIRS))
        pairs = [timing.Pair(ratio, 1) for ratio in ratios]
        looks = (timing_verdict(timing.speedup(pairs[:count])) for count in timing.LOOKS)
        yield next((found for found in looks if found != "inconclusive"), "inconclusive")


def test_stopping_at_the_first_decisive_look_keeps_the_error_rate():
    verdicts = list(simulated_verdicts(1.0, noise=0.1))
    wrong = verdicts.count("faster") + verdicts.count("slower")
    assert wrong / len(verdicts) <= 1 - timing.CONFIDENCE


def test_a_real_gain_is_found():
    verdicts = list(simulated_verdicts(1.15, noise=0.08))
    assert verdicts.count("faster") / len(verdicts) > 0.95


@given(
    step_ms=st.tuples(st.floats(0.01, 1e5), st.floats(0.01, 1e5)),
    available=st.none() | st.integers(2, 500),
)
def test_every_schedule_times_some_steps_within_the_script(step_ms, available):
    schedule = planning.schedule(step_ms, None, None, available)
    plan = schedule.plan(take_turns=True)
    last = min(plan.steps, available or plan.steps)
    untimed = {step + 1 for step in plan.pause_after if plan.settles}
    assert set(range(schedule.warmup + 1, last + 1)) - untimed
    assert max(plan.pause_after) < plan.steps
