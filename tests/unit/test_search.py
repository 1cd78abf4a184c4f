"""The search's decisions, against trials whose answers are known."""

import math
from types import SimpleNamespace

import pytest

from profine_ls.errors import OutOfBudget, ProfineError
from profine_ls.measure.pace import Pace
from profine_ls.records.analysis import FindingEntry, Suggestion
from profine_ls.records.reasons import because
from profine_ls.records.search import Trial
from profine_ls.search.options import SearchOptions
from profine_ls.search.rounds import Search
from profine_ls.search.state import SearchState
from profine_ls.stages.optimize import ending_of
from rule_cases import CATALOG

CRASHED = because("crashed", error="KeyError")


def stack_of(rules):
    rules = set(rules) | ({"fused_adamw"} if "cuda_graph_step" in rules else set())
    ordered = [rule for rule in CATALOG if rule in rules]
    edits = [SimpleNamespace(found_at=[])] * len(ordered)
    return SimpleNamespace(rules=ordered, edits=edits, original=None)


def suggestion(rule, share):
    entry = CATALOG[rule]
    finding = FindingEntry(
        rule=rule,
        file="train.py",
        line=1,
        column=1,
        message="",
        fixable=True,
        edit_class=entry.edit_class,
    )
    texts = {
        "title": "",
        "explanation": "",
        "findings": [finding],
        "no_effect": None,
        "cost_ms": 10 * share,
        "whole_step": bool(entry.relieves),
    }
    return Suggestion(
        rank=0, rule=rule, edit_class=entry.edit_class, fixable=True, share=share, **texts
    )


class KnownTrials:
    pace = Pace()

    def __init__(self, speed, broken=(), screenings=math.inf, seconds_left=600, steps=None):
        self.speed, self.broken, self.screenings = speed, set(broken), screenings
        self.seconds_left, self.steps, self.checks = seconds_left, steps, 0
        self.asked, self.is_noisy = [], False

    def baseline(self):
        return Trial(planned_steps=self.steps)

    def check(self, stack):
        self.checks += 1
        self.asked.append(("check", *stack.rules))
        return Trial(failure=CRASHED if self.broken & {*stack.rules} else None)

    def check_ahead(self, stacks):
        pass

    def screen(self, stack, others):
        self.screenings -= 1
        if self.screenings < 0:
            raise OutOfBudget
        self.asked.append(("screen", *stack.rules))
        gains = (self.speed(stack.rules) / self.speed(other.rules) for other in others)
        return [Trial(gain=gain, undecided=self.is_noisy) for gain in gains]

    def profile(self, stack):
        return SimpleNamespace(profile="again")

    def confirm(self, stack):
        self.asked.append(("confirm", *stack.rules))
        gain = self.speed(stack.rules)
        if gain > 1.03:
            return Trial(gain=gain)
        return Trial(failure=because("no_gain_over_others"), verdict="no_change")


def product(**gains):
    return lambda rules: math.prod(gains.get(rule, 1) for rule in rules)


def search_for(trials, shares, later=None, **options):
    def advise(profile, stack):
        current = later if later and profile == "again" else shares
        return [suggestion(rule, share) for rule, share in current.items()]

    return Search(trials, CATALOG, SearchOptions(**options), stack_of, advise, stack_of([]))


def searched(trials, rules, **options):
    search = search_for(trials, dict.fromkeys(rules, 0.2), **options)
    search.run("first")
    return search


def test_an_edit_that_loses_alone_is_kept_if_it_wins_in_the_stack():
    def speed(rules):
        half = 1.5 if "cuda_graph_step" in rules else 0.8
        return product(cuda_graph_step=3, bf16_mixed_precision=half)(rules)

    search = searched(
        KnownTrials(speed), ["cuda_graph_step", "bf16_mixed_precision", "fused_adamw"]
    )
    assert search.best.rules == ["fused_adamw", "bf16_mixed_precision", "cuda_graph_step"]
    assert search.gains["bf16_mixed_precision"].gain == pytest.approx(1.5)


def test_edits_that_add_nothing_or_slow_it_are_dropped():
    speed = product(sdpa=1.5, native_gelu=1.001, channels_last=0.7)
    search = searched(KnownTrials(speed), ["sdpa", "native_gelu", "channels_last"])
    assert search.best.rules == ["sdpa"]
    assert "adds nothing" in search.rejected["native_gelu"].reason
    assert "slower (0.70×)" in search.rejected["channels_last"].reason


def test_many_small_gains_are_not_all_dropped():
    rules = ["sdpa", "native_gelu", "native_silu", "native_layer_norm", "gc_in_step"]
    speed = product(**dict.fromkeys(rules, 1.015))
    assert len(searched(KnownTrials(speed), rules).best.rules) == 4


def test_a_failure_is_found_by_bisection():
    rules = [name for name, e in CATALOG.items() if e.level == "warning" and not e.advice_only][:16]
    trials = KnownTrials(product(**dict.fromkeys(rules, 1.1)), broken=[rules[5]])
    search = searched(trials, rules)
    assert {rule: edit.cause for rule, edit in search.rejected.items()} == {rules[5]: CRASHED}
    assert trials.checks == 9


def test_a_new_profile_brings_in_what_was_too_small():
    trials = KnownTrials(product(tensor_from_arrays=8, sdpa=1.2))
    search = search_for(trials, {"tensor_from_arrays": 0.9, "sdpa": 0.01}, {"sdpa": 0.3})
    search.run("first")
    assert search.best.rules == ["tensor_from_arrays", "sdpa"]


