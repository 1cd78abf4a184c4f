"""Results in a sentence, for every front end."""

from profine_ls.records.changes import BenchmarkRecord, OptimizeRecord, Speedup
from profine_ls.records.profile import ProfileRecord

_UNEVEN = 1.2


def milliseconds(value: float) -> str:
    if value >= 100:
        return f"{value:,.0f} ms"
    return f"{value:.1f} ms" if value >= 10 else f"{value:.2f} ms"


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{share:.1%}"


def cost(ms: float, share: float) -> str:
    return f"{milliseconds(ms)}, {percent(share)} of the step"


def size(count: float) -> str:
    unit, name = next((u for u in ((1e9, "GB"), (1e6, "MB")) if count >= u[0]), (1e3, "kB"))
    return f"{count / unit:.3g} {name}" if count < 999.5 * unit else f"{count / unit:,.0f} {name}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def interval(speedup: Speedup) -> str:
    return f"{speedup.low:.2f}–{speedup.high:.2f}×"


def machine(profile: ProfileRecord) -> str:
    environment = profile.environment
    kind = "CPU" if environment.device == "cpu" else "GPU"
    return f"{kind} ({environment.device_name})" if environment.device_name else kind


def step(profile: ProfileRecord) -> str:
    label = "A traced step" if profile.step_timing == "traced" else "A step"
    return f"{label} takes {milliseconds(profile.step_ms.median)}"


def step_with_mean(profile: ProfileRecord) -> str:
    """Shares include periodic work, which the median hides."""
    median, mean = profile.step_ms.median, profile.step_ms.mean
    return step(profile) + (f" (mean {milliseconds(mean)})" if mean > _UNEVEN * median else "")


def profile_summary(profile: ProfileRecord) -> str:
    if not profile.lines:
        return f"{step_with_mean(profile)}."
    top = profile.lines[0]
    return (
        f"{step_with_mean(profile)}. The costliest line is {top}: {cost(top.cost_ms, top.share)}."
    )


def benchmark_summary(record: BenchmarkRecord) -> str:
    speedup, reasons = record.speedup, record.equivalence.reasons
    if record.equivalence.status == "different":
        return f"Incorrect: it does not train the same ({reasons[0]})."
    before, after = record.baseline.step_ms.mean, record.candidate.step_ms.mean
    timing = (
        f"{speedup.estimate:.2f}× ({record.confidence:.0%} interval {interval(speedup)}), "
        f"{milliseconds(before)} → {milliseconds(after)} a step"
    )
    if record.equivalence.status == "unknown":
        return f"Inconclusive: it is unknown whether it trains the same ({reasons[0]}). {timing}."
    word = {"no_change": "No change"}.get(record.verdict, record.verdict.capitalize())
    return f"{word}: {timing}, and it trains the same."


def optimize_summary(record: OptimizeRecord) -> str:
    if record.benchmark is not None:
        rules = ", ".join(edit.rule for edit in record.accepted)
        return f"{benchmark_summary(record.benchmark)} Kept: {rules}."
    if not record.rejected:
        return "No rule applies to this script, so nothing was changed."
    return "No edit proved both faster and the same, so nothing was kept."
