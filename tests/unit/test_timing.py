import math
import random
import statistics
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profine_ls.attribution.batch_order import is_sorted_by_size
from profine_ls.comparison.speed import planning, timing
from profine_ls.comparison.speed.verdict import (
    is_decided,
    margin,
    timing_verdict,
    verdict,
    why_undecided,
)
from profine_ls.probe.wire.results import Environment, ProbeResult
from profine_ls.records.base import EditClass
from profine_ls.records.changes import Equivalence, Speedup
from profine_ls.records.reasons import because
from profine_ls.runners import load
from profine_ls.runners.load import Load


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
    pairs = [timing.Pair([4, 6], [2, 3]), timing.Pair([30], [10]), timing.Pair([20], [5])]
    assert timing.speedup(pairs).estimate == 3


def test_a_pair_that_met_other_load_widens_the_interval_as_much_as_it_moves_the_estimate():
    calm = [timing.Pair([1.0 + 0.01 * (-1) ** n] * 8, [1.0] * 8) for n in range(26)]
    speedup = timing.speedup([*calm, timing.Pair([13.0] * 8, [10.0] * 8)])
    assert speedup.estimate == pytest.approx(39 / 36)
    assert speedup.low < 1


def test_only_steps_that_both_sides_timed_are_compared():
    assert timing.pair_up([None, 9, 2, None, 4, 5], [None, 9, 1, None, 3], 2) == ([2, 4], [1, 3])


def simulated_pair(draws, gain, between_runs, between_steps, drift):
    """Both sides meet the same slow drift, and each run and each step has noise of its own."""
    levels = list(accumulate(draws.gauss(0, drift) for _ in range(8)))

    def side(step_ms):
        own = draws.gauss(0, between_runs)
        return [step_ms * math.exp(own + level + draws.gauss(0, between_steps)) for level in levels]

    return timing.Pair(side(gain), side(1))


def simulated_stops(gain, *noise, trials=300):
    """The interval at the first decisive look, and the number of pairs."""
    draws = random.Random(0)
    for _ in range(trials):
        pairs = []
        for count in timing.LOOKS:
            pairs += [simulated_pair(draws, gain, *noise) for _ in range(count - len(pairs))]
            if is_decided(speedup := timing.speedup(pairs)):
                break
        yield speedup, count


QUIET, BUSY, DRIFTING, UNEVEN_RUNS = (
    (0.005, 0.03, 0),
    (0.02, 0.3, 0),
    (0.01, 0.05, 0.2),
    (0.03, 0.03, 0),
)


@pytest.mark.parametrize("noise", [QUIET, BUSY, DRIFTING, UNEVEN_RUNS])
def test_stopping_at_the_first_decisive_look_keeps_the_error_rate(noise):
    verdicts = [timing_verdict(found) for found, _ in simulated_stops(1.0, *noise)]
    wrong = verdicts.count("faster") + verdicts.count("slower")
    assert wrong / len(verdicts) <= 1 - timing.CONFIDENCE


@pytest.mark.parametrize("noise", [QUIET, BUSY, DRIFTING, UNEVEN_RUNS])
def test_a_real_gain_is_found_and_covered(noise):
    found = [speedup for speedup, _ in simulated_stops(1.15, *noise)]
    assert sum(timing_verdict(each) == "faster" for each in found) / len(found) > 0.95
    assert sum(each.low < 1.15 < each.high for each in found) / len(found) > 0.9


def test_a_quiet_machine_shows_no_change_within_a_few_pairs():
    stops = list(simulated_stops(1.0, *QUIET))
    assert {timing_verdict(found) for found, _ in stops} == {"no_change"}
    assert statistics.median(count for _, count in stops) <= 8


def test_periodic_work_is_not_taken_for_noise():
    pair = timing.Pair([2] * 20 + [300] + [2] * 19, [2] * 20 + [50] + [2] * 19)
    assert margin(timing.speedup([pair] * 3)) < 0.1


