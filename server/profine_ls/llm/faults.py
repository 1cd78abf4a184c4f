"""Why a request gave no answer. Each message is a clause, so that it can follow a colon."""

import re

from profine_ls.errors import ProfineError
from profine_ls.llm.masking import Mask

_OVERSIZED = re.compile(r"context.{0,20}(length|size|window)|prompt is too long", re.IGNORECASE)
_MAX_DETAIL = 300


class LlmFault(ProfineError):
    """This request failed; another may not."""


class Unavailable(LlmFault):
    """Further requests would fail the same way."""


class Oversized(LlmFault):
    def __init__(self) -> None:
        super().__init__(
            "the request is larger than the model's context; lower the LLM's `prompt_tokens` or "
            "`reply_tokens`, or choose a model with a larger context"
        )


def over_budget(prompt_tokens: int) -> LlmFault:
    problem = f"the request does not fit into {prompt_tokens:,} tokens"
    return LlmFault(f"{problem}; raise the LLM's `prompt_tokens`")


def truncated(reply_tokens: int) -> LlmFault:
    problem = f"the reply was cut off at {reply_tokens:,} tokens"
    return LlmFault(f"{problem}; raise the LLM's `reply_tokens`")


def timed_out(url: str, seconds: float) -> LlmFault:
    return Unavailable(f"{url} gave no answer within {seconds:g} s; raise the LLM's `timeout`")


def refused() -> LlmFault:
    return LlmFault("the model refused the request")


def not_an_api(url: str) -> LlmFault:
    return Unavailable(f"{url} does not answer as this provider's API does; check the base URL")


def unreachable(url: str) -> LlmFault:
    return Unavailable(f"{url} could not be reached; check the base URL and the network")


def from_status(status: int, body: object, url: str, mask: Mask) -> LlmFault:
    detail = " ".join(mask(_message_in(body)).split())[:_MAX_DETAIL].rstrip(".")
    said = f" (HTTP {status}: {detail})" if detail else f" (HTTP {status})"
    if status == 401:  # these messages quote a part of the key
        return Unavailable(f"{url} did not accept the API key")
    if status == 413 or (status in (400, 422, 500) and _OVERSIZED.search(detail)):
        return Oversized()
    problem = {
        402: "wants payment",
        403: "does not allow this key to do that",
        404: "knows no such model or path; check the model's name and the base URL",
        429: "is limiting the rate or the quota; try again later",
    }.get(status, "failed; try again later" if status >= 500 else "rejected the request")
    return Unavailable(f"{url} {problem}{said}")


def _message_in(body: object) -> str:
    match body:
        case {"error": inner} | {"message": inner}:
            return _message_in(inner)
    return body if isinstance(body, str) else ""
