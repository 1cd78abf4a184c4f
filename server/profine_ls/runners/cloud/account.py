"""Connects to Modal. Calls run on a thread of their own, so that each can be cancelled."""

import asyncio
import concurrent.futures
import contextlib
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar

import modal
import modal.config

from profine_ls.errors import Cancelled, ProfineError
from profine_ls.records.cloud import SandboxInfo

T = TypeVar("T")

APP = "profine"

_POLL_S = 0.1
_PATIENCE_S = 20.0  # The SDK itself takes a minute to give up on a server.
_UNREACHABLE = "Modal cannot be reached. Check the network, and https://status.modal.com."
SIGN_IN = (
    "Run `modal token new`, set MODAL_TOKEN_ID and MODAL_TOKEN_SECRET, or use "
    '"Profine: Set Modal Token" in the editor.'
)


class Unreachable(ProfineError):
    pass


class Account:
    def __init__(self, loop: asyncio.AbstractEventLoop, cancel: threading.Event) -> None:
        self._loop, self._cancel = loop, cancel
        self.client: Any = None
        self.app: Any = None

    @property
    def is_cancelled(self) -> bool:
        return self._cancel.is_set()

    def start(self, work: Awaitable[T]) -> concurrent.futures.Future[T]:
        async def awaited() -> T:
            return await work

        return asyncio.run_coroutine_threadsafe(awaited(), self._loop)

    def wait(
        self,
        work: Awaitable[T],
        patience_s: float | None = _PATIENCE_S,
        meanwhile: Callable[[float], None] = lambda _: None,
        can_cancel: bool = True,
    ) -> T:
        """Return the result of `work`, and cancel it if the wait is interrupted.

        `meanwhile` is called regularly with the seconds waited so far.
        """
        future, started = self.start(work), time.monotonic()
        try:
            while not concurrent.futures.wait([future], _POLL_S).done:
                waited = time.monotonic() - started
                if can_cancel and self._cancel.is_set():
                    raise Cancelled
                if patience_s is not None and waited > patience_s:
                    raise Unreachable(_UNREACHABLE)
                meanwhile(waited)
            return future.result()
        finally:
            future.cancel()

    def sign_in(self, token: Mapping[str, str]) -> None:
        async def connect() -> None:
            if token:
                self.client = await modal.Client.from_credentials.aio(token["id"], token["secret"])
            self.app = await modal.App.lookup.aio(APP, create_if_missing=True, client=self.client)

        self.wait(connect())

    def live_rates(self) -> dict[str, float]:
        """Return Modal's current prices, or an empty dict if they cannot be read."""
        with contextlib.suppress(modal.exception.Error, Unreachable):
            rates = self.wait(
                modal.Workspace.from_context(client=self.client).billing.rates.aio(), 5
            )
            return {key: float(rates[key]) for key in rates}
        return {}

    def sandboxes(self, tags: dict[str, str] | None = None) -> list[Any]:
        async def listed() -> list[Any]:
            found = modal.Sandbox.list.aio(app_id=self.app.app_id, tags=tags, client=self.client)
            return [sandbox async for sandbox in found if await sandbox.poll.aio() is None]

        return self.wait(listed(), can_cancel=False)

    def describe(self, sandbox: Any) -> SandboxInfo:
        tags = self.wait(sandbox.get_tags.aio())
        ends_by = datetime.fromtimestamp(float(tags["ends_by"]), UTC) if "ends_by" in tags else None
        return SandboxInfo(
            id=sandbox.object_id,
            hardware=tags.get("hardware"),
            project=tags.get("project"),
            ends_by=ends_by,
        )

    def stop(self, sandbox: Any) -> None:
        self.wait(sandbox.terminate.aio(), can_cancel=False)


def has_token() -> bool:
    return any(map(modal.config.config.get, ("token_id", "access_token", "oauth_refresh_token")))


@contextlib.contextmanager
def open_account(token: Mapping[str, str], cancel: threading.Event) -> Iterator[Account]:
    """Sign in to Modal, turn its errors into `ProfineError`, and keep its output off stdout."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="modal", daemon=True)
    thread.start()
    account = Account(loop, cancel)
    try:
        with contextlib.redirect_stdout(sys.stderr), translated_errors():
            account.sign_in(token)
            yield account
    finally:
        with contextlib.suppress(ProfineError):
            account.wait(_wind_down(), 2, can_cancel=False)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextlib.contextmanager
def translated_errors() -> Iterator[None]:
    errors = modal.exception
    try:
        yield
    except errors.AuthError as error:
        is_missing = "missing" in str(error)
        problem = "There is no Modal token" if is_missing else "Modal refused the token"
        raise ProfineError(f"{problem}. {SIGN_IN}") from None
    except (errors.ConnectionError, errors.ServiceError) as error:
        raise Unreachable(f"{_UNREACHABLE} Its client says: {error}") from error
    except errors.NotFoundError as error:
        raise ProfineError(f"Modal: {error}. Check the names in [tool.profine.modal].") from error
    except errors.ResourceExhaustedError as error:
        raise ProfineError(f"Modal: {error}. Check your workspace's limits and budget.") from error
    except errors.Error as error:
        raise ProfineError(f"Modal failed: {error}") from error


async def _wind_down() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
