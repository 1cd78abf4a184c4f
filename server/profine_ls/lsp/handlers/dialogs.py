"""A stage's progress and questions, carried from its thread to the client."""

import asyncio
import concurrent.futures
import contextlib
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from profine_ls.context import LlmRewrite, UserInterface
from profine_ls.llm.faults import Unavailable
from profine_ls.lsp.advice import for_the_editor
from profine_ls.lsp.documents import View
from profine_ls.lsp.names import ASK_MODEL
from profine_ls.lsp.server import Server, as_plain_text
from profine_ls.lsp.showing import show_diff, show_text
from profine_ls.records.llm import LlmRequest
from profine_ls.report import llm

T = TypeVar("T")

_CANCEL_POLL_S = 0.1
_SEND, _SHOW, _RUN = "Send", "Show Request", "Run and Benchmark"


class ClientDialogs(UserInterface):
    def __init__(
        self, server: Server, view: View, token: types.ProgressToken | None, show_prompts: bool
    ) -> None:
        self._server, self._view, self._token = server, view, token
        self._show_prompts = show_prompts
        self._loop = asyncio.get_running_loop()

    def progress(self, message: str) -> None:
        if self._token is not None:
            report = types.WorkDoneProgressReport(message=as_plain_text(message))
            self._send(self._server.work_done_progress.report, self._token, report)

    def output(self, text: str) -> None:
        if text.strip():
            self._send(self._server.log, text.rstrip("\n"))

    def notice(self, message: str) -> None:
        self._send(self._server.log, message)
        self._send(self._server.say, for_the_editor(message))

    def proven(self, summary: str, patch: Path) -> None:
        # There is no button, since a question would stay open after the search has ended.
        self.notice(f"{summary} Cancelling the search now keeps that.")

    def confirm(self, offer: str, is_large: bool) -> bool:
        """Ask the user whatever the price, since one click is enough to start a run."""
        self.progress("Waiting for you to agree to the cost")
        return self._wait_for(self._ask(offer, "Run")) is not None

    def review_request(self, request: LlmRequest) -> bool:
        async def review() -> str | None:
            while (answer := await self._ask(summary, _SEND, _SHOW)) == _SHOW:
                await show_text(self._server, self._view, "request.txt", llm.request_text(request))
            return answer

        summary = llm.request_summary(request)
        self._send(self._server.log, summary)
        if not self._show_prompts:
            return True
        self.progress("Waiting for you to agree to the request")
        return self._wait_for(review()) == _SEND

    def ask_editors_model(self, model: str, text: str) -> str | None:
        async def ask() -> str:
            question = {"model": model, "text": text}
            try:
                answer = await self._server.protocol.send_request_async(ASK_MODEL, question)
            except JsonRpcException:
                raise Unavailable("this editor offers no language model") from None
            if problem := getattr(answer, "error", None):
                raise Unavailable(f"the editor's model gave no answer: {problem}".rstrip("."))
            return str(getattr(answer, "text", ""))

        answer = self._answer_to(ask())
        return answer.result() if answer else ""

    def review_edit(self, proposal: LlmRewrite) -> bool:
        async def review() -> str | None:
            sides = proposal.originals, proposal.edited
            await show_diff(self._server, self._view, proposal.title, *sides)
            notes = " ".join([f"{proposal.title}.", *llm.edit_notes(proposal.llm)])
            return await self._ask(notes, _RUN, "Skip")

        self.progress("Waiting for you to read the edit")
        return self._wait_for(review()) == _RUN

    async def _ask(self, message: str, *buttons: str) -> str | None:
        items = [types.MessageActionItem(title) for title in buttons]
        params = types.ShowMessageRequestParams(
            types.MessageType.Info, as_plain_text(message), items
        )
        answer = await self._server.window_show_message_request_async(params)
        return answer.title if answer else None

    def _wait_for(self, question: Coroutine[Any, Any, str | None]) -> str | None:
        answer = self._answer_to(question)
        return None if answer is None or answer.exception() else answer.result()

    def _answer_to(self, question: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T] | None:
        """Wait for the client, or return None once the command is cancelled."""
        answer = asyncio.run_coroutine_threadsafe(question, self._loop)
        while not concurrent.futures.wait([answer], _CANCEL_POLL_S).done:
            if self._view.context.cancel.is_set():
                return None
        return answer

    def _send(self, send: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # The server is shutting down.
            self._loop.call_soon_threadsafe(send, *arguments)
