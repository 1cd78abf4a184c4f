"""The stopping rules and the statistics, on synthetic series."""

from dataclasses import astuple

import pytest

from profine_ls.measure.sweeps.rows import latency_of, with_best_marked
from profine_ls.measure.sweeps.script import with_argument
from profine_ls.probe.recorders.stopping import Windows, doubling, is_saturated, would_not_fit
from profine_ls.probe.wire.jobs import StoppingRules
from profine_ls.probe.wire.results import OutputCheck
from profine_ls.records.sweep import SweepRow


def test_the_defaults():
    assert astuple(StoppingRules()) == (25, 3, 10, 3, 10, 0.05, 2)


@pytest.mark.parametrize(
    ("means", "changes", "windows", "stable"),
    [
        ([5] * 20, {}, 3, True),
        ([50, 20, 5, 5.2, 4.9, 5], {}, 5, True),
        ([91, 100, 109], {}, 3, True),
        ([89, 100, 111, 105], {}, 4, True),
        ([5, 5, 9, 5, 5, 5], {}, 6, True),
        ([5, 8] * 10, {}, 10, False),
        ([1.2**n for n in range(20)], {}, 10, False),
        ([5, 8] * 3 + [5, 9, 9, 9], {"max_trials": 10}, 10, True),
        ([5, 8] * 10, {"max_trials": 4}, 4, False),
        ([5, 8] * 10, {"stability": 40}, 3, True),
        ([5] * 20, {"min_trials": 6}, 6, True),
        ([9, 5, 5, 5, 5, 5, 5], {"stabilization_windows": 5}, 6, True),
    ],
)
def test_windows_repeat_until_they_agree(means, changes, windows, stable):
    found, series = Windows(own := StoppingRules(**changes)), iter(means)
    while not found.is_done:
        mean = next(series)
        found.add([mean / 2, mean * 1.5])
    assert (found.count, found.is_stable) == (windows, stable)
    assert found.latencies[::2] == [
        m / 2 for m in means[windows - own.stabilization_windows : windows]
    ]


@pytest.mark.parametrize(
    ("throughputs", "changes", "sizes"),
    [
        ([100, 200, 400, 800], {}, None),
        ([100, 200, 205, 206, 999], {}, 4),
        ([100, 90, 80, 999], {}, 3),
        ([100, 101, 200, 201, 400, 401, 402, 999], {}, 7),  # a plateau of one is passed
        ([100, 50, 100, 999], {}, 3),  # recovering is no gain
        ([100, 106, 112, 118], {}, None),
        ([100, 106, 112, 118], {"throughput_cutoff": 0.1}, 3),
        ([100, 101, 999], {"backoff_limit": 0}, 2),
        ([100, 101, 102, 999], {"backoff_limit": 3}, None),
    ],
)
def test_the_batch_grows_until_throughput_saturates(throughputs, changes, sizes):
    counts = range(1, len(throughputs) + 1)
    stops = (n for n in counts if is_saturated(throughputs[:n], StoppingRules(**changes)))
    assert next(stops, None) == sizes


def test_the_batch_stops_before_memory_ends():
    assert would_not_fit([300, 400, 600], available=500)
    assert not would_not_fit([300, 400, 600], available=700)
    assert not would_not_fit([300], available=1)
    assert list(doubling(12)) == [1, 2, 4, 8, 12]


def test_percentiles():
    assert latency_of(range(100, 0, -1)).model_dump() == {
        "mean": 50.5,
        "p50": 50,
        "p95": 95,
        "p99": 99,
    }
    assert latency_of([7]).p99 == 7


@pytest.mark.parametrize(
    ("statuses", "best"),
    [(("same", "different"), "a"), (("different",) * 2, "eager"), (("same", "same"), "b")],
)
def test_wrong_outputs_never_win(statuses, best):
    rows = [
        SweepRow(runtime="eager", value=1, throughput=1),
        SweepRow(runtime="c", value=1, error="x"),
    ]
    for name, rate, status in zip("ab", (2, 3), statuses, strict=True):
        outputs = OutputCheck(status=status, reason="")
        rows.append(SweepRow(runtime=name, value=1, throughput=rate, outputs=outputs))
    assert [row.runtime for row in with_best_marked(rows) if row.best] == [best]


@pytest.mark.parametrize(
    ("arguments", "name", "result", "old"),
    [
        ("--lr 1", "--size", "--lr 1 --size 8", None),
        ("--size 2 --lr 1", "--size", "--size 8 --lr 1", "2"),
        ("--size=2 --sizes=3", "--size", "--size=8 --sizes=3", "2"),
        ("data.size=2", "data.size=", "data.size=8", "2"),
        ("", "--size=", "--size=8", None),
    ],
)
def test_a_scripts_argument_is_replaced_in_its_own_style(arguments, name, result, old):
    assert with_argument(arguments.split(), name, "8") == (result.split(), old)
