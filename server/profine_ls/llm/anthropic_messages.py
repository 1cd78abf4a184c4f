"""Sends requests to Anthropic's Messages API."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anthropic

from profine_ls.llm import faults
from profine_ls.llm.endpoint import Endpoint
from profine_ls.llm.protocol import CONNECT_S, Ending, Reply
from profine_ls.records.llm import LlmRequest

_ENDINGS: dict[str | None, Ending] = {
    "end_turn": "finished",
    "stop_sequence": "finished",
    "max_tokens": "truncated",
    "refusal": "refused",
    "model_context_window_exceeded": "oversized",
}


class AnthropicMessages:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    async def complete(self, request: LlmRequest, reply_tokens: int) -> Reply:
        async with self._open() as client:
            message = await client.messages.create(
                model=request.model,
                max_tokens=reply_tokens,
                system=request.system,
                messages=[{"role": "user", "content": request.prompt}],
                output_config={"format": {"type": "json_schema", "schema": request.reply_schema}},
            )
        return Reply(
            text="".join(block.text for block in message.content if block.type == "text"),
            ending=_ENDINGS.get(message.stop_reason, "unfinished"),
            input_tokens=message.usage.input_tokens,
            output_tokens=message.usage.output_tokens,
        )

    async def models(self) -> list[str]:
        async with self._open() as client:
            return [model.id for model in (await client.models.list(limit=1000)).data]

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[anthropic.AsyncAnthropic]:
        endpoint = self._endpoint
        # Neither a proxy nor a redirect may take the code elsewhere.
        http = anthropic.DefaultAsyncHttpxClient(
            trust_env=not endpoint.is_loopback, follow_redirects=False
        )
        with faults.translated(anthropic, endpoint.url, endpoint.mask):
            async with anthropic.AsyncAnthropic(
                api_key=endpoint.key,
                base_url=endpoint.url,
                timeout=anthropic.Timeout(None, connect=CONNECT_S),
                http_client=http,
            ) as client:
                yield client
