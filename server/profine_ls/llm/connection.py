"""Makes blocking calls to a provider. They are asynchronous inside, so cancelling hangs up."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import TypeVar

from profine_ls.errors import Cancelled
from profine_ls.llm import faults
from profine_ls.llm.endpoint import Endpoint
from profine_ls.llm.own_clients import AgentCommand, AskEditor, EditorsModel
from profine_ls.llm.protocol import Client, Reply
from profine_ls.records.llm import LlmRequest

T = TypeVar("T")

_POLL_S = 0.05


class Connection:
    def __init__(
        self,
        endpoint: Endpoint,
        is_cancelled: Callable[[], bool],
        ask_editor: AskEditor = lambda *_: None,
    ) -> None:
        self._endpoint, self._is_cancelled, self._ask_editor = endpoint, is_cancelled, ask_editor

    def complete(self, request: LlmRequest, reply_tokens: int) -> Reply:
        return self._call(lambda client: client.complete(request, reply_tokens))

    def models(self) -> list[str]:
        return list(map(str, self._call(lambda client: client.models())))

    def _call(self, call: Callable[[Client], Coroutine[None, None, T]]) -> T:
        self._endpoint.require_key()
        client = self._client()
        try:
            return asyncio.run(self._watched(call(client)))
        except (AttributeError, LookupError, TypeError, ValueError):
            # The SDKs hand on whatever a server sends, unchecked.
            raise faults.not_an_api(self._endpoint.url) from None
        # A SOCKS proxy or a missing certificate file raises these.
        except (ImportError, OSError) as error:
            cause = self._endpoint.mask(str(error)).rstrip(".")
            raise faults.Unavailable(f"the connection could not be set up: {cause}") from None

    async def _watched(self, work: Coroutine[None, None, T]) -> T:
        """Await `work` until the user cancels or time runs out; `asyncio.run` then cancels it."""
        task, limit = asyncio.create_task(work), self._endpoint.timeout_s
        deadline = time.monotonic() + limit
        while not (await asyncio.wait([task], timeout=_POLL_S))[0]:
            if self._is_cancelled():
                raise Cancelled
            if time.monotonic() > deadline:
                problem = f"{self._endpoint.url} gave no answer within {limit:g} s"
                raise faults.past_limit(problem, "timeout", faults.Unavailable)
        return task.result()

    def _client(self) -> Client:
        if self._endpoint.provider == "command":
            return AgentCommand(self._endpoint)
        if self._endpoint.provider == "editor":
            return EditorsModel(self._ask_editor)
        # Each SDK takes a second or two to import.
        if self._endpoint.provider == "anthropic":
            from profine_ls.llm.anthropic_messages import AnthropicMessages

            return AnthropicMessages(self._endpoint)
        from profine_ls.llm.openai_chat import OpenAiChat

        return OpenAiChat(self._endpoint)
