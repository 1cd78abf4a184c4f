import asyncio
import sys
from pathlib import Path
from typing import Union

import pytest
import pytest_lsp
from lsprotocol import types
from pytest_lsp import ClientServerConfig, LanguageClient

from profine_ls.source.text import split_lines

SERVER = ClientServerConfig(server_command=[str(Path(sys.executable).with_name("profine-ls"))])


class Editor:
    """A thin layer over the client: files by name, and positions as the protocol has them."""

    def __init__(self, client, project):
        self.client, self.project = client, project
        self.texts, self.versions = {}, {}
        self.questions, self.edits, self.heat, self.diffs = [], [], {}, []
        self.shown_texts = {}
        self.buttons = []  # each is pressed when it is next offered

        # lsprotocol takes any action that has a command for a bare command.
        converter = client.protocol._converter
        converter.register_structure_hook(
            Union[types.Command, types.CodeAction],  # noqa: UP007
            lambda action, _: converter.structure(action, types.CodeAction),
        )

        @client.feature(types.WINDOW_SHOW_MESSAGE_REQUEST)
        def question(params):
            self.questions.append(params)
            wanted = (item for item in params.actions if [item.title] == self.buttons[:1])
            return (pressed := next(wanted, None)) and self.buttons.pop(0) and pressed

        @client.feature(types.WORKSPACE_APPLY_EDIT)
        def apply_edit(params):
            self.edits.append(params.edit)
            return types.ApplyWorkspaceEditResult(applied=True)

        @client.feature("profine/heat")
        def heat(params):
            self.heat[params.uri] = {mark.line: mark for mark in params.lines}

        @client.feature("profine/showText")
        def show_text(params):
            self.shown_texts[params.name] = params.text

        @client.feature("profine/showDiff")
        def show_diff(params):
            self.diffs.append(params)

    async def start(self, options=None, **capabilities):
        everything = types.ClientCapabilities(**capabilities)
        params = types.InitializeParams(everything, root_uri=self.project.root.as_uri())
        params.initialization_options = options
        await self.client.initialize_session(params)

    def applied(self, name, edit):
        """A file's text after a workspace edit, which replaces whole lines."""
        lines = split_lines(self.texts.get(name) or self.project.read(name))
        for change in reversed(edit.changes[self.uri(name)]):
            assert change.range.start.character == change.range.end.character == 0
            lines[change.range.start.line : change.range.end.line] = [change.new_text]
        return "".join(lines)

    def uri(self, name):
        return (self.project.root / name).as_uri()

    def document(self, name):
        return types.TextDocumentIdentifier(self.uri(name))

    async def show(self, name, text=None):
        """Open or change a file, and return its new diagnostics."""
        uri, text = self.uri(name), self.project.read(name) if text is None else text
        self.texts[name], self.versions[name] = text, self.versions.get(name, 0) + 1
        self.client.diagnostics.pop(uri, None)
        if self.versions[name] == 1:
            item = types.TextDocumentItem(uri, "python", 1, text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        else:
            document = types.VersionedTextDocumentIdentifier(self.versions[name], uri)
            change = types.TextDocumentContentChangeWholeDocument(text)
            self.client.text_document_did_change(
                types.DidChangeTextDocumentParams(document, [change])
            )
        await self.until(lambda: uri in self.client.diagnostics)
        return list(self.client.diagnostics[uri])

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.02)

    async def hover(self, name, line):
        params = types.HoverParams(self.document(name), types.Position(line - 1, 0))
        found = await self.client.text_document_hover_async(params)
        return found and found.contents.value

    async def actions(self, name, line, only=None):
        at = types.Position(line - 1, 0)
        context = types.CodeActionContext([], only)
        params = types.CodeActionParams(self.document(name), types.Range(at, at), context)
        return list(await self.client.text_document_code_action_async(params))

    async def fixes(self, name, line, only=None):
        """The actions that change the code themselves, and are not about ignoring."""
        actions = await self.actions(name, line, only)
        return [a for a in actions if a.command is None and not a.title.startswith("Ignore")]

    async def hints(self, name):
        everywhere = types.Range(types.Position(0, 0), types.Position(10_000, 0))
        params = types.InlayHintParams(self.document(name), everywhere)
        hints = await self.client.text_document_inlay_hint_async(params)
        return {hint.position.line + 1: hint.label for hint in hints}

    async def click(self, command):
        params = types.ExecuteCommandParams(command.command, command.arguments)
        return await self.client.workspace_execute_command_async(params)

    async def lenses(self, name):
        params = types.CodeLensParams(self.document(name))
        return list(await self.client.text_document_code_lens_async(params))

    def execute(self, stage, name, /, token=None, **settings):
        params = types.ExecuteCommandParams(
            f"profine.server.{stage}", [self.uri(name), settings], work_done_token=token
        )
        return asyncio.ensure_future(self.client.workspace_execute_command_async(params))


@pytest_lsp.fixture(config=SERVER)
async def client(lsp_client: LanguageClient):
    yield
    if lsp_client.stopped:  # the test killed the server
        return
    if lsp_client.capabilities is None:  # the test failed before it began
        lsp_client.exit(None)
    await lsp_client.shutdown_session()


@pytest.fixture
def editor(client, project):
    return Editor(client, project)
