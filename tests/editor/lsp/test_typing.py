"""What the server offers while the user reads and types."""

import pytest
from lsprotocol import types

from support import FEW_STEPS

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


@pytest.mark.parametrize(("encoding", "column"), [("utf-16", 10), ("utf-8", 12), ("utf-32", 9)])
async def test_a_finding_in_unsaved_text_and_its_fix(editor, encoding, column):
    await editor.start(general=types.GeneralClientCapabilities(position_encodings=[encoding]))
    (diagnostic,) = await editor.show("new file.py", SLOW)
    assert diagnostic.code == "tensor_from_arrays"
    assert diagnostic.range.start == types.Position(3, column)
    (action,) = await editor.fixes("new file.py", 4)
    fixed = editor.applied("new file.py", action.edit)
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
    single, everywhere = await editor.fixes("a.py", 4)
    assert everywhere.title.endswith("(all 2 places, in 2 files)")
    changes = (await editor.client.code_action_resolve_async(everywhere)).edit.document_changes
    versions = {change.text_document.uri: change.text_document.version for change in changes}
    assert versions == {editor.uri("a.py"): 1, editor.uri("other.py"): None}

    await editor.show("a.py", SLOW)
    assert (await editor.client.code_action_resolve_async(single)).edit is None
    assert "The code changed" in editor.client.messages[-1].message


async def test_a_file_without_torch_gets_nothing(editor):
    await editor.start()
    plain = "for x in range(3):\n    x.backward()\nif __name__ == '__main__':\n    print(1)\n"
    assert await editor.show("plain.py", plain) == []
    assert await editor.lenses("plain.py") == await editor.actions("plain.py", 2) == []


async def test_a_training_loop_and_each_module_get_lenses(editor):
    editor.project.copy_example("char_lm")
    await editor.start()
    await editor.show("train.py")
    lenses = await editor.lenses("train.py")
    assert [(lens.range.start.line + 1, lens.command.title) for lens in lenses] == [
        (48, "Profile"),
        (48, "Optimize"),
    ]
    await editor.show("model.py")
    assert [lens.command.arguments[1] for lens in await editor.lenses("model.py")] == [
        {"name": name} for name in ("Attention", "Layer", "CharModel")
    ]


async def test_a_broken_setting_is_reported_once(editor):
    editor.project.write("pyproject.toml", '[tool.profine]\n"[x](command:y)" = 1')
    await editor.start()
    await editor.show("a.py", SLOW)
    await editor.hover("a.py", 4)
    (message,) = editor.client.messages
    assert "unknown key" in message.message
    assert "](" not in message.message


async def test_switches_and_their_alternatives_follow_a_profile(editor, project):
    project.copy_example("char_lm")
    await editor.start()
    lint, hint = sorted(await editor.show("train.py"), key=lambda mark: mark.code)
    assert (lint.code, lint.severity) == ("empty_cache_in_step", types.DiagnosticSeverity.Warning)
    assert (hint.code, hint.severity) == ("profile", types.DiagnosticSeverity.Information)
    (offer,) = await editor.actions("train.py", hint.range.start.line + 1)
    assert offer.command.command == "profine.server.profile"

    project.record("profile", "train.py", *FEW_STEPS)
    again = project.read("train.py") + "\n"
    found = {diagnostic.code: diagnostic for diagnostic in await editor.show("train.py", again)}
    assert "profile" not in found
    assert found["torch_compile"].severity == types.DiagnosticSeverity.Information
    assert "No effect here" in found["item_in_step"].message

    _, line = project.place_of("train.py", "model(inputs)")
    titles = [action.title for action in await editor.actions("train.py", line, ["refactor"])]
    assert "Preview: Run the forward pass in float16" in titles
    assert await editor.actions("train.py", 1, ["source.fixAll"]) == []
    for mark in found.values():
        assert await editor.fixes("train.py", mark.range.start.line + 1) == []

    unproven = f"{project.read('train.py')}{SLOW}y = torch.tensor([np.ones(n) for n in ()])\n"
    await editor.show("train.py", unproven)
    (fix_all,) = await editor.actions("train.py", 1, ["source.fixAll"])
    fixed = editor.applied("train.py", fix_all.edit)
    assert fixed == unproven.replace("[np.ones(2)]", "np.array([np.ones(2)])")
