"""Results in a sentence, for every front end."""

import shlex
from collections.abc import Sequence

from profine_ls.probe.wire.results import Environment
from profine_ls.records.analysis import Suggestion
from profine_ls.records.base import EditClass
from profine_ls.records.changes import (
    BenchmarkRecord,
    Coverage,
    Equivalence,
    OptimizeRecord,
    Payoff,
    RejectedEdit,
    Speedup,
)
from profine_ls.records.health import Check
from profine_ls.records.profile import ProfileRecord

SORTED_BATCHES = "the batches come sorted by size, so the first steps do not stand for the others"
UNKNOWN_LENGTH = "its loops do not tell how many steps it takes; --total-steps gives that"

_UNEVEN = 1.05
NOTICEABLE_STARTUP_MS = 1000
_PARTS = {
    "state": "model and optimizer state",
    "schedules": "schedules",
    "later_epochs": "the end of a loader's epoch",
    "evaluation": "evaluation",
    "saving": "saving",
    "reports": "what it writes to files and loggers",
}
_CUT_SHORT = {
    "budget": "The budget ended before an edit was proven",
    "cancelled": "The search was cancelled before an edit was proven",
    "interrupted": "A failure ended the search before an edit was proven",
}
_ENDINGS = {
    "budget": "The budget left too little time for the next trial; run it again to go on.",
    "cancelled": "The search was cancelled; run it again to go on.",
    "interrupted": "A failure cut the search short; run it again to go on.",
}


def milliseconds(value: float) -> str:
    if value >= 100:
        return f"{value:,.0f} ms"
    return f"{value:.1f} ms" if value >= 10 else f"{value:.2f} ms"


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{share:.1%}"


def cost(ms: float, share: float, whole: str = "step") -> str:
    return f"{milliseconds(ms)}, {percent(share)} of the {whole}"


def measured_cost(step_ms: float, share: float, whole: str) -> str:
    """Describe what some lines cost. They may run only outside the steps."""
    if step_ms or not share:
        return cost(step_ms, share, whole)
    return f"{percent(share)} of the {whole}, outside the steps"


def worth(found: Suggestion, whole: str) -> str:
    share = (found.share or 0.0) if found.run_share is None else found.run_share
    subject = "It acts on" if found.whole_step else "Its lines cost"
    return f"{subject} {measured_cost(found.cost_ms or 0.0, share, whole)}."


def unit(profile: ProfileRecord) -> str:
    return "run" if profile.whole_run else "step"


def size(count: float) -> str:
    unit, name = next((u for u in ((1e9, "GB"), (1e6, "MB")) if count >= u[0]), (1e3, "kB"))
    return f"{count / unit:.3g} {name}" if count < 999.5 * unit else f"{count / unit:,.0f} {name}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def interval(speedup: Speedup) -> str:
    return f"{speedup.low:.2f}–{speedup.high:.2f}×"


def machine(profile: ProfileRecord) -> str:
    return device(profile.environment)


def device(environment: Environment) -> str:
    kind = {"cpu": "CPU", "xla": "XLA device"}.get(environment.device, "GPU")
    return f"{kind} ({environment.device_name})" if environment.device_name else kind


def step(profile: ProfileRecord) -> str:
    label = "A traced step" if profile.step_timing == "traced" else "A step"
    if profile.whole_run:
        label = "The whole run"
    elif (target := profile.target) is not None:
        passes = {True: "Forward and backward", False: "A forward pass", None: "A step"}
        label = f"{passes[target.backward]} of {target.label.rpartition(':')[2]}"
    return f"{label} takes {milliseconds(profile.step_ms.median)}"


def step_with_mean(profile: ProfileRecord) -> str:
    """Describe the step, adding the mean if periodic work puts it well above the median."""
    median, mean = profile.step_ms.median, profile.step_ms.mean
    return step(profile) + (f" (mean {milliseconds(mean)})" if mean > _UNEVEN * median else "")


def benchmark_summary(record: BenchmarkRecord) -> str:
    reasons = record.equivalence.reasons
    why = f" {_as_sentence(record.undecided_reason)}" if record.undecided_reason else ""
    if record.equivalence.status == "different":
        return f"Incorrect: it does not train the same ({reasons[0]})."
    timing = timing_of(record)
    if [cause.code for cause in record.equivalence.causes] == ["not_checked"]:
        return f"Timing only: {timing}. It was not checked whether it trains the same.{why}"
    if record.equivalence.status == "unknown":
        doubt = f"Inconclusive: it is unknown whether it trains the same ({reasons[0]})."
        return f"{doubt} {timing}." if timing else doubt
    word = {"no_change": "No change"}.get(record.verdict, record.verdict.capitalize())
    only_losses = record.equivalence.tolerance_class is EditClass.CHANGES_TRAINING
    sameness = "it trains the same"
    if draws := record.equivalence.other_draws:
        sameness += f" in distribution, with other random numbers in {', '.join(draws)}"
    if only_losses:
        sameness = "its losses are similar, though it changes the training"
    if timing is None:
        return f"Check only: in its first steps, {sameness}. It was not timed."
    return f"{word}: {timing}, and {sameness}.{why}"


