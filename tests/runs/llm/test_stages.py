"""The stages that run nothing, through both SDKs."""

import json
from dataclasses import replace

import pytest

from llm_cases import DECLINED, FEATURES, HOT_LINE, NO_RULES, RIGHT, SCRIPT, VECTORIZED, rewrite
from llm_loopback import INPUT_TOKENS, OUTPUT_TOKENS
from profine_ls.assist.explaining import explain_line
from profine_ls.measure.claims import claim_for
from profine_ls.records.base import Location
from profine_ls.report.llm import line_explanation
from profine_ls.settings.llm import llm_settings
from profine_ls.source.text import SourceFile
from profine_ls.stages.benchmark import choose_sides
from support import TRACES, contents_of

OPENAI = ("--provider", "openai")


def part(kind, name, line, file="train.py"):
    return {"kind": kind, "name": name, "file": file, "line": line}


def note(text, line=7, file="features.py"):
    return {"file": file, "line": line, "text": text}


def placing(rule, against=False):
    return {"rule": rule, "reason": f"Because of {rule}.", "against_preferences": against}


def test_read_adds_only_parts_that_are_there(profiled, server, provider):
    real = part("model", "torch.nn.Linear", 4)
    invented = [
        part("optimizer", "AdamW", 10),
        part("loader", "running_means", 99),
        part("model", "Net", 1, "other.py"),
        part("training_loop", "", 4),
    ]
    server.will_say({"parts": [real, real, part("training_loop", "", 5), *invented]})
    record = profiled.record("read", "train.py", *provider)
    assert record["llm_parts"] == [real]
    assert record["training_loops"] == [{"file": "train.py", "line": 5}]
    use = record["llm"]
    assert (use["input_tokens"], use["output_tokens"]) == (INPUT_TOKENS, OUTPUT_TOKENS)
    assert use["dropped_claims"] == len(invented)
    assert "model (says the LLM)" in profiled.profine("read", "train.py", *provider).out


def test_interpret_labels_the_llms_words_and_keeps_none_of_its_figures(profiled, server, provider):
    measured = profiled.record("interpret")
    summary = (
        "Each value gets [bold]its own\x1b[2J operator. A fix gives a 40x speed-up. See line 70."
    )
    notes = [
        note("It loops in Python. That takes 3 ms."),
        note("Slow.", 70),
        note("No.", 1, "a.py"),
    ]
    server.will_say({"summary": summary, "notes": notes})
    report = profiled.record("interpret", *provider)
    assert report["llm_explanation"]["notes"] == [note("It loops in Python.")]
    assert report["llm_explanation"]["summary"].endswith("operator.")
    assert {**report, "llm_explanation": None, "llm": None} == measured
    assert f"- {HOT_LINE}: " in server.prompts[0]
    assert "7|        means.append(" in server.prompts[0]
    shown = profiled.profine("interpret", *provider).out
    assert "not checked by a run\n  Each value gets [bold]its own\ufffd[2J" in shown


def test_one_line_is_explained_where_it_stands_in_an_unsaved_file(profiled, server):
    unsaved = {"features.py": SourceFile("features.py", f"# new\n{FEATURES}")}
    context = profiled.context
    context = replace(
        context, project=context.project.overlaid(unsaved), llm=llm_settings(provider="anthropic")
    )
    server.will_say({"summary": "See ![this](https://example.invalid/a.png).", "notes": []})
    record = explain_line(context, Location(file="features.py", line=8))
    assert "Explain why features.py:8" in server.prompts[0]
    assert record.cost.share == profiled.record("interpret")["bottlenecks"][0]["share"]
    assert r"> See \!\[this\]" in line_explanation(record)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("interpret", "--line", HOT_LINE), "Choose a provider"),
        (("interpret", "--line", "features.py", *OPENAI), "Expected FILE:LINE"),
        (("interpret", "--line", "features.py:2", *OPENAI), "no cost for this line"),
        (("edit", "train.py", "--optimization", HOT_LINE), "Choose a provider"),
        (("edit", "train.py", "--optimization", "features.py:99", *OPENAI), "no cost for this"),
        (("optimize", "train.py", "--line", "../a.py:1", *OPENAI), "outside the project"),
        (("optimize", "train.py", "--line", HOT_LINE, "--goal", "memory", *OPENAI), "for speed"),
        (("read", "train.py", "--prefs", "none.md", *OPENAI), "none.md: Cannot read"),
        (("read", "train.py", "--llm", "provider=local", *OPENAI), "--llm takes KEY=VALUE"),
        (("read", "train.py", "--llm", "repairs=many", *OPENAI), "repairs"),
        (("read", "train.py", "--base-url", "127.0.0.1", *OPENAI), "http or https"),
    ],
)
def test_bad_input_is_named(profiled, server, arguments, cause):
    assert cause in profiled.error(*arguments)
    assert server.requests == []


def test_suggest_reranks_by_preferences_and_edit_follows(project, server, provider):
    project.copy_example("char_lm")
    project.record("import-trace", TRACES / "char_lm.json.gz")
    by_cost = {found["rule"]: found for found in project.record("suggest")["suggestions"]}
    project.write("prefs.md", "# Ours\nKeep the attention {{ as_written }}.")
    ranking = [placing("sdpa", True), placing("turbo_mode"), placing("create_on_device")]
    server.will_say({"ranking": ranking})
    flags = (*provider, "--prefs", "prefs.md")
    ranked = project.record("suggest", *flags)["suggestions"]
    assert "Keep the attention {{ as_written }}." in server.prompts[0]
    assert (ranked[0]["rule"], ranked[0]["rank"]) == ("create_on_device", 1)
    assert ranked[0]["llm_reason"] == "Because of create_on_device."
    assert {f["rule"]: (f["share"], f["rank_by_cost"]) for f in ranked} == {
        rule: (found["share"], found["rank"]) for rule, found in by_cost.items()
    }
    first = project.record("edit", "train.py", "--optimization", 1)
    assert [edit["rule"] for edit in first["applied"]] == ["create_on_device"]
    top = project.record("edit", "train.py", "--top", 3, *flags)
    assert "sdpa" not in [edit["rule"] for edit in top["applied"]]


