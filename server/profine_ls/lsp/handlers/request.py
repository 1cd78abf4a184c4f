"""Validates a command's arguments, and gives its handler access to the editor."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from lsprotocol import types
from pydantic import Field

from profine_ls.context import Context
from profine_ls.editor.entry_scripts import entry_script
from profine_ls.edits.proposals import Proposal
from profine_ls.errors import ProfineError
from profine_ls.lsp.documents import View
from profine_ls.lsp.edits import workspace_edit
from profine_ls.lsp.handlers.progress import run_with_progress
from profine_ls.lsp.names import Command
from profine_ls.lsp.results import can_show_documents, open_line
from profine_ls.lsp.server import Server
from profine_ls.lsp.showing import show_diff
from profine_ls.records.base import Model, Record, validated
from profine_ls.records.changes import Half
from profine_ls.search.options import SearchOptions
from profine_ls.settings.llm import llm_settings
from profine_ls.settings.project import RunSettings, run_settings
from profine_ls.source.edits import minimal_edits

T = TypeVar("T")
Execute = Callable[[Command, str, dict[str, Any], None], Awaitable[Any]]


class Reply(NamedTuple):
    record: Record | None
    message: str


class _ModalToken(Model):
    id: str
    secret: str


class Subject(Model):
    """These options say what a command is about, besides its file."""

    script: str | None = None  # The entry script's path is relative to the project root.
    fix: dict[str, Any] = {}  # This is as a code action or the overview gave it.
    runs: list[str] = Field([], max_length=2)
    line: int | None = Field(None, ge=1)
    name: str | None = None  # This names a class.
    candidate_args: list[str] | None = None
    validate_steps: int | None = Field(None, ge=4, le=10_000_000)
    only: Half | None = None
    modal_token: _ModalToken | None = Field(None, repr=False)
    llm: dict[str, Any] = Field({}, repr=False)
    show_prompts: bool = False
    fresh: bool = False  # This asks the LLM again, even if its answer is cached.


@dataclass(frozen=True)
class Request:
    server: Server
    execute: Execute
    uri: str
    options: dict[str, Any]
    token: types.ProgressToken | None
    view: View
    subject: Subject
    settings: RunSettings
    search: SearchOptions

    @classmethod
    def of(
        cls,
        server: Server,
        execute: Execute,
        uri: str,
        options: dict[str, Any],
        token: types.ProgressToken | None,
    ) -> "Request":
        view, given = server.view(uri), {**server.initial_settings, **options}

        def take(kind: type[Model]) -> dict[str, Any]:
            return {name: given.pop(name) for name in kind.model_fields.keys() & given.keys()}

        subject = validated(Subject, take(Subject))
        modal_token = subject.modal_token.model_dump() if subject.modal_token else {}
        llm = llm_settings(**subject.llm | ({"cache": False} if subject.fresh else {}))
        context = replace(view.context, modal_token=modal_token, llm=llm)
        view = replace(view, context=context)
        search = validated(SearchOptions, take(SearchOptions))
        settings = run_settings(**given)
        return cls(server, execute, uri, options, token, view, subject, settings, search)

    @property
    def context(self) -> Context:
        return self.view.context

    async def script(self) -> str:
        project = self.context.project
        if self.subject.script is not None:
            return project.relative(project.root / self.subject.script)
        return await asyncio.to_thread(entry_script, self.context, self.view.path)

    def two_runs(self) -> tuple[str, str]:
        match self.subject.runs:
            case [first, second] if first != second:
                return first, second
        raise ProfineError("Choose two different runs.")

    async def run(self, title: str, stage: Callable[[Context], T]) -> T:
        reviews = self.subject.show_prompts
        return await run_with_progress(self.server, title, self.token, self.view, stage, reviews)

    async def preview(self, proposal: Proposal) -> None:
        await show_diff(self.server, self.view, proposal.title, proposal.originals, proposal.edited)

    async def apply(self, proposal: Proposal) -> None:
        """Apply an edit to the files as they are now, which may be long after the command began."""
        server, can_show = self.server, can_show_documents(self.server)
        view = server.view(self.uri)
        edit = workspace_edit(view, proposal, server.columns, server.client_capabilities)
        params = types.ApplyWorkspaceEditParams(edit, f"Profine: {proposal.title}")
        if not (await server.workspace_apply_edit_async(params)).applied:
            raise ProfineError("The editor did not apply the edit.")
        # Undo goes to whatever has the focus, and only a changed cell knows of this edit.
        for path in proposal.edited.keys() & view.open_cells.keys() if can_show else ():
            before = proposal.originals[path]
            last = minimal_edits(before, proposal.edited[path])[-1].span.start.line
            await open_line(server, view, path, min(last, len(before.lines)))

    async def follow_with(self, command: Command, **subject: object) -> None:
        """Start another command for the same file, as if the user had."""
        if not self.server.ask_client_to(command, self.uri, subject):
            await self.execute(command, self.uri, {**self.options, **subject}, None)
