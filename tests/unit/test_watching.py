"""What a watch makes of windows of steps."""

import random

import pytest

from profine_ls.measure.watching.changes import ChangeFinder
from profine_ls.measure.watching.history import History
from profine_ls.probe.wire.training import LineTime
from profine_ls.probe.wire.watching import Window


def window(*line_ms, steps=100):
    lines = [LineTime("train.py", line, steps * ms) for line, ms in enumerate(line_ms, 1)]
    return Window(steps, steps * sum(line_ms) / 1000, 0.0, 40, lines, [], 0.0, 0.0)


def changes_in(windows):
    finder = ChangeFinder()
    for number, each in enumerate(windows):
        finder.add(1 + 100 * number, each)
    return list(finder.changes)


def test_a_change_names_its_step_and_line():
    (change,) = changes_in([window(10, 10)] * 7 + [window(10, 25)] * 20)
    assert (change.step, change.place.line, change.line_factor) == (701, 2, pytest.approx(2.5))


def test_the_largest_line_is_not_blamed_when_all_slow_down():
    (change,) = changes_in([window(18, 2)] * 7 + [window(36, 4)] * 20)
    assert (change.place, change.after_ms) == (None, pytest.approx(40))


def test_a_line_that_is_nearly_the_whole_step_is_named_though_its_share_cannot_grow():
    (change,) = changes_in([window(19.6, 0.4)] * 7 + [window(47.5, 2.5)] * 20)
    assert (change.place.line, change.line_factor) == (1, pytest.approx(47.5 / 19.6))


def test_noise_and_a_short_hiccup_are_no_change_but_a_slow_drift_is():
    noise = random.Random(0)
    noisy = [window(20 * noise.uniform(0.85, 1.15)) for _ in range(1000)]
    assert changes_in([*noisy, window(60), window(60), *noisy]) == []
    assert changes_in([window(10, 10 + n / 100) for n in range(1000)])[0].place.line == 2


def test_the_history_is_bounded_and_tells_growth_from_a_plateau():
    growing, settled = History(), History()
    for number in range(1, 20_001):
        growing.add(100 * number, 2.0 * number, window(20), 10**9 + 10**5 * number)
        settled.add(100 * number, 2.0 * number, window(20), 10**6 * min(number, 3000))
    assert 120 <= len(growing.points) < 240
    assert growing.points[-1].step == 2_000_000
    assert growing.points[0].step_ms == pytest.approx(20)
    assert (growing.host_growth, settled.host_growth) == (pytest.approx(5e4), None)
