"""Measured costs in the code and in the side view, from traces that a GPU recorded."""

import json
import re
from urllib.parse import unquote

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams

from profine_ls.lsp.names import command_link
from support import TRACES, quick_script

RICH = {"rich_client": True}


def imported(project, name):
    project.copy_example(name if name == "char_lm" else f"{name}.py")
    return project.record("import-trace", TRACES / f"{name}.json.gz")


async def test_costs_follow_their_lines_and_go_stale(editor):
    imported(editor.project, "char_lm")
    await editor.start(RICH)
    by_code = {found.code: found for found in await editor.show("model.py")}
    assert by_code["sdpa"].severity == types.DiagnosticSeverity.Warning
    assert by_code["create_on_device"].severity == types.DiagnosticSeverity.Hint
    assert "hot_line" not in by_code  # the heat says as much
    hover, hints = await editor.hover("model.py", 41), await editor.hints("model.py")
    assert re.search(r"Forward [\d.]+ ms · Backward [\d.]+ ms · Host .* Device 6.14 ms", hover)
    assert re.fullmatch(r"[\d.]+ ms · 12%", hints[41])
    assert editor.heat[editor.uri("model.py")].keys() == hints.keys()

    text = "# new\n" + editor.texts["model.py"].replace(
        "self.down(hidden)", "self.down(hidden * 2)"
    )
    await editor.show("model.py", text)
    assert "Device 6.14 ms" in await editor.hover("model.py", 42)
    assert "Changed since the profile" in await editor.hover("model.py", 43)
    expected = {line + 1: label for line, label in hints.items()} | {43: f"stale: {hints[42]}"}
    assert await editor.hints("model.py") == expected
    assert [line for line, mark in editor.heat[editor.uri("model.py")].items() if mark.stale] == [
        43
    ]

    await editor.show("model.py", text.replace("return x + self.down(hidden * 2)", "pass"))
    assert 43 not in await editor.hints("model.py")


@pytest.mark.parametrize("options", [RICH, None])
async def test_a_waiting_line_links_to_what_it_waits_for(editor, options):
    imported(editor.project, "misplaced_blame")
    await editor.start(options)
    name = "misplaced_blame.py"
    await editor.show(name, "\n" + editor.project.read(name))
    assert (await editor.hints(name))[25].endswith("waits 9.35 ms")
    hover = await editor.hover(name, 25)
    address = re.search(r"It waits for \[misplaced\\_blame.py\\:19\]\((.*?)\)", hover)[1]
    uri = editor.uri(name)
    rich = f"command:profine.openLine?{json.dumps([uri, 19])}"
    assert unquote(address) == (rich if options else f"{uri}#L19")


async def test_a_finding_gives_its_cost_to_a_client_that_draws_no_heat(editor):
    imported(editor.project, "char_lm")
    await editor.start()
    by_code = {found.code: found for found in await editor.show("model.py")}
    assert "Measured" in by_code["sdpa"].message


async def test_a_hover_links_to_its_fix(editor):
    imported(editor.project, "char_lm")
    await editor.start(RICH)
    await editor.show("model.py")
    _, line = editor.project.place_of("model.py", "weights @ v")
    hover = await editor.hover("model.py", line)
    assert "[Apply]" not in hover  # the fix changes the rounding
    name, query = re.search(r"\[Preview\]\(command:(.*?)\?(.*?)\)", hover).groups()
    editor.buttons = ["Apply"]
    await editor.click(types.Command("", name, arguments=json.loads(unquote(query))))
    await editor.until(lambda: editor.edits)
    assert "scaled_dot_product_attention" in editor.applied("model.py", *editor.edits)


