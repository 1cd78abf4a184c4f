"""The whole run's gain claims nothing for work that the candidate's run did not show."""

from functools import partial
from types import SimpleNamespace

import pytest

from profine_ls.comparison.speed import timing
from profine_ls.comparison.speed.whole_run import OutsidePair, whole_run_gain
from profine_ls.probe.wire.training import IntervalWork, Unseen, Work

STEPS = [timing.Pair([10.0] * 16, [10.0] * 16)] * 3


def run(startup_ms=1000.0, evaluation_ms=None, unseen=(), steps=1000):
    work = [Work("train.py", 9, "evaluation", evaluation_ms)] if evaluation_ms else []
    intervals = [] if evaluation_ms is None else [IntervalWork("train.py", 8, 100, False, work)]
    return SimpleNamespace(
        startup_ms=startup_ms,
        step_ms=[None, 10.0, 10.0],
        planned_steps=steps,
        intervals=intervals,
        epoch_ends=None,
        unseen=list(unseen),
    )


def gain(baseline, candidate, steps=STEPS):
    apart = partial(timing.speedup, took_turns=False)
    return whole_run_gain(
        steps, [OutsidePair(baseline, candidate)] * 3, None, timing.speedup, apart
    )


def test_the_parts_add_up_to_the_estimate():
    found = gain(run(9000, 3000), run(1000, 500))
    assert found.baseline_ms == {"start-up": 9000, "evaluation": 30_000, "steps": 10_000}
    assert found.speedup.estimate == pytest.approx(49 / 16)
    assert 1 < found.speedup.low < 49 / 16 < found.speedup.high
    assert found.of_step_gain(2) == pytest.approx(49 / 44)


def test_slower_steps_count_against_a_faster_start():
    slower = [timing.Pair([10.0] * 16, [20.0] * 16)] * 3
    assert gain(run(3000), run(1000), slower).speedup.estimate == pytest.approx(13 / 21)


def test_work_that_the_steps_met_counts_once():
    steps = [timing.Pair([10.0] * 15 + [3010.0], [10.0] * 15 + [510.0])] * 3
    found = gain(run(1000, 3000), run(1000, 500), steps)
    assert found.baseline_ms["steps"] == found.candidate_ms["steps"] == 10_000


@pytest.mark.parametrize(
    "candidate", [run(), run(evaluation_ms=100, unseen=[Unseen("train.py", 8, "condition")])]
)
def test_work_that_was_not_timed_to_its_end_has_not_gained(candidate):
    assert gain(run(evaluation_ms=3000), candidate).speedup.estimate == 1


def test_work_too_short_to_sample_is_not_free():
    assert gain(run(evaluation_ms=3000), run(evaluation_ms=0)).candidate_ms["evaluation"] == 200


def test_without_a_length_the_start_up_has_no_share():
    assert gain(run(9000, steps=None), run(1000, steps=None)) is None
    found = gain(run(9000, 3000, steps=None), run(1000, 1000, steps=None))
    assert (found.steps, found.is_whole, found.speedup.estimate) == (100, False, 2)
