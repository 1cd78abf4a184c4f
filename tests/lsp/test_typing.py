"""What the server offers while the user reads and types."""

import pytest
from lsprotocol import types

from profine_ls.source.text import split_lines
from support import TRACES

SLOW = "import numpy as np\nimport torch\n\x0c\nx = '🔥', torch.tensor([np.ones(2)])\n"
LAZY_EDITS = {
    "text_document": types.TextDocumentClientCapabilities(
        code_action=types.CodeActionClientCapabilities(
            resolve_support=types.ClientCodeActionResolveOptions(["edit"])
        )
    ),
    "workspace": types.WorkspaceClientCapabilities(
        workspace_edit=types.WorkspaceEditClientCapabilities(document_changes=True)
    ),
}


def applied(text, edits):
    lines = split_lines(text)
    for edit in reversed(edits):
        assert edit.range.start.character == edit.range.end.character == 0
        lines[edit.range.start.line : edit.range.end.line] = [edit.new_text]
    return "".join(lines)


@pytest.mark.parametrize(("encoding", "column"), [("utf-16", 10), ("utf-8", 12), ("utf-32", 9)])
async def test_a_finding_in_unsaved_text_and_its_fix(editor, encoding, column):
    await editor.start(general=types.GeneralClientCapabilities(position_encodings=[encoding]))
    (diagnostic,) = await editor.show("new file.py", SLOW)
    assert diagnostic.code == "tensor_from_arrays"
    assert diagnostic.range.start == types.Position(3, column)
    (action,) = await editor.actions("new file.py", 4)
    fixed = applied(SLOW, action.edit.changes[editor.uri("new file.py")])
    assert fixed == SLOW.replace("[np.ones(2)]", "np.array([np.ones(2)])")
    assert await editor.show("new file.py", fixed) == []


async def test_half_typed_code_keeps_findings_but_offers_no_fix(editor):
    await editor.start()
    await editor.show("a.py", SLOW)
    (diagnostic,) = await editor.show("a.py", f"def half(\n{SLOW}")
    assert diagnostic.range.start.line == 4
    assert await editor.actions("a.py", 5) == []
    assert await editor.show("a.py", SLOW.replace("(2)])", "(2")) == []


async def test_one_action_fixes_every_file_and_a_stale_one_is_refused(editor):
    editor.project.write("other.py", SLOW)
    await editor.start(**LAZY_EDITS)
    await editor.show("a.py", f"{SLOW}import other\n")
    single, everywhere = await editor.actions("a.py", 4)
    assert everywhere.title.endswith("(all 2 places, in 2 files)")
    changes = (await editor.client.code_action_resolve_async(everywhere)).edit.document_changes
    versions = {change.text_document.uri: change.text_document.version for change in changes}
    assert versions == {editor.uri("a.py"): 1, editor.uri("other.py"): None}

    await editor.show("a.py", SLOW)
    assert (await editor.client.code_action_resolve_async(single)).edit is None
    assert "The code changed" in editor.client.messages[-1].message


async def test_only_a_training_script_gets_a_lens(editor):
    editor.project.copy_example("char_lm")
    await editor.start()
    for name in ("train.py", "model.py"):
        await editor.show(name)
    assert await editor.show("plain.py", "if __name__ == '__main__':\n    print(1)\n") == []
    (lens,) = await editor.lenses("train.py")
    assert (lens.range.start.line + 1, lens.command.title) == (48, "Profile")
    assert await editor.lenses("model.py") == await editor.lenses("plain.py") == []


async def test_costs_follow_their_lines_and_leave_changed_ones(editor):
    editor.project.copy_example("char_lm")
    editor.project.record("import-trace", TRACES / "char_lm.json.gz")
    await editor.start()
    by_code = {found.code: found for found in await editor.show("model.py")}
    assert "Measured" in by_code["sdpa"].message
    assert by_code["create_on_device"].severity == types.DiagnosticSeverity.Hint
    assert by_code["hot_line"].range.start.line + 1 == 41
    assert "Device 6.14 ms" in await editor.hover("model.py", 41)

    text = editor.texts["model.py"]
    await editor.show("model.py", "# new\n" + text.replace("self.down(hidden)", "hidden"))
    assert "Device 6.14 ms" in await editor.hover("model.py", 42)
    assert await editor.hover("model.py", 43) is None


async def test_a_broken_setting_is_reported_once(editor):
    editor.project.write("pyproject.toml", '[tool.profine]\n"[x](command:y)" = 1')
    await editor.start()
    await editor.show("a.py", SLOW)
    await editor.hover("a.py", 4)
    (message,) = editor.client.messages
    assert "unknown key" in message.message
    assert "](" not in message.message
