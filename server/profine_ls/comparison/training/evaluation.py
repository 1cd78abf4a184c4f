"""Compares what the models give outside the training pass, and what the script prints after it."""

import re
from collections.abc import Iterator
from decimal import Decimal

from profine_ls.comparison import sketches
from profine_ls.probe.wire.evidence import MAX_PRINTED_LINES, Evidence, ModelCalls, ModelOutput
from profine_ls.records.reasons import Reason, because

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d{1,3})?")
# This matches dates, times of day and absolute paths, whose numbers may change between runs.
_OF_THE_RUN = re.compile(
    r"\d{2,4}[-/]\d\d[-/]\d{2,4}(?:_[\d-]+)?"
    r"|\d+:\d\d:\d\d(?:[.,]\d+)?"
    r"|(?<![\w)\]])/[^\W\d]\S*"
)
_SAME_VECTOR = 1e-3

# A column is a line with # for each number, and the position of one of them.
Column = tuple[str, int]


def errors(first: Evidence, second: Evidence) -> Iterator[tuple[Reason, int, float]]:
    """Yield the subject, step and error of each evaluation output that both sides make alike."""
    for before, after in _paired(first, second):
        if (before.count, before.rows) != (after.count, after.rows):
            continue
        for output in filter(_is_evaluation, before.outputs):
            alike = (other for other in after.outputs if other.whole.size == output.whole.size)
            if found := [sketches.error(output.whole, other.whole) for other in alike]:
                subject = because("evaluation_output", name=before.name, step=before.step)
                yield subject, before.step, min(found)


def evaluates(side: Evidence) -> bool:
    return bool(evaluated_steps(side))


def calls_outside_training(side: Evidence) -> bool:
    return any(_is_evaluation(out) for calls in side.calls if calls.step for out in calls.outputs)


def evaluated_steps(side: Evidence) -> set[int]:
    """Return the steps that an evaluation follows. A model called in every step is ignored."""
    steps: dict[int, set[int]] = {}
    for calls in side.calls:
        if calls.step and any(output.in_eval_mode for output in calls.outputs):
            steps.setdefault(calls.parameters, set()).add(calls.step)
    last = max((calls.step for calls in side.calls), default=0)
    return {step for seen in steps.values() if len(seen) < last for step in seen}


def was_compared(first: Evidence, second: Evidence) -> bool:
    """Return whether an output's first vector agrees, as it does at any batch size or padding."""
    for before, after in _paired(first, second):
        for output in filter(_is_evaluation, before.outputs) if before.step else ():
            alike = (other for other in after.outputs if other.first.size == output.first.size)
            if any(sketches.error(output.first, other.first) < _SAME_VECTOR for other in alike):
                return True
    return False


def printed_differences(first: Evidence, second: Evidence) -> dict[Column, Reason]:
    """Return the numbers that differ in printed lines that are otherwise the same."""
    steps = _alike_steps(first, second)
    before, after = _lines_by_form(first), _lines_by_form(second)
    found: dict[Column, Reason] = {}
    for (step, form), lines in before.items():
        others = after.get((step, form), [])
        if step not in steps or len(others) != len(lines):
            continue
        for old, new in zip(lines, others, strict=True):
            for position, pair in enumerate(zip(numbers_in(old), numbers_in(new), strict=True)):
                if differ(*pair):
                    reason = because("prints", before=old.strip(), after=new.strip())
                    found.setdefault((form, position), reason)
    return found


def no_longer_printed(first: Evidence, second: Evidence) -> dict[Column, Reason]:
    """Return the numbers that only the baseline prints after an evaluation, in any wording."""
    before, after = _lines_by_form(first), _lines_by_form(second)
    passes = {epoch.step for epoch in first.epochs if not epoch.trains}
    reached = max((calls.step for calls in second.calls), default=0)
    is_whole = len(second.printed) < MAX_PRINTED_LINES
    steps = (evaluated_steps(first) | passes) & _alike_steps(first, second)
    found: dict[Column, Reason] = {}
    for (step, form), lines in before.items():
        if is_whole and step in steps and 0 < step < reached and (step, form) not in after:
            printed = [n for at, line in second.printed if at == step for n in numbers_in(line)]
            for position, number in enumerate(numbers_in(lines[0])):
                if all(differ(number, other) for other in printed):
                    found.setdefault(
                        (form, position), because("not_printed", line=lines[0].strip())
                    )
    return found


def _alike_steps(first: Evidence, second: Evidence) -> set[int]:
    """Return the steps after which the check did not cut the evaluations differently."""
    cut = {e.step for side in (first, second) for e in side.epochs if e.was_cut and not e.trains}
    unlike = {old.step for old, new in _paired(first, second) if old.rows != new.rows}
    return {before.step for before, _ in _paired(first, second)} - (cut & unlike)


def _paired(first: Evidence, second: Evidence) -> Iterator[tuple[ModelCalls, ModelCalls]]:
    others = {(calls.step, calls.parameters): calls for calls in second.calls}
    for calls in first.calls:
        if other := others.get((calls.step, calls.parameters)):
            yield calls, other


def _is_evaluation(output: ModelOutput) -> bool:
    return output.in_eval_mode or not output.has_gradients


def _lines_by_form(side: Evidence) -> dict[tuple[int, str], list[str]]:
    lines: dict[tuple[int, str], list[str]] = {}
    for step, printed in side.printed:
        lines.setdefault((step, form_of(printed)), []).append(_plain(printed))
    return lines


def form_of(line: str) -> str:
    return _NUMBER.sub("#", _plain(line).replace("#", " "))


def numbers_in(line: str) -> list[Decimal]:
    return list(map(Decimal, _NUMBER.findall(_plain(line))))


def _plain(line: str) -> str:
    return _OF_THE_RUN.sub("…", _COLOUR.sub("", line))


def differ(first: Decimal, second: Decimal) -> bool:
    """Return whether two numbers differ by more than rounding their last digit explains."""
    digit = max(int(number.as_tuple().exponent) for number in (first, second))
    rounding = Decimal(10) ** digit if digit else 0
    return abs(first - second) > rounding + abs(first) / 10_000
