"""The search's decisions, against trials whose answers are known."""

import math
from types import SimpleNamespace

import pytest

from profine_ls.errors import OutOfBudget, ProfineError
from profine_ls.measure.pace import Pace
from profine_ls.records.analysis import FindingEntry, Suggestion
from profine_ls.records.changes import Speedup
from profine_ls.records.reasons import because
from profine_ls.records.search import Trial
from profine_ls.search.options import SearchOptions
from profine_ls.search.rounds import Search
from profine_ls.search.state import SearchState
from profine_ls.stages.optimize import ending_of
from rule_cases import CATALOG

PACES = [(1, 0.01), (1, 1), (45, 1), (900, 1)]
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
        rank=0,
        rule=rule,
        edit_class=entry.edit_class,
        fixable=True,
        share=share,
        run_share=share,
        **texts,
    )


def narrow(gain):
    return Speedup(estimate=gain, low=0.98 * gain, high=1.02 * gain)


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
        return [Trial(gain=gain, undecided=self.is_noisy, speedup=narrow(gain)) for gain in gains]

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


def test_a_rough_timing_gives_no_figure_for_a_loss():
    trials = KnownTrials(product())
    trials.screen = lambda stack, others: [Trial(gain=0.57)] * len(others)
    assert searched(trials, ["fused_adamw"]).rejected["fused_adamw"].cause.code == "no_gain_seen"


@pytest.mark.parametrize(("start_s", "is_tried"), [(0.5, True), (45, False)])
def test_a_gain_that_the_budget_could_not_prove_is_not_tried(start_s, is_tried):
    trials = KnownTrials(product(sdpa=1.04))
    trials.pace = Pace(start_s, start_s, 0.01)
    search = search_for(trials, {"sdpa": 0.04})
    search.run("first")
    assert bool(trials.asked) == is_tried
    assert is_tried or search.passed_over["sdpa"].code == "too_small_to_measure"


@pytest.mark.parametrize(("share", "is_tried"), [(0.02, False), (0.5, True)])
def test_slow_preparation_gets_time_by_what_it_could_save(share, is_tried):
    found = [suggestion("sdpa", 0.2), suggestion("preprocess_once", share)]
    found[1] = found[1].model_copy(update={"setup_s": 20.0})
    trials = KnownTrials(product(sdpa=1.2, preprocess_once=1.5))
    search = Search(trials, CATALOG, SearchOptions(), stack_of, lambda *_: found, stack_of([]))
    search.run("first")
    assert ("preprocess_once" in search.best.rules) == is_tried


def test_compiling_comes_first_if_small_edits_would_take_its_time():
    trials = KnownTrials(product(torch_compile=1.5, fused_adamw=1.05))
    trials.pace = Pace(3, 1, 0.02)
    trials.seconds_left = trials.pace.compile_trial_s(CATALOG["torch_compile"].startup_s) + 1
    search_for(trials, {"fused_adamw": 0.1, "torch_compile": 0.8}).run("first")
    assert trials.asked[0] == ("screen", "torch_compile")


@pytest.mark.parametrize(("seconds", "kept"), [(300, 3), (800, 2)])
def test_after_slow_starts_a_stack_is_proven_whole_and_taken_apart_if_time_is_left(seconds, kept):
    trials = KnownTrials(
        product(sdpa=1.5, native_gelu=1.3, channels_last=0.8), seconds_left=seconds
    )
    trials.pace = Pace(45, 45, 0.01)
    search = searched(trials, ["sdpa", "native_gelu", "channels_last"])
    assert [kind for kind, *_ in trials.asked[:3]] == ["check", "screen", "confirm"]
    assert len(search.best.rules) == kept


def test_a_group_is_not_bisected_for_a_fault_of_the_original():
    trials = KnownTrials(product(), broken=["sdpa"])
    trials.baseline = lambda: Trial(failure=CRASHED if trials.checks else None)
    search = searched(trials, ["sdpa", "native_gelu", "native_silu"])
    assert (trials.checks, len(search.rejected)) == (1, 3)


def test_the_default_budget_follows_the_start_and_the_step():
    budgets = [Pace(start, start, step).default_budget_s for start, step in PACES]
    assert budgets == sorted(set(budgets))
    assert (budgets[0], budgets[-1]) == (300, 3600)