async def test_the_overview_of_an_imported_file_is_its_scripts(editor):
    profile = imported(editor.project, "char_lm")
    await editor.start()
    found = await editor.show("model.py", "\n" + editor.project.read("model.py"))
    assert [mark.range.start.line + 1 for mark in found if mark.code == "hot_line"] == [42]
    overview = await editor.execute("overview", "model.py")
    assert overview["script"] == "train.py"
    top, best = overview["bottlenecks"][0], overview["suggestions"][0]
    assert (top["uri"], top["line"], top["stale"]) == (editor.uri("model.py"), 42, False)
    assert best["fix"] == {"rule": "sdpa"}
    assert [row["run"] for row in overview["runs"]] == [profile["run_id"]]

    await editor.show("train.py")
    assert (await editor.lenses("train.py"))[
        -1
    ].command.title == "Last trace: 58.9 ms a traced step"


async def test_two_runs_are_compared_line_by_line(editor, project):
    first = imported(project, "misplaced_blame")["run_id"]
    text = project.read("misplaced_blame.py")
    project.write("misplaced_blame.py", text.replace("x @ heavy", "x @ heavy  # <b>bold</b>"))
    second = project.record("import-trace", TRACES / "misplaced_blame.json.gz")["run_id"]
    await editor.start()

    answer = await editor.execute("compare", "misplaced_blame.py", runs=[second, first])
    record = answer["record"]
    assert (record["before"]["run"]["id"], record["after"]["run"]["id"]) == (first, second)
    (changed,) = (line for line in record["lines"] if line["line"] == 18)
    assert changed["before_ms"] == changed["after_ms"] == pytest.approx(18.1, abs=0.1)
    assert "+    hidden = x @ heavy  # <b>" in record["diff"]
    assert "&lt;b&gt;" in answer["html"] and "<b>" not in answer["html"]

    with pytest.raises(JsonRpcInvalidParams, match="no longer stored"):
        await editor.execute("compare", "misplaced_blame.py", runs=[first, "../read"])


def test_a_links_arguments_survive_being_decoded_twice():
    uri = "file:///c%3A/a%20b/caf%C3%A9%25/train.py"
    query = command_link("profine.openLine", uri, {"uri": uri}).partition("?")[2]
    assert json.loads(unquote(unquote(query))) == json.loads(unquote(query)) == [uri, {"uri": uri}]


async def test_a_line_that_is_gone_opens_no_other(editor):
    run = imported(editor.project, "misplaced_blame")["run_id"]
    await editor.start(RICH)
    name = "misplaced_blame.py"
    await editor.show(name, editor.project.read(name).replace("    hidden = x @ heavy", ""))
    top = (await editor.execute("overview", name))["bottlenecks"][0]
    assert (top["label"].split()[1], "line" in top) == ("gone", False)
    assert await editor.execute("locate", name, runs=[run], line=18) is None


async def test_a_hover_gives_the_cost_once_and_a_peak_only_where_it_limits(editor):
    step = "batch = torch.tensor([np.ones(99_000), np.ones(99_000)])"
    editor.project.write("train.py", quick_script(imports="import numpy as np", step=step))
    await editor.start(RICH)
    await editor.execute("profile", "train.py", steps=8)
    (finding,) = (f for f in await editor.show("train.py") if f.code == "tensor_from_arrays")
    hover = await editor.hover("train.py", finding.range.start.line + 1)
    assert (finding.message + hover).count("% of the run") == 1
    assert "peak" not in hover


MODEL = """
    import time
    import torch

    class Block(torch.nn.Linear):
        def __init__(self):
            super().__init__(4, 4)

        def forward(self, x):
            time.sleep(0.02)  # here
            return super().forward(x)
"""


async def test_a_modules_profile_shows_in_its_code(editor):
    editor.project.write("model.py", MODEL)
    editor.project.record("profile", "model.py:Block", "--input", "2,4", "--steps", 6)
    await editor.start(RICH)
    await editor.show("model.py")
    line = editor.project.place_of("model.py", "# here")[1]
    assert re.fullmatch(r"[\d.]+ ms · \d+%", (await editor.hints("model.py"))[line])
    assert "Forward and backward of Block" in await editor.hover("model.py", line)
