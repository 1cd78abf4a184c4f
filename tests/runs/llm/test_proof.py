"""An LLM's edits against real runs."""

import io
import math
from dataclasses import replace

import pytest

from llm_cases import (
    DECLINED,
    FEATURES,
    HOT_LINE,
    LOOP,
    NO_RULES,
    RIGHT,
    SCRIPT,
    VECTORIZED,
    WRONG,
    rewrite,
    together,
)
from llm_loopback import INPUT_TOKENS, error
from profine_ls.context import UserInterface
from profine_ls.records.base import Location
from profine_ls.search.options import SearchOptions
from profine_ls.settings.llm import llm_settings
from profine_ls.settings.project import RunSettings
from profine_ls.stages.rewrite import rewrite_line
from support import FEW_STEPS, contents_of, quick_script

ONE_EDIT = ("--run-unseen", "--llm", "edits=1", *FEW_STEPS)


class Reviewer(UserInterface):
    def __init__(self, agrees):
        self.agrees, self.proposals, self.runs = agrees, [], 0

    def progress(self, message):
        self.runs += "starting" in message and "Capturing" not in message

    def review_edit(self, proposal):
        self.proposals.append((proposal, self.runs))
        return self.agrees


def rewritten(project, reviewer, provider="anthropic", **settings):
    context = replace(project.context, ui=reviewer, llm=llm_settings(provider=provider, **settings))
    place, steps = Location(file="features.py", line=7), RunSettings(steps=8, warmup=2)
    return rewrite_line(context, "train.py", place, steps, SearchOptions())


def test_optimize_refuses_then_rejects_then_keeps_the_repair(profiled, server, monkeypatch):
    # The verdict is wanted here, and not the further runs that narrow its interval.
    monkeypatch.setattr("profine_ls.measure.comparer._VAGUE_MARGIN", math.inf)
    profiled.write("pyproject.toml", NO_RULES)
    outside = profiled.write("../outside.py", FEATURES)
    before = contents_of(profiled.root)
    server.will_say(rewrite("    return signal\n", file="../outside.py"), WRONG, RIGHT)
    record = profiled.record("optimize", "train.py", "--provider", "openai", "--apply", *ONE_EDIT)

    refused, wrong, right = (attempt["failure"] for attempt in record["llm_attempts"])
    assert "'../outside.py' is not one of the project's files that were sent" in refused
    assert wrong.startswith("it trains differently")
    assert right is None
    assert refused in server.prompts[1]
    assert wrong in server.prompts[2] and "the result differs in" in wrong
    assert "signal: float32 tensor [24000] on cpu, from " in server.prompts[0]
    assert not any("it begins" in prompt or "(it was" in prompt for prompt in server.prompts)
    (kept,) = record["accepted"]
    assert (kept["rule"], kept["edit_class"]) == (f"llm:{HOT_LINE}", "reordered_arithmetic")
    benchmark = record["benchmark"]
    assert (benchmark["verdict"], benchmark["equivalence"]["status"]) == ("faster", "same")
    assert kept["gain"] == benchmark["speedup"]["estimate"] > 2
    assert (record["llm"]["requests"], record["llm"]["input_tokens"]) == (3, 3 * INPUT_TOKENS)
    edited = FEATURES.replace(LOOP, VECTORIZED).encode()
    assert contents_of(profiled.root) == {**before, "features.py": edited}
    assert outside.read_text() == FEATURES
    assert "(written by an LLM)" in profiled.read(profiled.record("report")["html"])


def test_the_fastest_right_draft_is_kept_without_what_does_not_pay(profiled, server):
    slow = rewrite(
        LOOP.replace("sum(values[:end])", "sum(values[:end // 2], sum(values[end // 2 : end]))")
    )
    idle = rewrite("import torch\n\nUNUSED = 1\n", "import torch\n", line=1)
    padded = rewrite(VECTORIZED)
    padded["candidates"][0]["replacements"] += idle["candidates"][0]["replacements"]
    server.will_say(together(WRONG, slow, padded))
    result = rewritten(profiled, Reviewer(agrees=True), samples=True)
    assert result.edited["features.py"].text == FEATURES.replace(LOOP, VECTORIZED)
    assert [attempt.failure is None for attempt in result.record.llm_attempts] == [0, 0, 1]
    assert len(server.requests) == 1 and "it begins [" in server.prompts[0]


