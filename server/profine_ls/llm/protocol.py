"""Defines what a provider's client offers. It raises `LlmFault`, and never an SDK's error."""

from typing import Literal, Protocol

from profine_ls.records.base import Model
from profine_ls.records.llm import LlmRequest

CONNECT_S = 10.0

Ending = Literal["finished", "truncated", "refused", "oversized", "unfinished"]


class Reply(Model):
    text: str
    ending: Ending
    input_tokens: int | None
    output_tokens: int | None


class Client(Protocol):
    async def complete(self, request: LlmRequest, reply_tokens: int) -> Reply: ...

    async def models(self) -> list[str]: ...
