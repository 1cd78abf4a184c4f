"""What a sweep says, for every format."""

from collections.abc import Iterator
from itertools import compress

from profine_ls.probe.wire.results import SweepEnding
from profine_ls.records.sweep import SweepRecord, SweepRow
from profine_ls.report.facts import Labelled, target_facts
from profine_ls.report.sentences import duration, milliseconds, size

_ENDINGS: dict[SweepEnding, str] = {
    "saturated": "throughput stopped rising",
    "memory": "memory ends",
    "time": "the timeout was near",
    "limit": "--max-batch-size was reached",
    "short": "the script became too short",
}


def rate(per_second: float) -> str:
    return f"{per_second:,.0f}" if per_second >= 100 else f"{per_second:.3g}"


def label(record: SweepRecord, row: SweepRow) -> str:
    if row.runtime is None:
        return f"{record.argument}{'' if str(record.argument).endswith('=') else ' '}{row.value}"
    return row.runtime if row.value is None else f"{row.runtime} at batch {row.value}"


def summary(record: SweepRecord) -> str:
    best = record.best
    if best is None or best.throughput is None or best.latency_ms is None:
        return "No runtime gave the same outputs as eager."
    each = "a step" if record.target is None else "a call"
    doubts = [] if best.stable else ["its time was unstable"]
    if best.outputs and best.outputs.status != "same":
        doubts.append("its outputs are unchecked")
    caveat = f", but {' and '.join(doubts)}" if doubts else ""
    return (
        f"Best: {label(record, best)}, with {rate(best.throughput)} {record.unit}/s and "
        f"{milliseconds(best.latency_ms.mean)} {each}{caveat}."
    )


def headers(record: SweepRecord) -> list[str]:
    names = ["Runtime", "Batch"] if record.target else [str(record.argument)]
    return [
        *names,
        f"{record.unit.capitalize()}/s",
        "Mean",
        "p50",
        "p95",
        "p99",
        "Memory",
        "Set-up",
    ]


def cells(record: SweepRecord, row: SweepRow) -> list[str]:
    """Return a row's cells. A failed row has only its runtime and its value."""
    names = [*filter(None, [row.runtime]), "" if row.value is None else str(row.value)]
    if row.latency_ms is None:
        return names
    return [
        *names,
        rate(row.throughput or 0.0),
        *(milliseconds(ms) for _, ms in row.latency_ms),
        size(row.peak_memory_bytes) if row.peak_memory_bytes else "",
        duration(row.prepare_s or 0.0),
    ]


def is_doubtful(row: SweepRow) -> bool:
    return not row.stable or (row.outputs is not None and row.outputs.status != "same")


def remark(row: SweepRow) -> str:
    marks = list(compress(["best", "unstable"], [row.best, row.stable is False]))
    if row.outputs is not None:
        words = {"same": "same outputs", "different": "outputs differ", "unknown": "unchecked"}
        marks.append(words[row.outputs.status])
    return row.error or ", ".join(marks)


def facts(record: SweepRecord) -> Labelled:
    if target := record.target:
        yield from target_facts(target)
        if target.batch and not target.batch_is_named:
            yield "Batch", "the first dimension; if it is another, name that `batch` in --input"
        if target.backward is not None:
            yield "Passes", "forward and backward" if target.backward else "forward only"
    yield from _outputs(record)
    if close := [label(record, row) for row in _close_to_the_best(record)]:
        yield "Close", f"{', '.join(close)}: within {record.rules.stability:g}% of the best"
    for ending, reason in _ENDINGS.items():
        if names := [name for name, own in record.endings.items() if own == ending]:
            yield "Stopped", f"{', '.join(names)}: {reason}"
    if record.cancelled:
        yield "Cancelled", "these are the rows that were finished, so a later one may be better"
    if any(row.stable is False for row in record.rows):
        rules = record.rules
        agreement = f"{rules.stabilization_windows} windows in a row within {rules.stability:g}%"
        yield "Unstable", f"never {agreement}; free the machine, or raise --window-size"
    if record.environment.device == "cpu":
        yield "Memory", "the whole process, resident"


def curves(record: SweepRecord) -> tuple[list[str], dict[str, list[float | None]]]:
    """Return the swept values, and each runtime's throughput at them."""
    rows = [row for row in record.rows if row.throughput]
    values = list(dict.fromkeys(row.value for row in rows))
    if all(isinstance(value, int) for value in values):
        values.sort(key=lambda value: int(value or 0))
    series: dict[str, list[float | None]] = {}
    for row in rows:
        points = series.setdefault(row.runtime or str(record.argument), [None] * len(values))
        points[values.index(row.value)] = row.throughput
    return ["" if value is None else str(value) for value in values], series


def _outputs(record: SweepRecord) -> Labelled:
    doubts = {
        (row.runtime, row.outputs.status): row.outputs.reason
        for row in record.rows
        if row.outputs and row.outputs.status != "same"
    }
    for (runtime, status), reason in doubts.items():
        yield "Outputs differ" if status == "different" else "Unchecked", f"{runtime}: {reason}"


def _close_to_the_best(record: SweepRecord) -> Iterator[SweepRow]:
    best = (record.best and record.best.throughput) or 0.0
    for row in record.rows:
        is_wrong = row.outputs is not None and row.outputs.status == "different"
        is_close = abs((row.throughput or 0.0) - best) < best * record.rules.stability / 100
        if is_close and not (row.best or is_wrong):
            yield row
