"""Replaces a trace's inflated host times with those of the line timer."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from profine_ls.attribution.attribute import Amounts, Charge
from profine_ls.attribution.spikes import steady_mean, usual_mean, usual_steps
from profine_ls.attribution.trace.chrome import Line
from profine_ls.probe.wire.results import LineSample, WorkerResult
from profine_ls.probe.wire.training import LineTime, Wait

# More than this for each event is the machine's noise, not the timer's own cost.
_MAX_EVENT_COST_MS = 0.0005
# A line is sampled instead if the timer may have caused this much of its time.
_DISTORTED_PART = 0.1

Steps = Sequence[Sequence[LineSample]]
LineTimes = dict[Line | None, float]


def line_times(steps: Steps, clean_ms: Sequence[float], sampled: Steps = ()) -> LineTimes:
    """Return each line's host time per step, less the timer's overhead.

    The times add up to the clean step.
    """
    usual = set(_usual(steps))
    usual_ms = usual_mean(clean_ms)
    times, events = _averages([steps[index] for index in usual])
    excess = max(0.0, sum(times.values()) - usual_ms)
    event_cost = min(excess / max(1.0, sum(events.values())), _MAX_EVENT_COST_MS)
    corrected = {place: max(0.0, ms - event_cost * events[place]) for place, ms in times.items()}
    if any(sampled):
        at_most = {place: count * _MAX_EVENT_COST_MS for place, count in events.items()}
        distorted = {place for place in times if at_most[place] > _DISTORTED_PART * times[place]}
        samples, _ = _averages([sampled[index] for index in _usual(sampled)])
        corrected = _with_samples(corrected, samples, distorted)

    # The lines say what a slow step does; the clean timing says how often one comes.
    slow, _ = _averages([step for index, step in enumerate(steps) if index not in usual])
    extra = {place: max(0.0, ms - times.get(place, 0.0)) for place, ms in slow.items()}
    recurring_ms = steady_mean(clean_ms) - usual_ms
    result = _scaled(corrected, usual_ms)
    for place, ms in _scaled(extra or corrected, recurring_ms).items():
        result[place] = result.get(place, 0.0) + ms
    return result


def step_weights(steps: Steps, clean_ms: Sequence[float]) -> list[float]:
    """Return what a millisecond in each line-timed step counts for in the mean clean step."""
    totals = [sum(sample.ms for sample in step) for step in steps]
    usual = set(usual_steps(totals))
    usual_ms = usual_mean(clean_ms)
    timed_ms = statistics.fmean(totals[index] for index in usual)
    extra_ms = sum(ms - timed_ms for index, ms in enumerate(totals) if index not in usual)
    of_a_slow_one = (steady_mean(clean_ms) - usual_ms) / (extra_ms or 1.0)
    of_a_usual_one = usual_ms / (timed_ms * len(usual) or 1.0)
    return [of_a_usual_one if index in usual else of_a_slow_one for index in range(len(steps))]


def _with_samples(times: LineTimes, samples: LineTimes, distorted: set[Line | None]) -> LineTimes:
    """Take the distorted lines' times from the samples, and scale the others to fit."""
    result = {place: samples.get(place, 0.0) for place in distorted}
    rest = {place: ms for place, ms in times.items() if place not in distorted}
    result |= _scaled(rest, sum(samples.values()) - sum(result.values()))
    return result if any(result.values()) else times


def _usual(steps: Steps) -> list[int]:
    return usual_steps([sum(sample.ms for sample in step) for step in steps])


def _averages(steps: Steps) -> tuple[LineTimes, LineTimes]:
    """Return each line's mean time and its mean number of timer events per step."""
    times: LineTimes = defaultdict(float)
    events: LineTimes = defaultdict(float)
    for sample in (sample for step in steps for sample in step):
        times[_place(sample)] += sample.ms / len(steps)
        events[_place(sample)] += (sample.hits + sample.calls) / len(steps)
    return times, events


def _scaled(times: LineTimes, total_ms: float) -> LineTimes:
    scale = total_ms / (sum(times.values()) or 1.0)
    return {place: ms * scale for place, ms in times.items() if ms * scale > 0}