@pytest.mark.parametrize(
    ("interval", "pairs", "load", "cause"),
    [
        ((1.015, 1.025, 1.035), 12, 1.0, because("near_threshold", threshold=0.03)),
        ((0.9, 1.1, 1.3), 3, 1.0, because("other_load", cores=1.0)),
        ((0.92, 1.1, 1.32), 3, 0.0, because("too_few_pairs", pairs=3, seconds=110)),
        ((0.9, 1.01, 1.13), 40, 0.0, because("uneven_steps", pairs=40)),
    ],
)
def test_an_undecided_timing_says_why(interval, pairs, load, cause):
    speedup = Speedup(**dict(zip(("low", "estimate", "high"), interval, strict=True)))
    assert why_undecided(speedup, pairs, load, pair_s=10) == cause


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


@pytest.mark.parametrize(
    ("samples", "physical", "threads"),
    [
        ([[100, 3, 0, 0]] * 2, 4, 3),
        ([[100, 3, 0, 0]] * 2, 2, None),
        ([[100, 0, 0, 0], [9, 0, 0, 0]], 4, None),
        ([[100] * 4] * 2, 4, 1),
    ],
)
def test_threads_are_limited_only_by_lasting_load(monkeypatch, samples, physical, threads):
    remaining = iter(samples)
    monkeypatch.setattr(load, "usable_cores", lambda: [0, 1, 2, 3])
    monkeypatch.setattr(load.psutil, "cpu_count", lambda logical: physical)
    monkeypatch.setattr(load.psutil, "cpu_percent", lambda *_, **__: next(remaining))
    assert load.current_load().fitting_threads == threads


@pytest.mark.parametrize(
    ("sizes", "trend", "is_sorted"),
    [
        ([9, 8, 7, 6, 5, 4], 1.0, True),
        ([9, 8, 7], 0.98, True),
        ([7, 8, 9], 1.02, True),
        ([9, 8, 7], 1.0, False),
        ([9, 8, 7], 1.02, False),
        ([9, 4, 7, 6, 5, 8], 0.98, False),
        ([9, 9, 9, 9, 9, 9, 4], 0.98, False),
    ],
)
def test_sorted_batches_are_told_from_chance_and_from_a_warm_up(sizes, trend, is_sorted):
    assert is_sorted_by_size(sizes, [10 * trend**step for step in range(30)]) == is_sorted


@pytest.mark.parametrize(("ratio", "is_large"), [(4, True), (0.25, True), (1.5, False)])
def test_one_pair_decides_only_a_large_change(ratio, is_large):
    assert timing.is_large(timing.speedup([timing.Pair([ratio] * 30, [1.0] * 30)])) == is_large


def test_a_baseline_that_was_slow_only_once_proves_nothing():
    earlier, later = (timing.Pair([ms] * 30, [10.0] * 30) for ms in (60.0, 10.0))
    pair, drift = timing.around(earlier, later)
    assert timing.speedup([pair], took_turns=False, drift=drift).low < 1


@pytest.mark.parametrize(
    "speed",
    [lambda rng: rng.lognormvariate(0, 0.15), lambda rng: rng.choice([1.0, 1.7])],
    ids=["wandering", "jumping"],
)
def test_runs_in_turn_cover_the_truth_on_a_machine_whose_speed_changes(speed):
    rng, found = random.Random(0), []
    for _ in range(300):
        before, candidate, after = ([speed(rng)] * 30 for _ in range(3))
        pair, drift = timing.around(timing.Pair(before, candidate), timing.Pair(after, candidate))
        found.append(timing.speedup([pair], took_turns=False, drift=drift))
    assert not any(map(timing.is_large, found))
    assert sum(each.low <= 1 <= each.high for each in found) >= 0.95 * len(found)


@pytest.mark.parametrize(
    ("cores", "threads", "competing"), [([0, 1], 2, 0), ([0, 1, 2, 3], 2, 0), ([2, 3], 2, 1)]
)
def test_only_load_that_a_run_cannot_avoid_is_blamed(cores, threads, competing):
    load = Load({0: 0.0, 1: 0.0, 2: 1.0, 3: 0.0}, busy_cores=1.0, fitting_threads=None)
    run = ProbeResult(environment=Environment(threads=threads), core_numbers=cores)
    assert load.competing_with(run) == competing
