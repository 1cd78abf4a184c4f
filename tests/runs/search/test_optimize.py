"""The gains here are large and come from sleeping or from Python, so load cannot reverse them."""

import json
import re
import time
from dataclasses import replace

import pytest

from profine_ls.context import UserInterface
from profine_ls.edits.stack import Stack
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.measure.versions import current_version
from profine_ls.probe.wire.jobs import SLOW_START_S
from profine_ls.search.journal import Journal
from profine_ls.search.options import SearchOptions
from profine_ls.search.trials import Trials
from profine_ls.settings.project import RunSettings
from profine_ls.stages.optimize import optimize
from support import contents_of, quick_script

SHORT = ("--steps", 14, "--warmup", 2)


def select(project, *rules):
    project.write("pyproject.toml", f"[tool.profine]\ndollars_per_hour = 2\nselect = {list(rules)}")


def test_optimize_keeps_a_proven_edit_and_applies_it(project):
    select(project, "tensor_from_arrays")
    project.copy_example("starved_cnn.py")
    project.write(
        "starved_cnn.py", project.read("starved_cnn.py").replace("(48, 16, 8)", "(96, 8, 2)")
    )
    before = contents_of(project.root)
    record = project.record("run-all", "starved_cnn.py", "--apply", *SHORT)
    assert [edit["rule"] for edit in record["accepted"]] == ["tensor_from_arrays"]
    benchmark = record["benchmark"]
    assert (benchmark["verdict"], benchmark["equivalence"]["status"]) == ("faster", "same")
    assert 1 < benchmark["speedup"]["low"] < benchmark["speedup"]["estimate"]
    assert benchmark["interleaving"] == "blocks"
    payoff, saved_ms = (
        benchmark["payoff"],
        benchmark["baseline"]["step_ms"]["mean"] - benchmark["candidate"]["step_ms"]["mean"],
    )
    assert payoff["total_steps"] == 200_000 // 8
    assert payoff["hours_saved"] == pytest.approx(
        (25_000 * saved_ms - payoff["extra_startup_ms"]) / 3.6e6
    )
    assert payoff["dollars_saved"] == pytest.approx(2 * payoff["hours_saved"])
    edited = project.read("profine_output/edit/edited_train.py").encode()
    assert contents_of(project.root) == {**before, "starved_cnn.py": edited}
    assert b"torch.tensor(np.array(planes))" in edited
    report = project.record("report")
    assert report["verdict"].startswith("Faster: ")
    assert all(
        f"<h2>{title}" in project.read(report["html"]) for title in ("Edits", "Losses", "Hot lines")
    )
    assert "+        image = torch.tensor(np.array(planes))" in project.read(report["markdown"])
    for path in (project.root / "profine_output").glob("*/*.json"):
        assert json.loads(path.read_text())["schema_version"] == 1


SLOW_BATCH = """
    import gc, time
    import numpy as np
    gc.callbacks.append(lambda phase, info: info["generation"] == 2 and time.sleep(0.05))
    def batch():
        time.sleep(0.04)  # a floor that load cannot move
        rows = [np.ones(100_000) for _ in range(2)]
        return torch.tensor(rows)
"""


def sabotaged(failure):
    """The script is fine until the fix makes it call np.array."""
    return f"""{SLOW_BATCH}
    import sys
    def array(*given, real=np.array, **named):
        return {failure} if sys._getframe(1).f_code is batch.__code__ else real(*given, **named)
    np.array = array
    """


@pytest.mark.slow
def test_the_search_goes_on_after_a_candidate_runs_out_of_memory(project):
    select(project, "tensor_from_arrays", "empty_cache_in_step", "gc_in_step", "anomaly_detection")
    setup = sabotaged("torch.empty(2**50)")
    script = quick_script(setup=setup, step="batch()\ntorch.cuda.empty_cache()\ngc.collect()")
    project.write("train.py", script + "torch.autograd.set_detect_anomaly(True)\n")
    project.write("profine_config/catalog.yaml", "anomaly_detection: {relieves: []}")
    before = contents_of(project.root)
    record = project.record("optimize", "train.py", "--steps", 8)
    rejected = {edit["rule"]: edit for edit in record["rejected"]}
    assert "allocate memory" in rejected["tensor_from_arrays"]["reason"]
    assert "only on a GPU" in rejected["empty_cache_in_step"]["reason"]
    assert rejected["anomaly_detection"]["unverified"]
    assert [edit["rule"] for edit in record["accepted"]] == ["gc_in_step"]
    assert contents_of(project.root) == before


def test_a_candidate_that_hangs_is_rejected(project):
    setup = sabotaged("time.sleep(900)")
    project.write("train.py", quick_script(setup=setup, step="batch()"))
    context = project.context
    original = Stack(current_version(context, "train.py"))
    with open_launcher(context, "train.py", RunSettings()) as launcher:
        trials = Trials(
            launcher, Journal(context.store), original, SearchOptions(), time.monotonic()
        )
        trials.baseline()
        with launcher.limited_to(3):
            trial = trials.check(original.extended(context, "tensor_from_arrays"))
    assert trial.failure.code == "hung"


class Canceller(UserInterface):
    """Cancels when the script is being profiled again, and notes what it is told."""

    def __init__(self, context, is_confirmed):
        self.context, self.is_confirmed, self.messages = context, is_confirmed, []
        self.shown = None

    def proven(self, summary, patch):
        self.is_confirmed, self.shown = True, (summary, patch.read_text())

    def progress(self, message):
        self.messages.append(message)
        if "Profiling" in message and self.is_confirmed:
            self.context.cancel.set()


