"""Estimates the whole run from what a profile measured, or says why it cannot."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from profine_ls.attribution import occasional, periodic
from profine_ls.attribution.batch_order import epoch_factor, is_sorted_by_size
from profine_ls.attribution.spikes import mean_of_whole_periods, steady_mean, usual_mean
from profine_ls.attribution.surcharges import Surcharges
from profine_ls.attribution.training_time import Ledger, with_shares
from profine_ls.errors import ProfineError
from profine_ls.measure.launching.launcher import Launcher
from profine_ls.probe.wire.jobs import ProfilePlan
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.profile import (
    MIN_HOT_SHARE,
    START_UP,
    STEPS,
    LineCost,
    PeriodicWork,
    Unseen,
    Work,
)
from profine_ls.report.sentences import SORTED_BATCHES, UNKNOWN_LENGTH
from profine_ls.source.text import FileLine

_LEAST_START_UP_MS = 50.0


def whole_run_fields(
    launcher: Launcher,
    result: ProbeResult,
    surcharges: Surcharges,
    lines: Sequence[LineCost],
    loading: Collection[FileLine],
    apart: Sequence[PeriodicWork],
    plan: ProfilePlan,
) -> dict[str, Any]:
    """Return the fields of a profile that are about more than the usual step."""
    total_steps = launcher.settings.total_steps or result.planned_steps
    per_epoch = result.epoch_ends.steps_per_epoch if result.epoch_ends else None
    steps = total_steps or occasional.longest_period(result, apart)
    why_not = SORTED_BATCHES if _has_sorted_batches(result) else None
    if why_not is not None or not steps:
        total_steps, steps = None, 0
    factor, startup = _epoch_factor(result) or 1.0, _startup(result)
    rate = mean_of_whole_periods(surcharges.plain_ms) / steady_mean(surcharges.plain_ms)
    scale = steps * factor * rate if steps else 1.0  # Without a length, the ledger is of one step.

    ledger = Ledger()
    if total_steps:
        ledger.add(START_UP, result.startup_ms, [(work.key, work.ms) for work in startup])
        for pause in result.late_compilations:
            ledger.add("compiling", pause.ms, [((pause.file, pause.line), pause.ms)])
    ledger.add(STEPS, scale * surcharges.step_ms, [(c.key, scale * c.cost_ms) for c in lines])
    totals: list[tuple[PeriodicWork, float | None]] = []
    in_lines = {cost.key for cost in lines if cost.share >= MIN_HOT_SHARE}
    for work in apart:
        if work.every is None and work.key in in_lines:
            continue  # The timed steps have met it, and know its rate.
        times = occasional.occurrences(work, result, steps)
        totals.append((work, times and times * work.ms))
        if times:
            ledger.add(work.kind, times * work.ms, [(work.key, times * work.ms)])
    in_steps = _periodic_in_steps(launcher, result, surcharges, lines, loading, apart)
    totals += [(work, scale * ms) for work, ms in in_steps]
    for part, ms in _pauses_in_the_mean(surcharges.plain_ms, in_steps).items():
        ledger.add(STEPS, -scale * ms)
        ledger.add(part, scale * ms)

    training = ledger.close(steps, bool(total_steps), per_epoch)
    explained_ms = sum(ms for work, ms in in_steps if work.kind != "garbage_collection")
    unseen = [Unseen(**vars(found)) for found in result.unseen]
    return {
        "training": training.model_copy(update={"epoch_factor": factor}) if steps else None,
        "not_estimated": (why_not or UNKNOWN_LENGTH)
        if plan.beyond_steps and not total_steps
        else None,
        "periodic": with_shares(totals, training.ms),
        "startup": startup,
        "unseen": [each for each in unseen if total_steps or each.kind != "early_exit"],
        "unevenness": periodic.unevenness(result.line_steps, surcharges.plain_ms, explained_ms),
    }


def _pauses_in_the_mean(
    clean_ms: Sequence[float], in_steps: Sequence[tuple[PeriodicWork, float]]
) -> dict[str, float]:
    """Divide what recurring slow steps add to the mean step, by the kind of their work."""
    usual_ms = usual_mean(clean_ms)
    parts: dict[str, float] = defaultdict(float)
    for work, ms in in_steps:
        if work.kind != "garbage_collection" and work.ms >= usual_ms:
            parts[work.kind] += ms
    scale = min(1.0, (steady_mean(clean_ms) - usual_ms) / (sum(parts.values()) or 1.0))
    return {part: scale * ms for part, ms in parts.items()}


def _startup(result: ProbeResult) -> list[Work]:
    times: dict[tuple[FileLine, bool], float] = defaultdict(float)
    for work in result.startup_work:
        if work.file and work.kind != "imports":
            times[(work.file, work.line), work.kind == "compiling"] += work.ms
    return [
        Work(file=file, line=line, kind="compiling" if compiles else "other", ms=ms)
        for ((file, line), compiles), ms in sorted(times.items(), key=lambda item: -item[1])
        if ms >= _LEAST_START_UP_MS
    ]


def _periodic_in_steps(
    launcher: Launcher,
    result: ProbeResult,
    surcharges: Surcharges,
    lines: Sequence[LineCost],
    loading: Collection[FileLine],
    apart: Sequence[PeriodicWork],
) -> list[tuple[PeriodicWork, float]]:
    """Return the periodic work that the lines' costs hold, each with its cost in a mean step."""

    def text_of(file: str, line: int) -> str:
        with contextlib.suppress(ProfineError):
            return launcher.context.project.read(file).line(line)
        return ""

    steps, found = result.line_steps, []
    if steps:
        found = periodic.periodic_work(steps, surcharges.plain_ms, lines, loading, text_of)
    pauses = [(work, work.ms / work.every) for work in surcharges.pauses if work.every]
    # Once work is timed apart, a rare line that has lost its cost was part of that work.
    is_listed = [
        (work, ms)
        for work, ms in found
        if not apart or (work.every and ms * work.every >= work.ms / 4)
    ]
    return [*is_listed, *pauses]


def _epoch_factor(result: ProbeResult) -> float | None:
    return epoch_factor(result.like_the_timed_ms, [ms for ms in result.spread_ms if ms])


def _has_sorted_batches(result: ProbeResult) -> bool:
    """Return whether the batches seem sorted, and the epoch's later steps could not be timed."""
    if _epoch_factor(result) is not None:
        return False
    sizes = result.observed.input_sizes if result.observed else []
    steps = result.step_ms[result.phase_ends.get("early_timed", 1) :]
    return is_sorted_by_size(sizes, [ms for ms in steps if ms])
