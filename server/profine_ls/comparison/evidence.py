"""Compares what two runs did in their first steps, apart from the values of their tensors."""

from collections.abc import Iterator, Mapping

from profine_ls.comparison import sketches
from profine_ls.comparison.sketches import Sketches
from profine_ls.probe.wire.results import Evidence, UpdateEvidence

_SAME_DATA = 0.03


def structural_difference(first: Evidence, second: Evidence) -> str | None:
    """A difference in what exists, which makes comparing values pointless."""
    return next(_structural_differences(first, second), None)


def outward_difference(first: Evidence, second: Evidence) -> str | None:
    """A difference in what is saved or in how much is trained, which no edit may make."""
    return next(_outward_differences(first, second), None)


def dropout_difference(first: Evidence, second: Evidence) -> str | None:
    modes = {
        "training": (first.training_dropout, second.training_dropout),
        "evaluation": (first.evaluation_dropout, second.evaluation_dropout),
    }
    for mode, (before, after) in modes.items():
        if before is not None and after is not None and before != after:
            return (
                f"dropout in {mode}: {_describe_dropout(before)} became {_describe_dropout(after)}"
            )
    return None


def workers_changed_the_batches(first: Evidence, second: Evidence) -> bool:
    """Workers have generators of their own. Ones that repeat batches are a bug, though."""
    is_repeating = second.repeated_batches > first.repeated_batches
    has_same_batches = bool(first.batches) and first.batches == second.batches
    return first.loader_workers != second.loader_workers and not (is_repeating or has_same_batches)


def first_not_finite(evidence: Evidence) -> str | None:
    for step, updates in enumerate(evidence.steps, 1):
        for update in updates:
            for kind, tensors in (("gradient", update.gradients), ("update", update.changes)):
                for name, sketch in tensors.items():
                    if not sketches.is_finite(sketch):
                        return f"{kind} of {name}, step {step}, is not finite"
    return None


def trains(evidence: Evidence) -> bool:
    updates = [update for step in evidence.steps for update in step]
    # Weight decay moves parameters without a gradient; autograd.grad() leaves none to be seen.
    gradients = [update.gradients for update in updates if update.gradients]
    has_signal = not gradients or any(map(sketches.norm, gradients))
    return has_signal and any(sketches.norm(update.changes) for update in updates)


def _outward_differences(first: Evidence, second: Evidence) -> Iterator[str]:
    yield from _changed("checkpoint entry {}", first.checkpoint, second.checkpoint)
    yield from _changed("parameter {}", _sizes(first.initial), _sizes(second.initial))
    if first.samples and 0 < second.samples < first.samples and not _gradients_agree(first, second):
        yield f"{first.samples} samples in a step became {second.samples}"
    if first.planned_steps and second.planned_steps not in (None, first.planned_steps):
        yield f"a training of {first.planned_steps:,} steps became one of {second.planned_steps:,}"
    if len(first.steps) != len(second.steps):
        yield f"{len(first.steps)} training steps became {len(second.steps)}"


def _gradients_agree(first: Evidence, second: Evidence) -> bool:
    """An edit may give the same data in another shape, such as all time steps at once."""
    for _, before, after in paired_updates(first, second):
        is_alike = before.gradients.keys() == after.gradients.keys()
        return is_alike and sketches.whole_error(before.gradients, after.gradients) < _SAME_DATA
    return False


def _structural_differences(first: Evidence, second: Evidence) -> Iterator[str]:
    yield from _outward_differences(first, second)
    for step, (old, new) in enumerate(zip(first.steps, second.steps, strict=False), 1):
        if len(old) != len(new):
            yield f"{len(old)} optimizer updates became {len(new)}, step {step}"
    for step, before, after in paired_updates(first, second):
        when = f", step {step},"
        yield from _changed("update of {}" + when, _sizes(before.changes), _sizes(after.changes))
        gradients = _sizes(before.gradients), _sizes(after.gradients)
        yield from _changed("gradient of {}" + when, *gradients)
        for name, settings in before.settings.items():
            other = after.settings.get(name, {})
            for key in settings:
                if other.get(key, settings[key]) != settings[key]:
                    yield f"optimizer setting {key}{when} was {settings[key]} and is {other[key]}"


def _changed(subject: str, before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[str]:
    for name in {**before, **after}:
        if name not in after:
            yield f"{subject.format(name)} is gone"
        elif name not in before:
            yield f"{subject.format(name)} is new"
        elif before[name] != after[name]:
            yield f"{subject.format(name)} was {before[name]} and is {after[name]}"


def paired_updates(
    first: Evidence, second: Evidence
) -> Iterator[tuple[int, UpdateEvidence, UpdateEvidence]]:
    for step, (old, new) in enumerate(zip(first.steps, second.steps, strict=False), 1):
        for before, after in zip(old, new, strict=False):
            yield step, before, after


def _sizes(tensors: Sketches) -> dict[str, str]:
    return {name: f"{sketch.size} elements" for name, sketch in tensors.items()}


def _describe_dropout(requests: Mapping[str, int]) -> str:
    parts = [f"p={rate} on {count:,} elements" for rate, count in sorted(requests.items())]
    return " and ".join(parts) or "none"