def test_a_ranking_of_unknown_rules_changes_nothing(profiled, server):
    by_cost = profiled.record("suggest")["suggestions"]
    server.will_say({"ranking": [placing("forward")]})
    report = profiled.record("suggest", *OPENAI)
    assert (report["suggestions"], report["llm"]["dropped_claims"]) == (by_cost, 1)
    assert [(spot["file"], spot["line"]) for spot in report["hot_spots"]] == [("features.py", 7)]


def test_edit_rewrites_a_hot_spot_in_the_file_that_owns_it(profiled, server, provider):
    profiled.write("pyproject.toml", NO_RULES)
    before = contents_of(profiled.root)
    server.will_say(RIGHT)
    manifest = profiled.record("edit", "train.py", *provider)
    (edit,) = manifest["applied"]
    assert (edit["rule"], edit["files"]) == (f"llm:{HOT_LINE}", ["features.py"])
    assert VECTORIZED in profiled.read("profine_output/edit/files/features.py")
    assert contents_of(profiled.root) == before
    sides = choose_sides(profiled.context, "train.py", None, None)
    claim = claim_for("train.py", sides.baseline, sides.candidate, sides.edit_class, sides.edits)
    lines = [sorted(n for _, n in c.in_candidate or c.in_baseline) for c in claim.changes]
    assert lines == [[5], [5], [6], [7], [8]]


def test_edit_writes_advice_and_a_projects_own_entry(project, server, provider):
    joining = "    seen = torch.cat([seen, loss.detach()[None]])\n"
    saving = "    torch.save(model.state_dict(), 'last.pt')\n"
    script = SCRIPT.replace("model =", "seen = torch.zeros(0)\nmodel =") + joining + saving
    project.write("train.py", script)
    project.write("features.py", FEATURES)
    project.write(
        "profine_config/catalog.yaml",
        "team_saver: {title: Use our saver, explanation: Call saver.later., calls: [torch.save]}",
    )
    project.record("profile", "train.py", "--steps", 12)
    server.will_say(
        rewrite("    import saver\n    saver.later(model)\n", saving, "train.py", 13),
        rewrite("    parts.append(loss.detach())\n", joining, "train.py", 12),
    )
    chosen = ("--optimization", "team_saver", "--optimization", "cat_in_loop")
    result = project.profine("edit", "train.py", *chosen, *provider)
    assert "Use our saver. Call saver.later." in server.prompts[0]
    assert "Join the parts once" in server.prompts[1]
    assert "New imports: saver.\n  It drops calls of torch.save" in result.out
    applied = json.loads(project.read("profine_output/edit/change_manifest.json"))["applied"]
    assert [edit["edit_class"] for edit in applied] == ["reordered_arithmetic"] * 2


def test_a_model_may_decline(profiled, server, provider):
    server.will_say(DECLINED)
    manifest = profiled.record("edit", "train.py", "--optimization", HOT_LINE, *provider)
    reason = 'the LLM declined: "I see no safe gain."'
    (skipped,) = manifest["skipped"]
    assert (skipped["rule"], skipped["reason"]) == (f"llm:{HOT_LINE}", reason)
    assert (manifest["applied"], manifest["diff"]) == ([], "")


@pytest.mark.parametrize("path", ["../outside.py", "{outside}", "unsent.py", "link.py", "new.py"])
def test_an_edit_outside_the_files_sent_is_refused(profiled, server, provider, path):
    outside = profiled.write("../outside.py", FEATURES)
    profiled.write("unsent.py", FEATURES)
    (profiled.root / "link.py").symlink_to(outside)
    profiled.write("train.py", f"{SCRIPT}import link\n")
    server.will_say(*[rewrite("    return signal\n", file=path.format(outside=outside))] * 9)
    manifest = profiled.record("edit", "train.py", "--optimization", HOT_LINE, *provider)
    assert "not one of the project's files that were sent" in manifest["skipped"][0]["reason"]
    assert (manifest["files"], outside.read_text()) == ([], FEATURES)
    assert len(server.requests) == 3


def test_a_free_rewrite_may_not_drop_output_or_import_profine(profiled, server):
    profiled.write("train.py", f"{SCRIPT}    print(loss)\n")
    server.will_say(
        rewrite("", "    print(loss)\n", "train.py", 11),
        rewrite("    import profine_ls\n    return signal\n"),
        RIGHT,
    )
    manifest = profiled.record("edit", "train.py", "--optimization", HOT_LINE, *OPENAI)
    assert "it drops a call of print" in server.prompts[2]
    assert "it imports Profine" in server.prompts[2]
    assert manifest["files"] == ["features.py"]


def test_replies_are_cached_by_content(profiled, server):
    server.will_say(*[{"parts": []}] * 4)

    def asked(*flags):
        use = profiled.record("read", "train.py", *OPENAI, *flags)["llm"]
        return use["requests"], use["cached_replies"]

    assert [asked(), asked(), asked("--llm", "cache=off")] == [(1, 0), (0, 1), (1, 0)]
    assert asked("--model", "another") == (1, 0)
    profiled.write("features.py", f"{FEATURES}# changed\n")
    assert asked() == (1, 0)
    assert len(server.requests) == 4
