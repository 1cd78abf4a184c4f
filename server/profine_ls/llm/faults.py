"""Explains why a request got no answer. Each message is a clause, so it can follow a colon."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from profine_ls.errors import ProfineError
from profine_ls.probe.wire.masking import Mask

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


def past_limit(problem: str, setting: str, kind: type[LlmFault] = LlmFault) -> LlmFault:
    return kind(f"{problem}; raise the LLM's `{setting}`")


def not_an_api(url: str) -> LlmFault:
    return Unavailable(f"{url} does not answer as this provider's API does; check the base URL")


@contextmanager
def translated(sdk: ModuleType, url: str, mask: Mask) -> Iterator[None]:
    """Turn an SDK's errors into `LlmFault`. Both providers give their errors the same names."""
    try:
        yield
    except sdk.APIStatusError as error:
        raise _from_status(error.status_code, error.body, url, mask) from None
    except sdk.APIConnectionError:
        problem = f"{url} could not be reached; check the base URL and the network"
        raise Unavailable(problem) from None
    except sdk.APIError:
        raise not_an_api(url) from None


def _from_status(status: int, body: object, url: str, mask: Mask) -> LlmFault:
    detail = " ".join(mask(_message_in(body)).split())[:_MAX_DETAIL].rstrip(".")
    said = f" (HTTP {status}: {detail})" if detail else f" (HTTP {status})"
    if status == 401:  # The server's message may quote a part of the key.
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
