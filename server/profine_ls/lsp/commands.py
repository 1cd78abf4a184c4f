"""Profile, Benchmark and Optimize. Each takes a file's URI and, optionally, run settings."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams
from pygls.protocol import LanguageServerProtocol, lsp_method

from profine_ls.errors import Cancelled, ProfineError
from profine_ls.lsp.documents import View
from profine_ls.lsp.edits import workspace_edit
from profine_ls.lsp.progress import run_with_progress
from profine_ls.lsp.queries import QUERIES
from profine_ls.lsp.results import Choice, announce, show_file
from profine_ls.lsp.server import Server
from profine_ls.records.base import Record
from profine_ls.records.changes import BenchmarkRecord, ChangeManifest
from profine_ls.report import sentences
from profine_ls.settings.project import RunSettings, run_settings
from profine_ls.source.writing import require_absent, require_unchanged
from profine_ls.workflows import benchmark, optimize, profile
from profine_ls.workflows.context import Context
from profine_ls.workflows.inspection import entry_script
from profine_ls.workflows.search.options import SearchOptions, search_options
from profine_ls.workflows.store import PATCH

T = TypeVar("T")

PROFILE = "profine.server.profile"
BENCHMARK = "profine.server.benchmark"
OPTIMIZE = "profine.server.optimize"


@dataclass(frozen=True)
class _Request:
    server: Server
    uri: str
    view: View
    script: str
    settings: RunSettings
    search: SearchOptions
    token: types.ProgressToken | None

    async def run(self, title: str, stage: Callable[[Context], T]) -> T:
        try:
            return await run_with_progress(self.server, title, self.token, self.view.context, stage)
        finally:
            self.server.refresh_soon()


async def _profile(request: _Request) -> tuple[Record, str]:
    record = await request.run(
        "Profile", lambda context: profile.profile(context, request.script, request.settings)
    )
    summary = " ".join([sentences.profile_summary(record), *record.warnings])
    choices: dict[str, Choice] = {}
    for top in record.lines[:1]:
        location = request.view.context.project.root / top.file
        choices = show_file(request.server, "Show Line", location, top.line)
    announce(request.server, summary, types.MessageType.Info, choices)
    return record, summary


async def _benchmark(request: _Request) -> tuple[Record, str]:
    def stage(context: Context) -> BenchmarkRecord:
        sides = benchmark.sides_from_history(context, request.script)
        return benchmark.benchmark(context, request.script, sides, request.settings)

    record = await request.run("Benchmark", stage)
    summary = f"{sentences.benchmark_summary(record)} Compared with {record.baseline.name}."
    is_bad = record.verdict in ("incorrect", "slower")
    kind = types.MessageType.Warning if is_bad else types.MessageType.Info
    patch = request.view.context.store.folder_of(BenchmarkRecord) / PATCH
    announce(request.server, summary, kind, show_file(request.server, "Show Diff", patch))
    return record, summary


async def _optimize(request: _Request) -> tuple[Record, str]:
    results: list[optimize.Optimized] = []

    def stage(context: Context) -> None:
        results.append(optimize.optimize(context, request.script, request.settings, request.search))

    try:
        await request.run("Optimize", stage)
    except asyncio.CancelledError:
        for result in results:
            if result.edited:  # what was confirmed is still worth having
                _offer(request, result)
        raise
    return results[0].record, _offer(request, results[0])


def _offer(request: _Request, result: optimize.Optimized) -> str:
    server, summary = request.server, sentences.optimize_summary(result.record)
    for rejected in result.record.rejected:
        server.log(sentences.rejection(rejected))
    choices: dict[str, Choice] = {}
    if result.edited:
        patch = request.view.context.store.folder_of(ChangeManifest) / PATCH
        choices["Apply"] = lambda: _apply(request, result)
        choices |= show_file(server, "Show Diff", patch, ask_again=True)
    announce(server, summary, types.MessageType.Info, choices)
    return summary


async def _apply(request: _Request, result: optimize.Optimized) -> bool:
    server = request.server
    try:
        view = server.view(request.uri)
        require_unchanged(view.context.project, result.originals)
        require_absent(view.context.project, result.edited.keys() - result.originals.keys())
        edit = workspace_edit(view, result.edited, server.columns, server.client_capabilities)
        params = types.ApplyWorkspaceEditParams(edit, "Profine: Optimize")
        if not (await server.workspace_apply_edit_async(params)).applied:
            raise ProfineError("The editor did not apply the edit.")
    except ProfineError as error:
        server.say(str(error), types.MessageType.Error)
    return False


_COMMANDS: dict[str, Callable[[_Request], Awaitable[tuple[Record, str]]]] = {
    PROFILE: _profile,
    BENCHMARK: _benchmark,
    OPTIMIZE: _optimize,
}


def register(server: Server) -> None:
    for name, command in _COMMANDS.items():
        server.command(name)(command)
    for name, query in QUERIES.items():
        server.command(name)(query)


class CommandProtocol(LanguageServerProtocol):
    """pygls's own dispatch hides the progress token from a command, and cannot cancel it."""

    _server: Server

    @lsp_method(types.WORKSPACE_EXECUTE_COMMAND)
    async def lsp_workspace__execute_command(  # type: ignore[override]
        self, params: types.ExecuteCommandParams
    ) -> Any:
        match [*(params.arguments or []), {}][:2]:
            case [str(uri), dict(options)] if params.command in QUERIES:
                try:
                    view, settings, _ = _understood(self._server, uri, options)
                    return await QUERIES[params.command](view, settings)
                except ProfineError as error:
                    raise JsonRpcInvalidParams(str(error)) from error
            case [str(uri), dict(options)] if params.command in _COMMANDS:
                return await _execute(self._server, params, uri, options)
        raise JsonRpcInvalidParams(f"Expected one of {', '.join(_COMMANDS)}, with a file's URI.")


def _understood(
    server: Server, uri: str, options: dict[str, Any]
) -> tuple[View, RunSettings, SearchOptions]:
    view, given = server.view(uri), {**server.initial_settings, **options}
    context = replace(view.context, modal_token=_token(given.pop("modal_token", None)))
    wishes = {name: given.pop(name) for name in SearchOptions.model_fields & given.keys()}
    return replace(view, context=context), run_settings(**given), search_options(**wishes)


def _token(given: object) -> dict[str, str]:
    match given:
        case None:
            return {}
        case {"id": str(name), "secret": str(secret)}:
            return {"id": name, "secret": secret}
    raise ProfineError("Invalid setting modal_token: expected `id` and `secret`.")


async def _execute(
    server: Server, params: types.ExecuteCommandParams, uri: str, options: dict[str, Any]
) -> dict[str, Any]:
    view = None
    try:
        view, settings, search = _understood(server, uri, options)
        script = await server.analyse(lambda: entry_script(view.context, view.path))
        request = _Request(server, uri, view, script, settings, search, params.work_done_token)
        record, message = await _COMMANDS[params.command](request)
    except ProfineError as error:
        choices: dict[str, Choice] = {}
        if view is not None and error.file is not None:
            location = view.context.project.root / error.file
            choices = show_file(server, "Show Source", location, error.line)
        announce(server, str(error), types.MessageType.Error, choices)
        return {"status": "failed", "message": str(error), "record": None}
    except Cancelled:
        return {"status": "cancelled", "message": "Cancelled.", "record": None}
    status = "cancelled" if getattr(record, "ending", None) == "cancelled" else "done"
    return {"status": status, "message": message, "record": record.model_dump(mode="json")}
