"""Runs a stage on a thread, with the protocol's progress and cancellation."""

import asyncio
import itertools
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from mcp.server.mcpserver import Context as Request
from mcp.server.mcpserver.exceptions import ToolError

from profine_ls.context import UserInterface
from profine_ls.errors import ProfineError, from_system
from profine_ls.mcp.permissions import Bill

T = TypeVar("T")

_POLL_S, _HEARTBEAT_S = 0.5, 10.0


class Call(UserInterface):
    def __init__(self) -> None:
        self.cancel = threading.Event()
        self.activity = "Waiting for an earlier call"
        self.notices: list[str] = []
        self.bill: Bill | None = None

    def progress(self, message: str) -> None:
        self.activity = message

    def notice(self, message: str) -> None:
        self.notices.append(message)

    def confirm(self, offer: str, is_large: bool) -> bool:
        """Agree to rent a GPU only if the call was given a spending cap."""
        if self.bill is None or self.bill.settings.max_cost is None:
            return False
        self.bill.agreed_at = time.monotonic()
        self.notice(offer)
        return True


class Calls:
    """Calls run one at a time, since runs on one machine would disturb each other's timing."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._latest: Call | None = None

    async def run(self, request: Request[Any, Any], work: Callable[[Call], T]) -> T:
        call = Call()
        reporting = asyncio.create_task(_report_progress(request, call))
        try:
            async with self._turn:
                call.progress("Starting")
                return await self._on_the_thread(call, work)
        except ProfineError as error:
            raise ToolError(str(error)) from error
        except OSError as error:
            raise ToolError(str(from_system(error))) from error
        finally:
            reporting.cancel()

    def end(self) -> None:
        """Cancel the running call, and wait until it has cleaned up."""
        if self._latest is not None:
            self._latest.cancel.set()
        self._thread.shutdown()

    async def _on_the_thread(self, call: Call, work: Callable[[Call], T]) -> T:
        self._latest = call
        try:
            return await asyncio.wrap_future(self._thread.submit(work, call))
        except asyncio.CancelledError:
            call.cancel.set()  # The next call's work waits until this one's has ended.
            raise


async def _report_progress(request: Request[Any, Any], call: Call) -> None:
    """Report progress, even while nothing changes, since a client may give up on a silent call."""
    said, said_at = "", 0.0
    for count in itertools.count(1):
        await asyncio.sleep(_POLL_S)
        if call.activity != said or time.monotonic() - said_at > _HEARTBEAT_S:
            said, said_at = call.activity, time.monotonic()
            await request.report_progress(count, message=said)