@pytest.mark.slow
def test_a_wrong_edit_that_is_never_repaired_is_left_out(profiled, server):
    server.will_say(*[WRONG] * 9)
    reviewer = Reviewer(agrees=True)
    result = rewritten(profiled, reviewer)
    (rejected,) = result.record.rejected
    assert (rejected.verdict, result.edited, result.record.benchmark) == ("incorrect", {}, None)
    assert "it trains differently" in server.prompts[1]
    assert (len(server.requests), len(reviewer.proposals)) == (3, 1)


@pytest.mark.slow
def test_one_line_is_shown_before_each_run_and_repaired(profiled, server):
    before, reviewer = contents_of(profiled.root), Reviewer(agrees=True)
    server.will_say(WRONG, RIGHT)
    result = rewritten(profiled, reviewer)
    (first, runs_before), (second, _) = reviewer.proposals
    assert runs_before == 0
    assert "/ len(signal)\n" in first.diff
    assert "it trains differently" in server.prompts[1]
    assert result.record.benchmark.verdict == "faster"
    assert result.edited == second.edited
    assert result.originals["features.py"].text == FEATURES
    assert contents_of(profiled.root) == before


def test_an_edit_that_is_not_approved_is_not_run(profiled, server):
    server.will_say(RIGHT)
    reviewer = Reviewer(agrees=False)
    result = rewritten(profiled, reviewer)
    assert (reviewer.runs, result.edited, len(server.requests)) == (0, {}, 1)
    assert "not approved" in result.record.rejected[0].reason


def test_without_a_terminal_an_edit_is_shown_and_not_run(profiled, server, provider):
    server.will_say(rewrite(f"    import math\n{VECTORIZED}"))
    result = profiled.profine("optimize", "train.py", "--line", HOT_LINE, "--yes", *provider)
    assert "+    import math" in result.err
    assert "New imports: math." in result.err
    assert "--run-unseen" in result.err
    assert "Checking" not in result.err
    assert "not approved, so it was not run" in result.out


@pytest.mark.parametrize(("typed", "requests"), [("n\n", 0), ("y\nn\n", 1)])
def test_a_terminal_asks_before_sending_and_running(profiled, server, monkeypatch, typed, requests):
    keyboard = io.StringIO(typed)
    keyboard.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", keyboard)
    server.will_say(RIGHT)
    flags = ("--line", HOT_LINE, "--provider", "openai", "--show-prompts")
    record = profiled.record("optimize", "train.py", *flags)
    assert "not approved" in record["rejected"][0]["reason"]
    assert (len(server.requests), keyboard.read()) == (requests, "")


@pytest.mark.slow
def test_what_the_first_steps_cannot_show_is_not_accepted(profiled, server):
    hidden = f"    if len(signal) < 100:\n        return signal\n{VECTORIZED}"
    shorter = rewrite("for step in range(50):", "for step in range(10_000):", "train.py")
    shorter["candidates"][0]["replacements"] += RIGHT["candidates"][0]["replacements"]
    server.will_say(rewrite(hidden), shorter, rewrite("    return missing(signal)\n"), DECLINED)
    record = rewritten(profiled, Reviewer(agrees=True), repairs=3).record
    untested, shortened, crashed = (attempt.failure for attempt in record.llm_attempts)
    assert "features.py:6 did not run" in untested
    assert "10,000 planned steps became 50" in shortened
    assert "NameError" in crashed
    assert record.accepted == []
    assert record.rejected[0].reason.endswith('then the LLM declined: "I see no safe gain."')


@pytest.fixture
def with_a_rules_finding(project):
    project.write("pyproject.toml", "[tool.profine]\nselect = ['gc_in_step']")
    project.write("train.py", f"import gc\n{SCRIPT}    gc.collect()\n")
    project.write("features.py", FEATURES)
    return project


