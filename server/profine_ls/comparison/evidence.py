"""Compares what two runs did in their first steps, apart from the values of their tensors."""

from collections.abc import Iterator, Mapping

from profine_ls.comparison import sketches
from profine_ls.comparison.sketches import Sketches
from profine_ls.probe.wire.evidence import Evidence, UpdateEvidence
from profine_ls.records.reasons import Reason, because

_SAME_DATA = 0.03


def structural_difference(first: Evidence, second: Evidence) -> Reason | None:
    """Return a difference in what exists, which makes comparing values pointless."""
    return next(_structural_differences(first, second), None)


def outward_difference(first: Evidence, second: Evidence) -> Reason | None:
    """Return a difference in what is saved or how much is trained, which no edit may make."""
    return next(_outward_differences(first, second), None)


def size_difference(first: Evidence, second: Evidence) -> Reason | None:
    """Return a difference in the size of the model or of the training."""
    differences = _outward_differences(first, second)
    return next((each for each in differences if each.code != "samples"), None)


def dropout_difference(first: Evidence, second: Evidence) -> Reason | None:
    modes = {
        "training": (first.training_dropout, second.training_dropout),
        "evaluation": (first.evaluation_dropout, second.evaluation_dropout),
    }
    for mode, (before, after) in modes.items():
        # Padding changes the number of elements, and moving code the places, but neither both.
        if before and after and before.elements != after.elements and before.calls != after.calls:
            rates = _describe_dropout(before.calls), _describe_dropout(after.calls)
            return because("dropout", mode=mode, before=rates[0], after=rates[1])
    return None


def plan_difference(first: Evidence, second: Evidence) -> Reason | None:
    """Return a difference in a planned setting that both sides have."""
    shared = {name: second.plans.get(name, value) for name, value in first.plans.items()}
    return next(changed("plan", first.plans, shared), None)


def first_not_finite(evidence: Evidence) -> Reason | None:
    for step, updates in enumerate(evidence.steps, 1):
        for update in updates:
            for kind, tensors in (("gradient", update.gradients), ("update", update.changes)):
                for name, sketch in tensors.items():
                    if not sketches.is_finite(sketch):
                        return because("not_finite", subject=because(kind, name=name, step=step))
    return None


def trains(evidence: Evidence) -> bool:
    updates = [update for step in evidence.steps for update in step]
    # Weight decay moves parameters without a gradient; autograd.grad() leaves none to be seen.
    gradients = [update.gradients for update in updates if update.gradients]
    has_signal = not gradients or any(map(sketches.norm, gradients))
    return has_signal and any(sketches.norm(update.changes) for update in updates)


def _outward_differences(first: Evidence, second: Evidence) -> Iterator[Reason]:
    yield from changed("checkpoint_entry", first.checkpoint, second.checkpoint)
    yield from changed("parameter", _sizes(first.initial), _sizes(second.initial))
    if first.samples and 0 < second.samples < first.samples and not _gradients_agree(first, second):
        yield because("samples", before=first.samples, after=second.samples)
    if first.planned_steps and second.planned_steps not in (None, first.planned_steps):
        yield because("planned_steps", before=first.planned_steps, after=second.planned_steps)
    if first.epoch_samples and second.epoch_samples not in (None, first.epoch_samples):
        yield because("epoch_samples", before=first.epoch_samples, after=second.epoch_samples)
    if len(first.steps) != len(second.steps):
        yield because("step_count", before=len(first.steps), after=len(second.steps))


def _gradients_agree(first: Evidence, second: Evidence) -> bool:
    """Return whether the first gradients agree, as they do if the data was only reshaped."""
    for _, before, after in paired_updates(first, second):
        is_alike = before.gradients.keys() == after.gradients.keys()
        return is_alike and sketches.whole_error(before.gradients, after.gradients) < _SAME_DATA
    return False


def _structural_differences(first: Evidence, second: Evidence) -> Iterator[Reason]:
    yield from _outward_differences(first, second)
    for step, (old, new) in enumerate(zip(first.steps, second.steps, strict=False), 1):
        if len(old) != len(new):
            yield because("update_count", step=step, before=len(old), after=len(new))
    for step, before, after in paired_updates(first, second):
        yield from changed("update", _sizes(before.changes), _sizes(after.changes), step=step)
        gradients = _sizes(before.gradients), _sizes(after.gradients)
        yield from changed("gradient", *gradients, step=step)
        for name, settings in before.settings.items():
            other = after.settings.get(name, {})
            compared = {key: other.get(key, value) for key, value in settings.items()}
            yield from changed("optimizer_setting", settings, compared, step=step)


def changed(
    code: str, before: Mapping[str, str], after: Mapping[str, str], **data: object
) -> Iterator[Reason]:
    for name in {**before, **after}:
        subject = because(code, name=name, **data)
        if name not in after:
            yield because("gone", subject=subject)
        elif name not in before:
            yield because("new", subject=subject)
        elif before[name] != after[name]:
            yield because("changed", subject=subject, before=before[name], after=after[name])


def paired_updates(
    first: Evidence, second: Evidence
) -> Iterator[tuple[int, UpdateEvidence, UpdateEvidence]]:
    for step, (old, new) in enumerate(zip(first.steps, second.steps, strict=False), 1):
        for before, after in zip(old, new, strict=False):
            yield step, before, after


def _sizes(tensors: Sketches) -> dict[str, str]:
    return {name: f"{sketch.size} elements" for name, sketch in tensors.items()}


def _describe_dropout(calls: Mapping[str, int]) -> str:
    parts = [f"{count} × {place}" for place, count in sorted(calls.items())]
    return " and ".join(parts) or "none"
