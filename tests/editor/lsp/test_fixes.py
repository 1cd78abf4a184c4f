"""Preview, Benchmark, then apply, and ignoring a finding."""

import pytest
from lsprotocol import types

from support import quick_script

DATA = """\
import numpy as np
import torch

ROWS = [np.ones(100_000, dtype=np.float32) for _ in range(4)]

def load():
    return torch.tensor(ROWS)
"""
FIXED = DATA.replace("(ROWS)", "(np.array(ROWS))")
NORM = "import torch\nx = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)\n"
SHOWS_FILES = types.WindowClientCapabilities(
    show_document=types.ShowDocumentClientCapabilities(support=True)
)


async def action(editor, start, name="data.py", line=7):
    return next(a for a in await editor.actions(name, line) if a.title.startswith(start))


async def test_a_preview_changes_nothing_until_its_button(editor):
    await editor.start({"rich_client": True})
    before, after = (
        DATA.replace("(ROWS)", f) for f in ("([np.ones(2)])", "(np.array([np.ones(2)]))")
    )
    await editor.show("data.py", before)
    preview = await action(editor, "Preview")
    await editor.click(preview.command)
    await editor.until(lambda: editor.questions)
    ((shown,),) = (diff.files for diff in editor.diffs)
    assert (shown.before, shown.after, editor.edits) == (before, after, [])

    editor.buttons = ["Apply"]
    await editor.click(preview.command)
    await editor.until(lambda: editor.edits)
    assert editor.applied("data.py", *editor.edits) == after

    await editor.show("data.py", f"{before}\n")
    assert "The code changed" in (await editor.click(preview.command))["message"]


async def test_other_editors_preview_a_patch(editor):
    await editor.start(window=SHOWS_FILES)
    await editor.show("data.py", DATA)
    await editor.click((await action(editor, "Preview")).command)
    patch = "profine_output/shown/preview.diff"
    assert editor.client.shown_documents[0].uri == editor.uri(patch)
    assert "+    return torch.tensor(np.array" in editor.project.read(patch)


async def test_a_fix_in_an_imported_file_is_benchmarked_and_then_applied(editor):
    editor.project.write("train.py", quick_script(imports="import data", step="data.load()"))
    editor.project.write("data.py", DATA)
    await editor.start({"steps": 12, "warmup": 2})
    await editor.show("data.py")
    result = await editor.click((await action(editor, "Benchmark, then apply")).command)
    assert result["status"] == "done", result["message"]
    assert (result["record"]["verdict"], result["record"]["script"]) == ("faster", "train.py")
    assert editor.applied("data.py", *editor.edits) == FIXED


@pytest.mark.slow
async def test_a_fix_that_proves_nothing_is_not_applied(editor):
    editor.project.write("train.py", quick_script(imports="import data"))  # never calls it
    editor.project.write("data.py", DATA.replace("(ROWS)", "([np.ones(2)])"))
    await editor.start({"steps": 12, "warmup": 2})
    await editor.show("data.py")
    result = await editor.click((await action(editor, "Benchmark, then apply")).command)
    assert result["record"]["verdict"] == "inconclusive"
    await editor.until(lambda: editor.questions)
    assert editor.edits == []
    assert editor.questions[-1].actions[-1].title == "Apply Anyway"


async def test_a_difference_is_marked_on_its_line_and_can_be_accepted(editor):
    script = quick_script()
    editor.project.write("train.py", script)
    await editor.start({"steps": 8, "warmup": 2})
    await editor.show("train.py")
    await editor.execute("profile", "train.py")
    await editor.show("train.py", script.replace(".square()", ".abs()"))
    editor.buttons = ["Accept as Baseline"]
    record = (await editor.execute("benchmark", "train.py"))["record"]
    assert record["verdict"] == "incorrect"
    await editor.until(lambda: record["run_id"] in editor.project.context.store.acceptances())

    def marks():
        found = editor.client.diagnostics[editor.uri("train.py")]
        return [mark for mark in found if mark.code == "trains_differently"]

    await editor.until(marks)
    assert marks()[0].range.start.line + 1 == editor.project.place_of("train.py", "square")[1]


async def test_ignoring_adds_a_comment_where_one_fits(editor):
    await editor.start()
    comment = "  # profine: ignore[tensor_from_arrays]"
    cases = {
        "(ROWS)\r\n": f"(ROWS){comment}\r\n",
        "(ROWS)  # why\n": f"(ROWS)  # why{comment}\n",
        "(ROWS)  # profine: ignore[ddp]\n": "(ROWS)  # profine: ignore[ddp, tensor_from_arrays]\n",
        "\\\n(ROWS)\n": f"\\\n(ROWS){comment}\n",
    }
    for before, after in cases.items():
        assert await editor.show("data.py", DATA.replace("(ROWS)\n", before))
        edited = editor.applied("data.py", (await action(editor, "Ignore")).edit)
        assert edited == DATA.replace("(ROWS)\n", after)
        assert await editor.show("data.py", edited) == []


async def test_a_fix_that_needs_proof_cannot_be_applied_untried(editor):
    editor.project.copy_example("char_lm")
    editor.project.record("profile", "train.py", "--steps", 8)
    await editor.start({"select": ["cuda_graph_step"]})
    await editor.show("train.py")
    _, line = editor.project.place_of("train.py", "= model(")
    offered = await editor.actions("train.py", line)
    actions = [a for a in offered if "the step as a CUDA graph" in a.title]
    assert [a.title.partition(":")[0] for a in actions] == ["Preview", "Benchmark, then apply"]
    assert not any(a.edit for a in actions)


@pytest.mark.parametrize(
    ("options", "refusal"),
    [({}, None), ({"env": {"PYTHONPATH": "old"}}, "has 2.3"), ({"trusted": False}, "untrusted")],
)
async def test_an_unsafe_fix_is_applied_only_where_torch_has_what_it_needs(
    editor, options, refusal
):
    editor.project.write("old/torch/__init__.py", "")
    editor.project.write("old/torch/version.py", "__version__ = '2.3.1'")
    await editor.start({"rich_client": True, **options})
    await editor.show("norm.py", NORM)
    assert await editor.fixes("norm.py", 2) == []
    preview = (await action(editor, "Preview", "norm.py", 2)).command
    await editor.click(preview)
    await editor.until(lambda: editor.questions)
    assert ("Apply" in [button.title for button in editor.questions[0].actions]) == (not refusal)
    result = await editor.execute("applyFix", "norm.py", **preview.arguments[1])
    assert (refusal or "Applied") in result["message"]
    assert len(editor.edits) == (not refusal)