def worker_times(workers: Sequence[WorkerResult]) -> LineTimes:
    """Return each line's time per batch in the data loader's workers."""
    batches = sum(worker.batches for worker in workers)
    times: LineTimes = defaultdict(float)
    for sample in (sample for worker in workers for sample in worker.lines):
        times[_place(sample)] += sample.ms / batches
    return dict(times)


def rescale(
    charges: dict[Charge, Amounts], times: LineTimes, merged: set[Line]
) -> dict[Charge, Amounts]:
    """Scale each line's traced charges to the time that the line timer measured."""
    traced: dict[Line | None, Amounts] = defaultdict(Amounts)
    for charge, amounts in charges.items():
        traced[charge.running].host += amounts.host
        traced[charge.running].wait += amounts.wait
        traced[charge.running].idle += amounts.idle

    result = {}
    for charge, amounts in charges.items():
        total, measured = traced[charge.running], times.get(charge.running, 0.0)
        # Tracing only slows the host, so on a line that waits, any surplus is more waiting.
        working = min(measured, total.host) if total.wait else measured
        ratio = working / total.host if total.host else 0.0
        wait = (measured - working) * amounts.wait / total.wait if total.wait else 0.0
        idle = amounts.idle * ratio
        result[charge] = replace(amounts, host=amounts.host * ratio, idle=idle, wait=wait)

    for place in times.keys() - traced.keys():
        peers = [traced[peer] for peer in traced if place not in merged or peer in merged]
        host = sum(peer.host for peer in peers)
        idle_share = min(1.0, sum(peer.idle for peer in peers) / host) if host else 1.0
        result[Charge(place, place, None)] = Amounts(times[place], idle=times[place] * idle_share)
    return result


def pass_on_to_workers(
    charges: dict[Charge, Amounts], times: LineTimes, contention: float = 0.0
) -> dict[Charge, Amounts]:
    """Charge the wait for a batch, and for a core, to the lines that make the batch."""
    waits, total = [c for c in charges if c.region == "workers"], sum(times.values())
    if not (waits and total):
        return charges
    result, lost = {}, Amounts()
    for charge, amounts in charges.items():
        part = 1.0 if charge in waits else contention
        lost.host, lost.idle = lost.host + part * amounts.host, lost.idle + part * amounts.idle
        kept = {"host": (1 - part) * amounts.host, "idle": (1 - part) * amounts.idle}
        result[charge] = replace(amounts, **kept)
    # Which of several loaders is waited for is chance, so the lines that ask share alike.
    askers = {charge.running: charge for charge in sorted(waits, key=lambda c: charges[c].host)}
    for charge in askers.values():
        for place, ms in times.items():
            part = ms / total / len(askers)
            owner = charge if place is None else charge._replace(owner=place)
            amounts = result.setdefault(owner, Amounts())
            amounts.host += part * lost.host
            amounts.idle += part * lost.idle
    return result


def pass_on_to_helpers(
    charges: dict[Charge, Amounts],
    waits: Sequence[Wait],
    lines: Sequence[LineTime],
    contention: float = 0.0,
) -> dict[Charge, Amounts]:
    """Charge the time lost to another thread or a pool to the lines that it ran."""
    total, result = sum(line.ms for line in lines), defaultdict(Amounts, charges)

    def move(charge: Charge, part: float) -> None:
        amounts = result[charge]
        host, idle = amounts.host * part, amounts.idle * part
        result[charge] = replace(amounts, host=amounts.host - host, idle=amounts.idle - idle)
        for line in lines:
            passed = result[Charge(charge.running, Line(line.file, line.line), "helpers")]
            passed.host += host * line.ms / total
            passed.idle += idle * line.ms / total

    for wait in waits if total else ():
        place = Line(wait.file, wait.line)
        own = {charge: amounts for charge, amounts in result.items() if charge.running == place}
        # The line may also run operators, which is no waiting.
        plain = {c: a for c, a in own.items() if c.category is None and c.region != "workers"}
        plain_ms = sum(amounts.host for amounts in plain.values())
        waited_ms = wait.part * sum(amounts.host + amounts.wait for amounts in own.values())
        for charge in plain:
            move(charge, min(1.0, waited_ms / plain_ms) if plain_ms else 0.0)
    for charge in charges if total and contention else ():
        if charge.region != "workers":
            move(charge, contention)
    return dict(result)


def _place(sample: LineSample) -> Line | None:
    return Line(sample.file, sample.line) if sample.file else None
