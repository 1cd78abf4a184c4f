"""Finds a command's handler, and turns its failure into a message."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams

from profine_ls.errors import Cancelled, ProfineError, from_system
from profine_ls.lsp.advice import for_the_editor
from profine_ls.lsp.handlers import assist, fixes, queries, stages
from profine_ls.lsp.handlers.request import Reply, Request
from profine_ls.lsp.names import CHANGE_RUN_OPTIONS, Command
from profine_ls.lsp.results import Choice, announce, show_source
from profine_ls.lsp.server import Server
from profine_ls.measure.target_choice import last_seen
from profine_ls.runners.failures import ScriptCrashed, ScriptFailed
from profine_ls.stages.benchmark import SideFailed

_ACTIONS: dict[Command, Callable[[Request], Awaitable[Reply]]] = {
    Command.PROFILE: stages.profile,
    Command.BENCHMARK: stages.benchmark,
    Command.OPTIMIZE: stages.optimize,
    Command.BENCHMARK_RUNS: stages.benchmark_runs,
    Command.PROFILE_MODULE: stages.profile_module,
    Command.EXPLAIN: assist.explain,
    Command.REWRITE: assist.rewrite,
    Command.APPLY_FIX: fixes.apply_fix,
    Command.PREVIEW_FIX: fixes.preview_fix,
    Command.BENCHMARK_FIX: fixes.benchmark_fix,
    Command.OPEN_REPORT: queries.open_report,
}
_QUERIES: dict[Command, Callable[[Request], Awaitable[Any]]] = {
    Command.HARDWARE: queries.hardware,
    Command.SCRIPTS: queries.scripts,
    Command.OVERVIEW: queries.overview,
    Command.REPORT: queries.report,
    Command.LIVE: queries.live,
    Command.LOCATE: queries.locate,
    Command.CELL: queries.cell,
    Command.COMPARE: queries.compare,
    Command.DOCTOR: queries.doctor,
}


async def execute(
    server: Server,
    command: Command,
    uri: str,
    options: dict[str, Any],
    token: types.ProgressToken | None,
) -> Any:
    request = None
    try:
        request = Request.of(server, partial(execute, server), uri, options, token)
        if command in _QUERIES:
            return await _QUERIES[command](request)
        record, message = await _ACTIONS[command](request)
    except (ProfineError, OSError) as raised:
        error = from_system(raised) if isinstance(raised, OSError) else raised
        cause = error.cause if isinstance(error, SideFailed) else error
        # A crash quotes the script, whose own flags must stay as they are.
        message = str(error) if isinstance(cause, ScriptCrashed) else for_the_editor(str(error))
        if command in _QUERIES:
            raise JsonRpcInvalidParams(message) from raised
        choices = {} if request is None else _ways_out(request, command, cause)
        announce(server, message, types.MessageType.Error, choices)
        return {"status": "failed", "message": message, "record": None}
    except Cancelled:
        return {"status": "cancelled", "message": "Cancelled.", "record": None}
    status = "cancelled" if getattr(record, "ending", None) == "cancelled" else "done"
    dumped = record.model_dump(mode="json") if record else None
    return {"status": status, "message": message, "record": dumped}


def _ways_out(request: Request, command: Command, error: ProfineError) -> dict[str, Choice]:
    server, context, choices = request.server, request.context, {}

    async def change_run_options() -> None:
        subject = request.subject.model_dump(include={"fix", "line", "runs"}, exclude_defaults=True)
        failed = {"name": command.rpartition(".")[2], "options": subject}
        server.ask_client_to(CHANGE_RUN_OPTIONS, request.uri, {"failed": failed})

    if isinstance(error, ScriptFailed) and command is Command.PROFILE_MODULE:
        if last_seen(context, request.view.path, request.subject.name or "")[0] is None:
            choices["Profile the Script First"] = Choice(
                partial(request.follow_with, Command.PROFILE)
            )
    elif isinstance(error, ScriptFailed) and server.is_rich_client:
        choices["Change Run Options"] = Choice(change_run_options)
    if error.file is not None:
        choices |= show_source(server, request.view, error.file, error.line)
    return choices
