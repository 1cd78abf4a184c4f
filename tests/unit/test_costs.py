"""Combining a trace with clean timing, where the right answer is known exactly."""

import gzip
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profine_ls.attribution import occasional, training_time
from profine_ls.attribution.attribute import attribute
from profine_ls.attribution.costs import measured_costs, untraced_costs
from profine_ls.attribution.host_time import line_times
from profine_ls.attribution.periodic import slow_steps
from profine_ls.attribution.slowdown import slowdowns
from profine_ls.attribution.spikes import without_rare_spikes
from profine_ls.attribution.surcharges import Surcharges
from profine_ls.attribution.trace.chrome import Line, read_trace
from profine_ls.attribution.trace.timeline import Timeline
from profine_ls.probe.wire.results import LineSample, ProbeResult
from profine_ls.probe.wire.training import EpochEnds, Pause, Work
from profine_ls.settings.kernels import Categories
from support import TRACES

NOTHING_ELSE = {
    "merged_lines": [],
    "worker_contention": 0.0,
    "sampled_steps": [],
    "waits": [],
    "contention": None,
}


def sample(line, ms, hits=1, file="train.py"):
    return LineSample(file=file, line=line, ms=ms, hits=hits, calls=0)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 12)), unique_by=lambda i: i[0]))
def test_timeline_agrees_with_a_direct_search(intervals):
    timeline = Timeline((start, start + length, start) for start, length in intervals)
    open_at = [[s for s, length in intervals if s <= tick < s + length] for tick in range(45)]
    assert [timeline.at(tick + 0.5) for tick in range(45)] == [
        max(o, default=None) for o in open_at
    ]
    assert timeline.covered(5, 20) == sum(map(bool, open_at[5:20]))


def test_a_lone_slow_step_is_set_aside_but_recurring_ones_count():
    assert without_rare_spikes([1, 1, 50, 1, 1]) == [0, 1, 3, 4]
    assert len(without_rare_spikes([1, 1, 1, 9] * 5)) == 20


def test_the_timers_own_cost_is_taken_from_the_lines_that_caused_it():
    # A 2 ms loop looks like 12 ms when each of its 20,000 hits costs half a microsecond.
    times = line_times([[sample(1, 12.0, hits=20_000), sample(2, 8.0)]], clean_ms=[10.0])
    assert times[Line("train.py", 1)] == pytest.approx(2.0, abs=0.01)
    assert times[Line("train.py", 2)] == pytest.approx(8.0, abs=0.01)


def test_a_line_that_the_timer_distorts_takes_its_time_from_samples():
    timed = [sample(1, 40.0, hits=100_000), sample(2, 6.0), sample(3, 2.0)]
    times = line_times([timed], [10.0], sampled=[[sample(1, 6.0), sample(2, 4.0)]])
    assert [times[Line("train.py", line)] for line in (1, 2, 3)] == pytest.approx(
        [6, 3, 1], rel=1e-3
    )


def test_recurring_work_is_charged_to_its_own_lines_at_its_true_rate():
    # Every fourth step collects data, though the line timer happened to see that only once.
    steps = [[sample(1, 2.0)]] * 9 + [[sample(1, 2.0), sample(2, 40.0)]]
    times = line_times(steps, clean_ms=[2.0, 2.0, 2.0, 42.0] * 5)
    assert times == pytest.approx({Line("train.py", 1): 2.0, Line("train.py", 2): 10.0})


def test_on_a_gpu_idle_time_is_the_clean_step_less_busy_time():
    data = gzip.decompress((TRACES / "misplaced_blame.json.gz").read_bytes())
    host = {17: 0.05, 18: 0.05, 19: 0.03, 20: 0.1, 21: 0.05, 22: 0.5, 23: 0.12, 24: 17.8}
    step = [sample(line, ms, file="misplaced_blame.py") for line, ms in host.items()]
    result = SimpleNamespace(line_steps=[step], **NOTHING_ELSE)
    costs = measured_costs(
        attribute(read_trace([data], "trace"), Categories({})), [18.7] * 5, result, [], {}
    )
    by_line = {cost.line: cost for cost in costs.lines}
    assert costs.device.idle_ms == pytest.approx(18.7 - 18.39, abs=0.01)
    assert by_line[18].share == pytest.approx(17.95 / 18.7, abs=0.01)
    assert by_line[24].share < 0.02
    assert by_line[24].wait_ms > 16
    assert sum(cost.cost_ms for cost in costs.lines) == pytest.approx(18.7, rel=0.001)