@pytest.mark.slow
def test_a_cancelled_search_keeps_its_result_and_resumes(project):
    select(project, "tensor_from_arrays", "native_silu")
    setup = SLOW_BATCH.replace("100_000", "400_000")
    project.write("train.py", quick_script(setup=setup, step="batch()\nloss * loss.sigmoid()"))

    def run(is_confirmed):
        context = project.context
        ui = Canceller(context, is_confirmed)
        result = optimize(
            replace(context, ui=ui), "train.py", RunSettings(steps=8), SearchOptions()
        )
        return result.record, ui

    first, ui = run(is_confirmed=False)
    assert (first.ending, first.benchmark.verdict) == ("cancelled", "faster")
    assert [edit.rule for edit in first.accepted] == ["tensor_from_arrays"]
    assert ui.shown[0].startswith(f"Proven so far: {first.benchmark.speedup.estimate:.2f}×")
    assert ui.shown[1] == first.diff
    assert re.fullmatch(
        r"Trying “Stack the arrays.*”: timing both versions, pair 1, .*; \d+ s left",
        next(m for m in ui.messages if "pair 1" in m),
    )
    second, ui = run(is_confirmed=True)
    assert second.resumed
    assert not any(re.search("(?i)timing (both|what)", message) for message in ui.messages)
    assert second.benchmark.speedup == first.benchmark.speedup


@pytest.mark.parametrize("start_s", [0, SLOW_START_S])
def test_without_a_budget_nothing_is_tried(project, start_s):
    select(project, "tensor_from_arrays")
    start = f"import time; time.sleep({start_s})"
    project.write("train.py", quick_script(imports=start, setup=SLOW_BATCH, step="batch()"))
    record = project.record("optimize", "train.py", "--budget", 0, "--apply", "--steps", 8)
    assert (record["ending"], record["accepted"], record["benchmark"]) == ("budget", [], None)
    assert "budget" in record["rejected"][0]["reason"]
    assert record["needed_budget_s"] > 0


@pytest.mark.slow
def test_the_memory_goal_keeps_a_slower_edit_that_saves_memory(project):
    select(project, "gradient_checkpointing")
    deep = """
        class Deep(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.layers = torch.nn.ModuleList(Wide() for _ in range(8))
            def forward(self, x):
                for layer in self.layers:
                    x = layer(x)
                return x
        class Wide(torch.nn.Linear):
            def __init__(self):
                super().__init__(4, 4)
            def forward(self, x):
                return super().forward(x).repeat(270_000, 1).square().view(-1, 8, 4).mean(0)
        model = Deep()
    """
    project.write("train.py", quick_script(setup=deep))
    record = project.record("optimize", "train.py", "--goal", "memory", "--steps", 4, "--warmup", 1)
    assert [edit["rule"] for edit in record["accepted"]] == ["gradient_checkpointing"], record[
        "rejected"
    ]
    assert record["benchmark"]["memory_ratio"] < 0.9


def test_a_faster_but_wrong_script_is_incorrect(project):
    project.write("train.py", quick_script(imports="import time", step="time.sleep(0.02)"))
    project.write("fast.py", quick_script().replace("randn(8, 4)", "randn(4, 4)"))
    record = project.record("benchmark", "train.py", "--optimized", "fast.py", "--steps", 8)
    assert (record["verdict"], record["equivalence"]["status"]) == ("incorrect", "different")
    assert (record["speedup"], record["pairs"], record["baseline"]["step_ms"]) == (None, 0, None)
    assert "8 samples in a step became 4" in record["equivalence"]["reasons"][0]


RECOMPUTES = """
    import argparse, time
    from torch.utils.checkpoint import checkpoint

    parser = argparse.ArgumentParser()
    parser.add_argument("--checkpointing", action="store_true")
    parser.add_argument("--name")
    args = parser.parse_args()

    def block(x):
        time.sleep(0.02)
        return x.tanh()
"""


@pytest.mark.slow
def test_optimize_changes_an_argument_and_benchmark_repeats_it(project):
    select(project, "no_checkpointing")
    step = (
        "h = model(torch.ones(1, model.in_features))\n"
        "if args.checkpointing:\n    h = checkpoint(block, h, use_reentrant=False)\n"
        "else:\n    h = block(h)\nh.sum().backward()"
    )
    project.write("train.py", quick_script(imports=RECOMPUTES, step=step))
    before, given = contents_of(project.root), ("--", "--checkpointing", "--name", "a b")
    record = project.record("optimize", "train.py", "--apply", *SHORT, *given)
    assert (record["arguments"], record["diff"]) == (["--name", "a b"], "")
    assert record["benchmark"]["verdict"] == "faster"
    assert contents_of(project.root) == before
    again = project.record("benchmark", "train.py", *SHORT, "--budget", 1)
    assert again["candidate"]["name"] == "with no_checkpointing, with --name 'a b'"
    assert again["speedup"]["estimate"] > 1


@pytest.mark.slow
def test_a_crash_that_the_original_has_too_is_not_blamed_on_the_edit(project):
    select(project, "gc_in_step")
    step = "gc.collect()\nassert step < 9 or not os.path.exists('broken')"
    project.write("train.py", quick_script(imports="import gc, os", step=step))
    project.record("profile", "train.py", *SHORT)
    project.write("broken", "")
    record = project.record("optimize", "train.py", *SHORT)
    (rejected,) = record["rejected"]
    assert (rejected["cause"]["code"], rejected["unverified"]) == ("crashed_without_it", True)
