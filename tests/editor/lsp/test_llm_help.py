"""An LLM's help on a hot line, and what the user is asked before it."""

import json
import subprocess

import pytest

from llm_cases import FEATURES, RIGHT, SCRIPT, VECTORIZED, rewrite
from llm_loopback import Loopback
from support import FEW_STEPS, PROFINE, TRACES

NAME, HOT_LINE = "misplaced_blame.py", 18


@pytest.fixture
def server():
    server = Loopback()
    yield server
    server.close()


def choice(server):
    return {"provider": "local", "model": "tiny", "base_url": f"{server.url}/local/v1"}


async def help_on_the_hot_line(editor, **options):
    editor.project.copy_example(NAME)
    editor.project.record("import-trace", TRACES / "misplaced_blame.json.gz")
    await editor.start({"rich_client": True, **options})
    await editor.show(NAME)
    assert not any("AI" in action.title for action in await editor.actions(NAME, HOT_LINE + 1))
    explain, rewriting = (await editor.actions(NAME, HOT_LINE))[-2:]
    assert (explain.title, rewriting.title) == (
        "Explain this bottleneck",
        "Rewrite with AI and benchmark",
    )
    return explain.command, rewriting.command


async def test_without_a_provider_it_says_to_choose_one(editor):
    for command in await help_on_the_hot_line(editor):
        assert "Choose a provider" in (await editor.click(command))["message"]


async def test_a_request_is_sent_only_once_it_is_approved(editor, server):
    explain, _ = await help_on_the_hot_line(editor, llm=choice(server), show_prompts=True)
    server.will_say({"summary": "See [this](command:evil).", "notes": []})
    editor.buttons = ["Show Request"]
    await editor.click(explain)
    assert server.requests == []

    editor.buttons = ["Send"]
    await editor.click(explain)
    assert server.prompts[0] in editor.shown_texts["request.txt"]
    assert "Written by tiny" in editor.shown_texts["explanation.md"]
    assert "](" not in editor.shown_texts["explanation.md"]


async def test_an_edit_that_is_skipped_never_runs(editor, server):
    _, rewriting = await help_on_the_hot_line(editor, llm=choice(server))
    server.will_say(
        rewrite("    hidden = x.mm(heavy)\n", "    hidden = x @ heavy\n", NAME, HOT_LINE)
    )
    editor.buttons = ["Skip"]
    result = await editor.click(rewriting)
    assert "x.mm(heavy)" in editor.diffs[0].files[0].after
    assert (result["record"]["accepted"], result["record"]["benchmark"]) == ([], None)
    assert editor.edits == []

    await editor.until(lambda: editor.questions[-1].actions[0].title == "Try Again")
    editor.buttons = ["Skip"]
    await editor.click(rewriting)
    assert len(server.prompts) == 1  # the answer was cached
    await editor.execute("rewrite", NAME, line=HOT_LINE, fresh=True)
    assert len(server.prompts) == 2


@pytest.mark.slow
async def test_an_edit_is_shown_measured_and_then_offered(editor, project, server):
    project.write("train.py", SCRIPT)
    project.write("features.py", FEATURES)
    project.record("profile", "train.py", *FEW_STEPS)
    await editor.start({"rich_client": True, "llm": choice(server), "steps": 8, "warmup": 2})
    await editor.show("features.py")
    server.will_say(RIGHT)
    editor.buttons = ["Run and Benchmark", "Apply"]
    result = await editor.execute("rewrite", "features.py", line=7)
    assert result["record"]["benchmark"]["verdict"] == "faster", result["message"]
    await editor.until(lambda: editor.edits)
    assert editor.applied("features.py", *editor.edits).endswith(VECTORIZED)


def test_a_failed_request_does_not_log_the_key():
    options = {"llm": {"provider": "local", "api_key": "key-of-this-test"}}
    params = {"capabilities": {}, "rootUri": "file://[", "initializationOptions": options}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params})
    message = f"Content-Length: {len(body)}\r\n\r\n{body}"
    ended = subprocess.run([PROFINE, "serve"], input=message, capture_output=True, text=True)
    assert "Traceback" in ended.stderr
    assert "key-of-this-test" not in ended.stdout + ended.stderr