@pytest.mark.slow
def test_optimize_stacks_the_llms_edit_on_the_rules(with_a_rules_finding, server):
    server.will_say(RIGHT)
    flags = ("--provider", "anthropic", *ONE_EDIT)
    record = with_a_rules_finding.record("optimize", "train.py", *flags)
    assert [edit["rule"] for edit in record["accepted"]] == ["gc_in_step", f"llm:{HOT_LINE}"]
    again = with_a_rules_finding.record("benchmark", "train.py", *FEW_STEPS)
    assert again["verdict"] == "faster"


@pytest.mark.slow
def test_the_rules_edits_arrive_when_the_llm_fails(with_a_rules_finding, server):
    server.will_say(*[error(429, "Slow down")] * 3)
    flags = ("--provider", "openai", "--run-unseen", *FEW_STEPS)
    record = with_a_rules_finding.record("optimize", "train.py", *flags)
    assert [edit["rule"] for edit in record["accepted"]] == ["gc_in_step"]
    assert "limiting the rate" in record["rejected"][0]["reason"]
    assert len(server.requests) == 3


@pytest.mark.slow
def test_optimize_has_advice_written(project, server):
    loop = (
        "    out = torch.zeros(len(signal) // 100)\n"
        "    for i in range(len(out)):\n"
        "        out[i] = signal[: 100 * i + 100].mean()\n"
        "    return out\n"
    )
    project.write("pyproject.toml", "[tool.profine]\nselect = ['element_loop']")
    project.write("train.py", SCRIPT)
    project.write("features.py", FEATURES.replace(LOOP, loop))
    server.will_say(rewrite(VECTORIZED, loop), *[DECLINED] * 2)
    flags = ("--provider", "anthropic", "--run-unseen", "--steps", 40, "--warmup", 2)
    record = project.record("optimize", "train.py", *flags)
    assert "Work on the whole tensor" in server.prompts[0]
    assert [edit["rule"] for edit in record["accepted"]] == ["element_loop"]


@pytest.mark.slow
def test_a_looser_edit_in_the_stack_hides_no_mistake(with_a_rules_finding, server):
    project = with_a_rules_finding
    project.write("profine_config/catalog.yaml", "gc_in_step: {edit_class: reduced_precision}")
    server.will_say(rewrite(VECTORIZED.replace("return", "return 1.01 *")), DECLINED)
    record = project.record("optimize", "train.py", "--provider", "openai", *ONE_EDIT)
    assert [edit["rule"] for edit in record["accepted"]] == ["gc_in_step"]
    assert record["llm_attempts"][0]["failure"].startswith("it trains differently")


@pytest.mark.slow
def test_a_missing_key_is_reported_before_the_search(profiled, server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    profiled.write("pyproject.toml", NO_RULES)
    result = profiled.profine("optimize", "train.py", "--provider", "openai", *FEW_STEPS)
    assert result.err.startswith("The LLM will not be able to help: there is no API key")
    assert (result.code, "Checking" in result.err, server.requests) == (0, False, [])


@pytest.mark.slow
def test_preferences_keep_a_rule_from_being_tried(project, server):
    project.write("pyproject.toml", "[tool.profine]\nselect = ['gc_in_step']")
    project.write("train.py", quick_script(setup="import gc", step="gc.collect()"))
    project.write("prefs.md", "Leave garbage collection alone.")
    ruled_out = {"rule": "gc_in_step", "reason": "You said so.", "against_preferences": True}
    server.will_say({"ranking": [ruled_out]})
    flags = ("--provider", "openai", "--prefs", "prefs.md", "--llm", "edits=1", *FEW_STEPS)
    record = project.record("optimize", "train.py", *flags)
    assert "Leave garbage collection alone." in server.prompts[0]
    left_out = {edit["rule"]: edit for edit in record["rejected"]}["gc_in_step"]
    assert (left_out["cause"]["code"], left_out["was_tried"]) == ("against_preferences", False)
