"""Chooses how both sides get their batches, and says how their data differs."""

from profine_ls.comparison.runs import Runs, evidence_in
from profine_ls.comparison.training import amounts
from profine_ls.probe.wire.evidence import Epoch, Evidence
from profine_ls.records.reasons import Reason, because


def with_like_epochs(runs: Runs) -> Runs:
    """Make both sides' epochs alike, where only one side trains through a loader.

    Both then keep whole epochs. If the other side listed the loader's batches beforehand, that
    listing is cut instead.

    Unless it has listed that loader's batches beforehand: then the listing is cut.
    """
    cuts = [_training_cut(side) for side in runs.evidence]
    if all(cuts) or not any(cuts):
        return runs
    cut = next(filter(None, cuts))
    other = runs.evidence[cuts.index(None)]
    if any(epoch.step == 0 for epoch in other.epochs):
        early = runs.under(cuts_before_training=True)
        listed = early.evidence[cuts.index(None)].epochs
        if any(epoch.was_cut and epoch.samples == cut.samples for epoch in listed):
            return early
    return runs.under(epoch_steps=None)


def with_like_evaluation(runs: Runs) -> Runs:
    """Let both sides evaluate in full if a cut would leave them with different samples."""
    if evaluate_alike(*runs.evidence) or amounts.difference(*runs.evidence):
        return runs
    whole = runs.under(cuts_evaluation=False)
    return runs if any(side.was_interrupted for side in whole.evidence) else whole


def evaluate_alike(first: Evidence, second: Evidence) -> bool:
    """Return False if the check cut the sides' evaluations after different sample counts."""
    cuts, steps = [], []
    for side in (first, second):
        cuts.append({(e.step, e.samples) for e in side.epochs if e.was_cut and not e.trains})
        steps.append({calls.step for calls in side.calls if calls.step and calls.evaluated_rows})
    return not any(step in steps[0] & steps[1] for step, _ in cuts[0] ^ cuts[1])


def with_like_batches(runs: Runs) -> Runs:
    """Give both sides the same batches, although loader workers have their own generators.

    Workers that repeat batches are a bug, so that difference is left to show.
    """
    first, second = runs.evidence
    workers = [(side.loader_workers, side.workers_persist) for side in (first, second)]
    is_repeating = second.repeated_batches > first.repeated_batches
    if workers[0] == workers[1] or is_repeating or _agree(first, second, len(first.batches)):
        return runs
    seeded = runs.under(loading="seeded")
    # Batches that agree for an epoch and then part are no matter of random numbers.
    if _agree(*seeded.evidence, runs.plan.epoch_steps or runs.plan.steps):
        return seeded
    return runs.under(loading="without_workers")


def with_like_draws(runs: Runs) -> Runs:
    """Give both sides one generator if an edit may have moved random draws to the GPU."""
    first, second = (side.random_states for side in runs.evidence)
    has_moved = len(first) == len(second) > 1 and set(first).isdisjoint(second)
    return runs.under(has_one_generator=True) if has_moved else runs


def were_cut_alike(runs: Runs) -> bool:
    """Return whether cutting the batches left both sides with the same samples."""
    first, second = runs.evidence
    if not (first.cut_from or second.cut_from):
        return True
    before, after = first.inputs.get(1, []), second.inputs.get(1, [])
    calls = [[c.count for c in side.calls if c.step == 0] for side in (first, second)]
    is_alike = (first.cut_from, calls[0], len(before)) == (second.cut_from, calls[1], len(after))
    return is_alike and (not before or _are_close(before, after))


def difference_at(step: int, runs: Runs) -> Reason | None:
    """Return how the model's inputs differ at this step, if it is after the first epoch."""
    first, second = (side.inputs for side in runs.evidence)
    before, after = first.get(step), second.get(step)
    if not before or not after or len(before) != len(after) or _are_close(before, after):
        return None
    epoch = 1 + sum(e.trains and e.step < step for e in evidence_in(runs.baseline).epochs)
    where = because("step_in_epoch", step=step, epoch=epoch) if epoch > 1 else None
    if where and _is_repeated(second, step) and not _is_repeated(first, step):
        return because("not_reshuffled", where=where)
    if where and _were_seen(second, step) and not _were_seen(first, step):
        return because("samples_do_not_vary", where=where)
    return because("other_input", where=where) if where else None


def _training_cut(side: Evidence) -> Epoch | None:
    return next((epoch for epoch in side.epochs if epoch.trains and epoch.was_cut), None)


def _agree(first: Evidence, second: Evidence, batches: int) -> bool:
    return bool(first.batches) and first.batches[:batches] == second.batches[:batches]


def _are_close(first: list[float], second: list[float]) -> bool:
    scale = max(map(abs, first))
    return all(abs(a - b) <= 1e-6 * scale for a, b in zip(first, second, strict=True))


def _is_repeated(inputs: dict[int, list[float]], step: int) -> bool:
    return any(rows == inputs[step] for earlier, rows in inputs.items() if earlier < step)


def _were_seen(inputs: dict[int, list[float]], step: int) -> bool:
    seen = {row for earlier, rows in inputs.items() if earlier < step for row in rows}
    return seen.issuperset(inputs[step])