def test_jitter_is_no_slow_step():
    assert slow_steps([0.5] * 500 + [1.5] * 5, first_step=1) == []
    assert [slow.step for slow in slow_steps([0.5] * 9 + [80.0], first_step=1)] == [10]


def test_operators_and_parts_add_up_to_their_line_on_a_gpu():
    data = gzip.decompress((TRACES / "char_lm.json.gz").read_bytes())
    attribution = attribute(read_trace([data], "trace"), Categories({}))
    result = SimpleNamespace(line_steps=[[sample(52, 20.0)]], **NOTHING_ELSE)
    costs = measured_costs(attribution, [20.0] * 5, result, [], {})  # less than the traced kernels
    assert sum(part.ms for part in costs.parts) == pytest.approx(20.0)
    assert costs.lines[0].operators
    for line in costs.lines:
        assert sum(found.ms for found in line.operators) <= line.cost_ms + 1e-9


def test_a_rare_pause_of_the_collector_counts_at_its_own_rate():
    pauses = [Pause("train.py", 1, step, 200.0) for step in (20, 70, 120)]
    result = ProbeResult(collections=pauses, phase_ends={"warmup": 10})
    surcharges = Surcharges(result, [10.0] * 9 + [210.0] + [10.0] * 20)
    plain = untraced_costs(surcharges.plain_ms, [[sample(1, 4.0), sample(2, 6.0)]])
    costs = {line.line: (line.cost_ms, line.share) for line in surcharges.added_to(plain).lines}
    assert costs == {1: pytest.approx((8, 8 / 14)), 2: pytest.approx((6, 6 / 14))}


def test_the_interval_at_which_saving_would_cost_a_twentieth():
    save = [Work("train.py", 9, "saving", 4000.0)]
    seen = EpochEnds(steps_per_epoch=100, ends=[save, [], [], save, []])
    (work,) = occasional.work_apart(ProbeResult(epoch_ends=seen), step_ms=10.0)
    ledger = training_time.Ledger()
    ledger.add("steps", 3000 * 10.0)
    ledger.add(work.kind, saving_ms := 3000 / work.every * work.ms)
    whole = ledger.close(3000, is_whole=True, steps_per_epoch=100)
    assert whole.parts_ms == {"steps": 30_000, "saving": 40_000}
    (work,) = training_time.with_shares([(work, saving_ms)], whole.ms)
    assert (work.every, work.share) == (300, pytest.approx(4 / 7))
    assert 4000 / (4000 + 10 * work.affordable_every) == pytest.approx(0.05, rel=0.001)


def test_work_that_was_timed_apart_leaves_the_clean_steps_and_a_hiccup_stays():
    seen = EpochEnds(steps_per_epoch=20, ends=[[Work("train.py", 9, "saving", 400.0)]])
    apart = occasional.work_apart(ProbeResult(epoch_ends=seen), step_ms=10.0)
    clean = [10.0] * 19 + [410.0] + [10.0] * 18 + [50.0, 390.0]
    assert occasional.without_it(clean, apart) == [10.0] * 38 + [50.0, 10.0]


@pytest.mark.parametrize(
    ("late", "clean", "grown"),
    [
        ((9.0, 2.0), [3 + n / 10 for n in range(60)], [1]),
        ((3.0, 6.0), [3 + n / 10 for n in range(60)], []),  # the machine grew slower
        ((9.0, 2.0), [11.0] * 60, []),  # it changed once, in the warm-up
    ],
)
def test_a_line_grows_only_if_the_others_do_not_and_the_steps_agree(late, clean, grown):
    early, later = ([[sample(1, a), sample(2, b)]] * 7 for a, b in ((1.0, 2.0), late))
    assert [found.line for found in slowdowns(early, later, (7, 100), clean)] == grown
