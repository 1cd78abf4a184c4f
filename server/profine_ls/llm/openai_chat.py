"""Sends requests to OpenAI, or to another server with its Chat Completions API."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import openai

from profine_ls.llm import faults
from profine_ls.llm.endpoint import Endpoint
from profine_ls.llm.protocol import CONNECT_S, Ending, Reply
from profine_ls.records.llm import LlmRequest

_ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(("stop", "eos", "eos_token"), "finished"),  # Other servers use "eos".
    "length": "truncated",
    "content_filter": "refused",
}


class OpenAiChat:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._is_local = endpoint, endpoint.provider == "local"

    async def complete(self, request: LlmRequest, reply_tokens: int) -> Reply:
        async with self._open() as client:
            completion = await client.chat.completions.create(
                model=request.model,
                messages=[
                    {"role": "system", "content": request.system},
                    {"role": "user", "content": request.prompt},
                ],
                response_format={
                    "type": "json_schema",
                    "json_schema": {
                        "name": "answer",
                        "strict": True,
                        "schema": request.reply_schema,
                    },
                },
                # OpenAI's models refuse the older name, and some other servers ignore the newer.
                max_tokens=reply_tokens if self._is_local else openai.omit,
                max_completion_tokens=openai.omit if self._is_local else reply_tokens,
            )
        choice, usage = completion.choices[0], completion.usage
        ending = _ENDINGS.get(choice.finish_reason, "unfinished")
        return Reply(
            text=choice.message.content or "",
            ending="refused" if choice.message.refusal else ending,
            input_tokens=usage.prompt_tokens if usage else None,
            output_tokens=usage.completion_tokens if usage else None,
        )

    async def models(self) -> list[str]:
        async with self._open() as client:
            return [model.id for model in (await client.models.list()).data]

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[openai.AsyncOpenAI]:
        endpoint = self._endpoint
        # Neither a proxy nor a redirect may take the code elsewhere.
        http = openai.DefaultAsyncHttpxClient(
            trust_env=not endpoint.is_loopback, follow_redirects=False
        )
        client = openai.AsyncOpenAI(
            api_key=endpoint.key or "none",  # Without a key, the SDK would use OPENAI_API_KEY.
            base_url=endpoint.url,
            timeout=openai.Timeout(None, connect=CONNECT_S),
            http_client=http,
            default_headers=_without_openais_headers(endpoint) if self._is_local else None,
        )
        with faults.translated(openai, endpoint.url, endpoint.mask):
            async with client:
                yield client


def _without_openais_headers(endpoint: Endpoint) -> dict[str, Any]:
    """Return headers that keep the OpenAI account in the environment away from other servers."""
    custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    names = [line.partition(":")[0].strip() for line in custom if ":" in line]
    omitted = dict.fromkeys([*names, "OpenAI-Organization", "OpenAI-Project"], openai.omit)
    return {**omitted, "Authorization": f"Bearer {endpoint.key or 'none'}"}
