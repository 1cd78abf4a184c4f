"""Each result, link and button belongs to one script and one run."""

import json
import os
import re
from urllib.parse import unquote

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams

from profine_ls.lsp.advice import for_the_editor
from support import quick_script

SLOW = quick_script(
    imports="import numpy as np",
    setup="rows = [np.ones(150_000, dtype=np.float32) for _ in range(2)]",
    step="torch.tensor(rows)",
)
SHORT = {"steps": 8, "warmup": 2}
WINDOW = types.WindowClientCapabilities(
    show_document=types.ShowDocumentClientCapabilities(support=True), work_done_progress=True
)


async def asked(editor, text):
    await editor.until(lambda: any(text in question.message for question in editor.questions))
    return [item.title for q in editor.questions if text in q.message for item in q.actions]


@pytest.mark.slow
async def test_a_proven_result_outlives_work_on_another_script(editor):
    editor.project.write("pyproject.toml", "[tool.profine]\nselect = ['tensor_from_arrays']")
    editor.project.write("first.py", SLOW)
    editor.project.write("second.py", f"print('started')\n{SLOW}")
    await editor.start(SHORT, window=WINDOW)
    proof = (await editor.execute("optimize", "first.py"))["record"]["benchmark"]
    assert proof["verdict"] == "faster"
    with pytest.raises(JsonRpcInvalidParams, match="no report for this file"):
        await editor.execute("report", "second.py")

    for stage in ("Profiling", "Checking"):
        running = editor.execute("optimize", "second.py", token=stage)
        editor.client.progress_reports[stage] = reports = []
        await editor.until(lambda s=stage, r=reports: any(s in (each.message or "") for each in r))
        editor.client.window_work_done_progress_cancel(types.WorkDoneProgressCancelParams(stage))
        assert (await running)["status"] == "cancelled"
    assert any("cancelled before" in said.message for said in editor.client.messages)

    first, second = [await editor.execute("overview", name) for name in ("first.py", "second.py")]
    assert first["suggestions"][0]["fix"] == {"optimized": True}
    assert [row["kind"] for row in first["runs"]] == ["benchmark", "profile"]
    assert [row["kind"] for row in second["runs"]] == ["profile"]
    assert "Faster" not in (await editor.execute("report", "second.py"))["html"]
    page = (await editor.execute("report", "first.py", runs=[proof["run_id"]]))["html"]
    assert "Faster" in page and "Hot lines" in page
    await editor.execute("applyFix", "first.py", fix={"optimized": True})
    assert "np.array(rows)" in editor.applied("first.py", *editor.edits)


async def test_links_and_marks_follow_the_code(editor):
    editor.project.write("train.py", SLOW)
    _, line = editor.project.place_of("train.py", "tensor(rows)")
    await editor.start(SHORT, window=WINDOW)
    await editor.show("train.py")
    run = (await editor.execute("profile", "train.py"))["record"]["run_id"]
    await editor.show("train.py", f"\n\n\n{SLOW}")
    page = (await editor.execute("report", "train.py"))["html"]
    _, linked, profiled = json.loads(unquote(re.search(r'openLine\?([^"]+)', page)[1]))
    assert (linked, profiled) == (line, {"runs": [run], "line": line})

    await editor.show("train.py", f"raise KeyError('--steps')\n{SLOW}")
    assert await editor.execute("locate", "train.py", **profiled) == line + 1
    assert "KeyError: '--steps'" in (await editor.execute("benchmark", "train.py"))["message"]
    marks = editor.client.diagnostics
    await editor.until(lambda: any(d.code == "crash" for d in marks[editor.uri("train.py")]))


async def test_errors_offer_the_editors_own_way_out(editor):
    editor.project.write("train.py", "raise SystemExit('unknown argument')")
    net = "import torch\nclass Net(torch.nn.Linear):\n    def __init__(self, width): ...\n"
    editor.project.write("net.py", net)
    await editor.start({"rich_client": True}, window=WINDOW)
    await editor.execute("profile", "train.py")
    assert "Change Run Options" in await asked(editor, "unknown argument")
    result = await editor.execute("profileModule", "net.py", name="Net")
    assert "--init" not in result["message"]
    assert "Profile the Script First" in await asked(editor, "needs the arguments")


async def test_a_rules_link_opens_its_section_and_stdin_is_free_for_libraries(editor):
    await editor.start()
    (finding, *_) = await editor.show("train.py", SLOW)
    page, line = re.fullmatch(r"file://(.+)#L(\d+)", finding.code_description.href).groups()
    with open(page, encoding="utf-8") as rules:
        assert rules.read().splitlines()[int(line) - 1] == f"### {finding.code}"
    assert os.readlink(f"/proc/{editor.client._server.pid}/fd/0") == os.devnull


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Raise --timeout.", "Raise the setting `profine.timeout`."),
        ("give --init a=... --init b=...", "give `init` in its file in profine_config/targets"),
        ("name it with --step-line.", "name it with `step_line` in [tool.profine]."),
        ("`profine sandboxes --stop` ends it", "`profine sandboxes --stop` ends it"),
    ],
)
def test_flags_become_settings(message, shown):
    assert for_the_editor(message) == shown
