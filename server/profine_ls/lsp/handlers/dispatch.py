"""Finds a command's handler, and turns its failure into a message."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams

from profine_ls.errors import Cancelled, ProfineError
from profine_ls.lsp.handlers import assist, fixes, queries, stages
from profine_ls.lsp.handlers.request import Reply, Request
from profine_ls.lsp.names import Command
from profine_ls.lsp.results import Choice, announce, show_file
from profine_ls.lsp.server import Server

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
    except ProfineError as error:
        if command in _QUERIES:
            raise JsonRpcInvalidParams(str(error)) from error
        choices: dict[str, Choice] = {}
        if request is not None and error.file is not None:
            location = request.context.project.root / error.file
            choices = show_file(server, "Show Source", location, error.line)
        announce(server, str(error), types.MessageType.Error, choices)
        return {"status": "failed", "message": str(error), "record": None}
    except Cancelled:
        return {"status": "cancelled", "message": "Cancelled.", "record": None}
    status = "cancelled" if getattr(record, "ending", None) == "cancelled" else "done"
    dumped = record and record.model_dump(mode="json")
    return {"status": status, "message": message, "record": dumped}