def benchmark_headline(record: BenchmarkRecord) -> str:
    speedup, status = record.judged_speedup, record.equivalence.status
    if status == "different":
        return "Incorrect: it does not train the same"
    if speedup is None:
        return "It trains the same" if status == "same" else "Inconclusive"
    word = {"no_change": "No change"}.get(record.verdict, record.verdict.capitalize())
    return f"{word}: {speedup.estimate:.2f}×{' on the whole run' if record.whole_run else ''}"


def search_headline(record: OptimizeRecord) -> str:
    return _CUT_SHORT.get(record.ending, "No edit was kept")


def timing_of(record: BenchmarkRecord) -> str | None:
    speedup, before, after = record.speedup, record.baseline.step_ms, record.candidate.step_ms
    if speedup is None or before is None or after is None:
        return None
    if found := record.whole_run:
        old_s, new_s = (
            sum(side.values()) / 1000 for side in (found.baseline_ms, found.candidate_ms)
        )
        whole = "the whole run" if found.is_whole else f"{found.steps:,} steps with their rare work"
        return (
            f"{found.speedup.estimate:.2f}× ({record.confidence:.0%} interval "
            f"{interval(found.speedup)}), an estimated {duration(old_s)} → {duration(new_s)} for "
            f"{whole}{', as far as it was seen' if found.has_unseen_work else ''}"
        )
    return (
        f"{speedup.estimate:.2f}× ({record.confidence:.0%} interval {interval(speedup)}), "
        f"{milliseconds(before.mean)} → {milliseconds(after.mean)} a step"
    )


def gain(speedup: Speedup | None) -> str:
    return f"{speedup.estimate:.2f}× ({interval(speedup)})" if speedup else "not timed"


def stays_loaded(script: str, seconds: float, gpu_bytes: int) -> str:
    held = f", or until another program uses the GPU, of which it holds {size(gpu_bytes)}"
    return (
        f"{script} stays loaded for the next benchmark, frozen, for {seconds / 60:.0f} minutes"
        f"{held if gpu_bytes else ''}."
    )


def chosen_budget(seconds: float, start_s: float, step_s: float) -> str:
    return (
        f"The script starts in {duration(start_s)} and steps in {milliseconds(1000 * step_s)}, so "
        f"the search gets up to {seconds / 60:.0f} minutes. Choose another time with --budget."
    )


def too_small(budget_s: float, needed_s: int) -> str:
    return (
        f"A budget of {budget_s:g} s is too small to judge an edit. Raise --budget to {needed_s}."
    )


def fewer_threads(busy_cores: float, threads: int) -> str:
    return (
        f"Other programs keep {busy_cores:.1f} of the cores busy, so the runs use "
        f"{counted(threads, 'thread')}. Set OMP_NUM_THREADS to choose another number."
    )


def proven_so_far(proof: BenchmarkRecord, rules: Sequence[str]) -> str:
    is_faster = proof.verdict == "faster"
    result = gain(proof.judged_speedup) if is_faster else f"peak memory {memory_change(proof)}"
    return f"Proven so far: {result}, with {', '.join(rules)}."


def search_progress(message: str, titles: Sequence[str], left_s: float) -> str:
    if titles:
        others = f" and {len(titles) - 1} more" if titles[1:] else ""
        message = (
            f"Trying “{titles[0]}”{others}: {message[0].lower()}{message[1:].replace(':', ',')}"
        )
    return f"{message}; {max(0, left_s):.0f} s left"


def _as_sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def origin(equivalence: Equivalence) -> str:
    parts = {"in the output of": equivalence.module, "at": equivalence.location}
    return ", ".join(f"{words} {part}" for words, part in parts.items() if part)


def difference(equivalence: Equivalence) -> str:
    module = (
        f" The first output to differ is that of {equivalence.module}."
        if equivalence.module
        else ""
    )
    return f"This trains differently: {equivalence.reasons[0]}.{module}"


def compared(coverage: Coverage) -> str:
    epochs = f" in {coverage.epochs} epochs" if coverage.epochs > 1 else ""
    parts = [
        _PARTS[part] for part in coverage.compared if part not in ("gradients", "later_epochs")
    ]
    text = f"gradients and updates of {coverage.steps} steps{epochs}; {', '.join(parts)}"
    is_further = coverage.furthest_step > coverage.steps
    return f"{text}; losses and state up to step {coverage.furthest_step:,}" if is_further else text


def not_reached(coverage: Coverage) -> str:
    changes = (f"the change at {place}" for place in coverage.changes_not_run)
    return ", ".join([*changes, *(_PARTS[part] for part in coverage.not_reached)])


