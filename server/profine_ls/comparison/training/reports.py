"""Compares the numbers that the sides write to text files and give to loggers.

A candidate may report less often. What it does report must be something that the baseline did.
"""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from profine_ls.comparison.training.data import evaluate_alike
from profine_ls.comparison.training.evaluation import Column, differ, form_of, numbers_in
from profine_ls.probe.wire.evidence import MAX_REPORTED_LINES, Evidence
from profine_ls.records.reasons import Reason, because

_MAX_QUOTED = 200


def differences(first: Evidence, second: Evidence) -> dict[Column, Reason]:
    if not evaluate_alike(first, second):
        return {}
    found: dict[Column, Reason] = {}
    places = (("wrote", first.files, second.files), ("logged", first.metrics, second.metrics))
    for code, before, after in places:
        for name in before.keys() & after.keys():
            for (form, position), old, new in _changes(before[name], after[name]):
                quoted = {"before": old[:_MAX_QUOTED], "after": new[:_MAX_QUOTED]}
                found.setdefault((f"{name} {form}", position), because(code, name=name, **quoted))
    return found


def left_out(sides: Sequence[tuple[Evidence, Evidence]]) -> Reason | None:
    """Return a file or a metric that the candidate reached in none of the runs."""
    names = [{name for pair in sides for name in _written(pair[side])} for side in (0, 1)]
    missing = names[0] - names[1]
    return because("report_not_compared", name=min(missing)) if missing else None


def were_compared(first: Evidence, second: Evidence) -> bool:
    return evaluate_alike(first, second) and bool(_written(first) & _written(second))


def _written(side: Evidence) -> set[str]:
    reports = {**side.files, **side.metrics}
    return {name for name, lines in reports.items() if any(map(numbers_in, lines))}


def _changes(before: list[str], after: list[str]) -> Iterator[tuple[Column, str, str]]:
    old, new = _by_form(before), _by_form(after)
    reported = [number for line in after for number in numbers_in(line)]
    for form, lines in old.items():
        others = new.get(form, [])
        if len(others) == len(lines):
            pairs = list(zip(lines, others, strict=True))
        elif others:
            is_whole = len(before) < MAX_REPORTED_LINES and len(others) < len(lines)
            pairs = [(_closest(other, lines), other) for other in others if is_whole]
        else:  # The wording has changed, so only the numbers can be looked for.
            for position, number in enumerate(numbers_in(lines[0]) if reported else ()):
                if all(differ(number, other) for other in reported):
                    yield (form, position), lines[0], after[0]
            continue
        for line, other in pairs:
            yield from (((form, n), line, other) for n in _unlike(numbers_in(line), other))


def _by_form(lines: list[str]) -> Mapping[str, list[str]]:
    found: dict[str, list[str]] = {}
    for line in lines:
        found.setdefault(form_of(line), []).append(line)
    return found


def _closest(line: str, candidates: list[str]) -> str:
    numbers = numbers_in(line)
    return min(candidates, key=lambda other: len(_unlike(numbers, other)))


def _unlike(numbers: list[Decimal], line: str) -> list[int]:
    pairs = zip(numbers, numbers_in(line), strict=True)
    return [position for position, pair in enumerate(pairs) if differ(*pair)]
