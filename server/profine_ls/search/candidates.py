"""Chooses the suggestions that a profile makes worth a trial."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from profine_ls.measure.pace import Pace
from profine_ls.records.analysis import Suggestion
from profine_ls.records.base import EditClass
from profine_ls.records.reasons import Reason, because
from profine_ls.search.options import SearchOptions
from profine_ls.settings.tables import Optimization

# Small gains add up in a stack; a switch takes only a part of the time that it acts on.
_MIN_LINE_SHARE, _MIN_SWITCH_SHARE, _MIN_OPTIONAL_SHARE = 0.015, 0.05, 0.15
# Fixes to lines of this share are tried and confirmed first, for an early result.
_BIG_SHARE = 0.3
_MIN_SETUP_RETURN = 1.5  # Work that is moved before the training must be needed more than once.
# An edit that prepares data slows this many later starts. For each percent of the step that it
# acts on, it may take this many percent of the budget.
_STARTS_OF_AN_EDIT, _TIME_FOR_A_SHARE = 8, 3
_SHARE_FOR_A_PROOF = 0.25  # A small gain may take this much of the remaining time to prove.
_YIELD = 0.5  # At best, a compiler or another switch saves this part of the time that it acts on.


class Outlook(NamedTuple):
    seconds_left: float  # This much of the budget is left.
    planned_steps: int | None  # The whole training has this many steps.
    pace: Pace


@dataclass
class Shortlist:
    # These are tried together, and the most promising comes first.
    rules: list[str] = field(default_factory=list)
    passed_over: dict[str, Reason] = field(default_factory=dict)


def choose(
    suggestions: Sequence[Suggestion],
    catalog: Mapping[str, Optimization],
    options: SearchOptions,
    settled: Collection[str],
    kept: Collection[str],
    outlook: Outlook,
) -> Shortlist:
    """Choose the big fixes, or else all that start quickly, or else the first slow starter."""
    choice, worthwhile = Shortlist(), []
    for found in suggestions:
        entry = catalog[found.rule]
        if found.rule in settled or found.rule in kept or options.goal not in entry.goals:
            continue
        if reason := _why_not(found, entry, options, outlook):
            if found.level != "on_request" or entry.is_main:
                choice.passed_over[found.rule] = reason
        else:
            worthwhile.append(found.rule)
    # Within a group, the catalog has the likelier one first.
    order = list(catalog)
    for rule in worthwhile:
        entry = catalog[rule]
        rivals = [other for other in worthwhile if entry.excludes(catalog[other])]
        is_replaced = not entry.startup_s and any(entry.excludes(catalog[other]) for other in kept)
        if not is_replaced and all(order.index(rule) < order.index(other) for other in rivals):
            choice.rules.append(rule)
    quick = [rule for rule in choice.rules if not catalog[rule].startup_s]
    is_first = not kept and options.goal == "speed"
    big = [f.rule for f in suggestions if is_first and f.rule in quick and _is_big(f)]
    slow = [rule for rule in choice.rules if rule not in quick][:1]
    if options.goal == "speed" and quick and not big:
        group = [found for found in suggestions if found.rule in quick]
        compiling = [(found, catalog[found.rule]) for found in suggestions if found.rule in slow]
        if reason := _why_not_now(group, outlook, is_first):
            choice.passed_over |= dict.fromkeys(quick, reason)
            choice.rules = [rule for rule in choice.rules if rule not in quick]
            worthwhile = [rule for rule in worthwhile if rule not in quick]
        if reason or any(_comes_first(*each, group, outlook) for each in compiling):
            quick = []
    choice.rules = big or quick or slow
    for rule in (rule for rule in worthwhile if catalog[rule].is_main):
        rival = next((other for other in kept if catalog[rule].excludes(catalog[other])), None)
        reason = because("alternative", rule=rival) if rival else because("not_reached")
        choice.passed_over[rule] = reason
    return choice


def why_not_allowed(edit_class: EditClass, options: SearchOptions) -> Reason | None:
    if edit_class is EditClass.CHANGES_TRAINING and not options.allow_training_changes:
        return because("changes_training")
    if edit_class is EditClass.REDUCED_PRECISION and options.full_precision:
        return because("full_precision")
    return None


def _why_not(
    found: Suggestion, entry: Optimization, options: SearchOptions, outlook: Outlook
) -> Reason | None:
    if found.no_effect:
        return found.no_effect_cause
    if found.against_prefs:
        return because("against_preferences", rule=found.rule)
    if not found.can_be_tried:
        first = found.findings[0]
        return because("no_fix", place=first, obstacle=first.obstacle or because("advice_only"))
    if reason := why_not_allowed(found.edit_class, options):
        return reason
    share = found.judged_share
    if options.goal == "speed" and share is not None and share < _least_share(found):
        return because("small_switch" if found.whole_step else "small_lines", share=share)
    steps = outlook.planned_steps
    if steps and found.cost_ms and found.cost_ms / 1000 * steps < _MIN_SETUP_RETURN * found.setup_s:
        return because("too_short_to_prepare", setup_s=found.setup_s, steps=steps)
    trial_s = _STARTS_OF_AN_EDIT * found.setup_s
    earned_s = min(1.0, _TIME_FOR_A_SHARE * (found.share or 0.0)) * max(0.0, outlook.seconds_left)
    if found.share and trial_s > earned_s:
        return because("too_dear_to_try", share=found.share, seconds=trial_s)
    return why_not_compile(found.cost_ms, entry, outlook) if entry.startup_s else None


def _best_gain(found: Sequence[Suggestion]) -> float:
    """Return the gain if all that these edits act on took no time."""
    share = sum(1.0 if each.share is None else each.judged_share or 0.0 for each in found)
    return share / (1 - share) if share < 1 else math.inf


def _why_not_now(group: Sequence[Suggestion], outlook: Outlook, is_first: bool) -> Reason | None:
    """Return why a group is not worth a trial. Beside a proven gain, screening alone judges it."""
    least = outlook.pace.least_gain(
        _SHARE_FOR_A_PROOF * outlook.seconds_left if is_first else math.inf
    )
    if (gain := _best_gain(group)) < least:
        return because("too_small_to_measure", gain=gain, least=least)
    return None


def _comes_first(
    compiling: Suggestion, entry: Optimization, quick: Sequence[Suggestion], outlook: Outlook
) -> bool:
    """Return whether compiling promises more than the quick edits, which would take its time."""
    pace = outlook.pace
    both_s = pace.compile_trial_s(entry.startup_s) + pace.check_s + pace.timing_s((None, None))
    return both_s > outlook.seconds_left and _YIELD * (compiling.run_share or 0.0) > promise_of(
        quick
    )


def promise_of(found: Sequence[Suggestion]) -> float:
    """Return the share of the whole run that these edits could save at best."""
    return sum((each.run_share or 0.0) * yield_of(each) for each in found)


def yield_of(found: Suggestion) -> float:
    return _YIELD if found.whole_step else 1.0


def why_not_compile(cost_ms: float | None, entry: Optimization, outlook: Outlook) -> Reason | None:
    trial_s = outlook.pace.compile_trial_s(entry.startup_s)
    if cost_ms and (steps := outlook.planned_steps):
        saved_s = _YIELD * cost_ms / 1000 * steps
        if saved_s < trial_s:
            return because("too_short_to_compile", saved_s=saved_s, steps=steps)
    return because("no_time_to_compile") if trial_s > outlook.seconds_left else None


def _is_big(found: Suggestion) -> bool:
    """Return whether a fix is large and no switch. A fault such as anomaly detection counts."""
    is_switch = found.whole_step and found.level != "warning"
    return not is_switch and (found.judged_share or 0.0) >= _BIG_SHARE


def _least_share(found: Suggestion) -> float:
    if not found.whole_step:
        return _MIN_LINE_SHARE
    return _MIN_OPTIONAL_SHARE if found.level == "on_request" else _MIN_SWITCH_SHARE