def duration(seconds: float) -> str:
    unit, name = next(
        (u for u in ((3600, "h"), (60, "min")) if abs(seconds) >= 1.5 * u[0]), (1, "s")
    )
    return f"{seconds / unit:,.1f} {name}"


def memory_change(record: BenchmarkRecord) -> str | None:
    before, after = record.baseline.peak_memory_bytes, record.candidate.peak_memory_bytes
    return (
        f"{size(before)} → {size(after)} ({after / before - 1:+z.0%})" if before and after else None
    )


def startup_change(payoff: Payoff) -> str:
    if payoff.extra_startup_ms is None:
        return "not measured, since that would have taken another start of each side"
    if abs(payoff.extra_startup_ms) < NOTICEABLE_STARTUP_MS:
        return "within a second of the baseline's"
    change = "longer" if payoff.extra_startup_ms > 0 else "shorter"
    cold = " with an empty compile cache" if payoff.cold_compile else ""
    step = payoff.break_even_step or 0
    pays = f", which pays off at step {step:,}" if step > 1 else ""
    return f"{duration(abs(payoff.extra_startup_ms) / 1000)} {change}{cold}{pays}"


def savings(record: BenchmarkRecord) -> str | None:
    payoff, before, after = record.payoff, record.baseline.step_ms, record.candidate.step_ms
    if record.verdict != "faster" or payoff is None or before is None or after is None:
        return None
    if payoff.batches_are_sorted:
        return f"not estimated: {SORTED_BATCHES}"
    if payoff.hours_saved is None:
        each_s = (before.mean - after.mean) / 1000
        return (
            f"about {duration(each_s * 100_000)} every 100,000 steps; `total_steps` gives the whole"
        )
    if payoff.hours_saved <= 0:
        return f"none: the run's {payoff.total_steps:,} steps do not make up for the start-up"
    dollars = "" if payoff.dollars_saved is None else f" and ${payoff.dollars_saved:,.2f}"
    saved = f"about {duration(3600 * payoff.hours_saved)}{dollars} on {payoff.total_steps:,} steps"
    if record.whole_run or payoff.total_steps is None:
        return saved
    # A machine's speed drifts, so a profile's estimate of the same steps may be another.
    return f"{saved}, out of {duration(before.mean * payoff.total_steps / 1000)} at this pace"


def check_result(check: Check) -> str:
    return f"{check.name}: {check.found.rstrip('.')}." + (
        f" {check.remedy}" if check.remedy else ""
    )


def rejection(edit: RejectedEdit) -> str:
    if edit.unverified:
        return (
            f"Unverified {edit.rule}: {edit.reason}. `edit --optimization {edit.rule}` writes it."
        )
    if edit.undecided:
        return f"Undecided {edit.rule}: the next search measures it further."
    return f"Left out {edit.rule}: {edit.reason}."


def optimize_summary(record: OptimizeRecord) -> str:
    kept = f"Kept: {', '.join(edit.rule for edit in record.accepted)}." if record.accepted else None
    needs = None if record.arguments is None else needs_arguments(record.arguments)
    parts = [optimize_result(record), kept, needs, undecided(record), uncovered(record)]
    return " ".join(filter(None, [*parts, how_to_go_on(record)]))


def how_to_go_on(record: OptimizeRecord) -> str | None:
    if record.benchmark or record.ending == "finished":
        return _ENDINGS.get(record.ending)
    if record.ending == "budget" and record.needed_budget_s:
        return f"It was too small for a trial; raise --budget to {record.needed_budget_s}."
    return "Run it again to go on."


def needs_arguments(arguments: Sequence[str]) -> str:
    return f"For that, run the script with {shlex.join(arguments) or 'no arguments'}."


def uncovered(record: OptimizeRecord) -> str | None:
    if (spot := record.uncovered) is None or record.llm or record.ending != "finished":
        return None
    return (
        f"No edit covers the hottest code, at {spot}, which takes {spot.share:.0%} of the "
        f"{spot.whole}. "
        "An LLM can rewrite it, if you add --provider."
    )


def undecided(record: OptimizeRecord) -> str | None:
    if (stack := record.undecided) is None:
        return None
    figure = gain(stack.judged_speedup)
    return f"The code {stack.candidate.name} is undecided at {figure}: {stack.undecided_reason}."


def optimize_result(record: OptimizeRecord) -> str:
    if (proof := record.benchmark) is not None:
        memory = f"Peak memory: {memory_change(proof)}. " if record.goal == "memory" else ""
        return memory + benchmark_summary(proof)
    if record.ending != "finished":
        return f"{_CUT_SHORT[record.ending]}."
    if not any(edit.was_tried for edit in record.rejected):
        return "No known edit could help this script here, so nothing was changed."
    better = "faster" if record.goal == "speed" else "smaller"
    return f"No edit proved both {better} and the same, so nothing was kept."


def profile_needed(rules: Sequence[str]) -> str:
    names = ", ".join(rules)
    return (
        f"Not checked, for lack of a profile: {names}. Run `profine profile` on each script first."
    )