def test_one_of_an_exclusive_group_is_kept():
    speed = product(
        torch_compile=1.3, torch_compile_reduce_overhead=2, torch_compile_max_autotune=3
    )
    rules = ["torch_compile_max_autotune", "torch_compile", "torch_compile_reduce_overhead"]
    search = searched(KnownTrials(speed, seconds_left=500), rules)
    assert search.best.rules == ["torch_compile_reduce_overhead"]
    assert "does better" in search.rejected["torch_compile"].reason
    assert search.passed_over["torch_compile_max_autotune"].code == "no_time_to_compile"


def test_the_next_of_a_group_is_tried_when_the_first_fails():
    trials = KnownTrials(product(foreach_adamw=1.2), broken=["fused_adamw"])
    assert searched(trials, ["fused_adamw", "foreach_adamw"]).best.rules == ["foreach_adamw"]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, ["tf32_matmul"]),
        ({"full_precision": True}, []),
        ({"allow_training_changes": True}, ["tf32_matmul", "larger_batch"]),
        ({"goal": "memory"}, ["gradient_checkpointing"]),
    ],
)
def test_options_decide_what_is_tried(options, kept):
    rules = ["tf32_matmul", "larger_batch", "gradient_checkpointing"]
    speed = product(**dict.fromkeys(rules, 1.5))
    assert searched(KnownTrials(speed), rules, **options).best.rules == kept


def test_when_time_runs_out_the_stack_so_far_is_confirmed():
    trials = KnownTrials(product(sdpa=2, native_silu=0.5), screenings=1)
    search = search_for(trials, {"sdpa": 0.25, "native_gelu": 0.2, "native_silu": 0.1})
    with pytest.raises(OutOfBudget):
        search.run("first")
    assert search.best.rules == ["sdpa", "native_gelu"]


def test_a_gain_that_fresh_runs_do_not_confirm_is_not_kept():
    search = searched(KnownTrials(product(sdpa=1.025)), ["sdpa"])
    assert (search.best.rules, search.rejected["sdpa"].verdict) == ([], "no_change")


def test_an_unscreened_stack_never_replaces_a_better_one():
    trials = KnownTrials(product(sdpa=2, channels_last=0.8), screenings=1)
    search = search_for(trials, {"sdpa": 0.5, "channels_last": 0.5})
    with pytest.raises(OutOfBudget):
        search.run("first")
    assert search.best.rules == ["sdpa"]


def asked_to(trials, kind):
    return [list(rules) for asked, *rules in trials.asked if asked == kind]


def test_useless_edits_go_together_and_only_the_final_stack_is_confirmed():
    trials = KnownTrials(product(sdpa=1.05))
    search = searched(trials, ["sdpa", "native_gelu", "native_silu", "native_layer_norm"])
    assert search.best.rules == ["sdpa"]
    assert (len(asked_to(trials, "screen")), asked_to(trials, "confirm")) == (2, [["sdpa"]])


def test_one_of_two_edits_that_remove_the_same_cost_is_kept():
    rules = ["tensor_from_arrays", "dataloader_workers"]
    search = searched(KnownTrials(lambda kept: 3 if kept else 1), rules)
    assert len(search.best.rules) == 1


def test_a_big_fix_is_proven_and_shown_before_anything_else_is_tried():
    trials = KnownTrials(product(tensor_from_arrays=4, sdpa=1.2, native_gelu=1.05))
    search = search_for(trials, {"tensor_from_arrays": 0.7, "sdpa": 0.1, "native_gelu": 0.05})
    shown = []
    search.on_proven = lambda: shown.append((search.best.rules, len(trials.asked)))
    search.run("first")
    assert shown[0] == (["tensor_from_arrays"], 3)
    assert [len(rules) for rules in asked_to(trials, "confirm")] == [1, 3]


@pytest.mark.parametrize("last", ["torch_compile", "cuda_graph_step"])
def test_an_edit_that_no_longer_pays_leaves_the_diff(last):
    def speed(rules):
        return 3 if last in rules else product(native_gelu=1.5)(rules)

    search = search_for(KnownTrials(speed), {"native_gelu": 0.4, last: 0.5})
    search.run("first")
    assert last in search.best.rules
    assert "native_gelu" not in search.best.rules
    assert search.rejected["native_gelu"].cause.code == "adds_nothing"


def test_compiling_that_gains_nothing_is_not_checked():
    trials = KnownTrials(product())
    assert searched(trials, ["torch_compile"]).rejected["torch_compile"].was_tried
    assert trials.asked == [("screen", "torch_compile")]


@pytest.mark.parametrize(("steps", "is_tried"), [(1_000, False), (1_000_000, True), (None, True)])
def test_a_short_training_is_not_compiled(steps, is_tried):
    search = searched(KnownTrials(product(torch_compile=2), steps=steps), ["torch_compile"])
    assert bool(search.best.rules) == is_tried
    assert is_tried or search.passed_over["torch_compile"].code == "too_short_to_compile"


def test_noise_leaves_fixes_to_the_confirmation_and_switches_to_the_next_search():
    trials = KnownTrials(product(sdpa=1.4, native_gelu=0.98, channels_last=0.97))
    trials.is_noisy = True
    search = searched(trials, ["sdpa", "native_gelu", "channels_last"])
    assert search.best.rules == ["sdpa", "native_gelu"]
    assert search.rejected["channels_last"].undecided


def test_a_lost_machine_does_not_take_the_proven_result_with_it():
    def search():
        raise ProfineError("The Sandbox reached its cap.")

    notices = []
    context = SimpleNamespace(ui=SimpleNamespace(notice=notices.append))
    assert (
        ending_of(context, SearchState(stack_of(["sdpa"]), proof=object()), search) == "interrupted"
    )
    assert notices == ["The Sandbox reached its cap."]
    with pytest.raises(ProfineError):
        ending_of(context, SearchState(stack_of([])), search)
