"""Asks a model that the user has already: a coding agent's command, or the editor's own."""

import asyncio
import contextlib
import json
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable

import psutil

from profine_ls.llm.endpoint import Endpoint
from profine_ls.llm.faults import Unavailable
from profine_ls.llm.protocol import Reply
from profine_ls.records.llm import LlmRequest

_MAX_DETAIL = 300

AskEditor = Callable[[str, str], str | None]  # It takes the model's name and the text.


def as_one_text(request: LlmRequest) -> str:
    """Return a request for a model that takes neither a system prompt nor a schema."""
    schema = json.dumps(request.reply_schema)
    form = f"Use no tools. Reply with the JSON object alone, which must fit this schema: {schema}"
    return f"{request.system}\n\n{request.prompt}\n\n{form}\n"


class AgentCommand:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    async def complete(self, request: LlmRequest, reply_tokens: int) -> Reply:
        # An agent can read and edit what is in its folder, so that is an empty one.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
            process = await asyncio.create_subprocess_exec(*self._command(), cwd=folder, **pipes)  # type: ignore[arg-type]
            try:
                output, errors = await process.communicate(as_one_text(request).encode())
            except asyncio.CancelledError:
                _kill_with_children(process.pid)
                await process.wait()
                raise
        if process.returncode:
            said = self._endpoint.mask((errors or output).decode(errors="replace"))
            detail = " ".join(said.split())[-_MAX_DETAIL:].rstrip(".")
            raise Unavailable(
                f"{self._endpoint.url} ended with status {process.returncode}: {detail}"
            )
        return _reply(output.decode(errors="replace"))

    async def models(self) -> list[str]:
        return [shlex.split(self._endpoint.url)[0]] if self._command() else []

    def _command(self) -> list[str]:
        program, *arguments = shlex.split(self._endpoint.url)
        if (found := shutil.which(program)) is None:
            raise Unavailable(f"there is no program {program!r}")
        return [os.path.abspath(found), *arguments]


class EditorsModel:
    def __init__(self, ask: AskEditor) -> None:
        self._ask = ask

    async def complete(self, request: LlmRequest, reply_tokens: int) -> Reply:
        if (
            text := await asyncio.to_thread(self._ask, request.model, as_one_text(request))
        ) is None:
            raise Unavailable("only VS Code can ask the editor's own language model")
        return _reply(text)

    async def models(self) -> list[str]:
        raise Unavailable("no model was chosen; run Profine: Choose LLM")


def _reply(text: str) -> Reply:
    """Take the JSON out of whatever is said around it."""
    found = re.search(r'\{\s*".*\}', text, re.DOTALL)
    inner = found[0] if found else text
    return Reply(text=inner, ending="finished", input_tokens=None, output_tokens=None)


def _kill_with_children(pid: int) -> None:
    with contextlib.suppress(psutil.Error):
        for process in (*psutil.Process(pid).children(recursive=True), psutil.Process(pid)):
            with contextlib.suppress(psutil.Error):
                process.kill()
