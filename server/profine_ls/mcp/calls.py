"""Runs a stage on a thread, with the protocol's progress and cancellation."""

import asyncio
import itertools
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from mcp.server.mcpserver import Context as Request
from mcp.server.mcpserver.exceptions import ToolError

from profine_ls.context import UserInterface
from profine_ls.errors import ProfineError, from_system
from profine_ls.mcp.answers import Soon, StillRunning
from profine_ls.mcp.permissions import Bill

T = TypeVar("T")

_POLL_S, _DONE_POLL_S, _HEARTBEAT_S = 0.5, 0.02, 10.0


class Call(UserInterface):
    def __init__(self) -> None:
        self.cancel = threading.Event()
        self.activity = "Waiting for an earlier call"
        self.notices: list[str] = []
        self.bill: Bill | None = None
        self.was_left = False  # It has answered that it is still running.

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

    def __init__(self, patience_s: float) -> None:
        """Prepare calls that answer StillRunning after `patience_s`, or never if that is 0."""
        self._patience_s = patience_s or None
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._unanswered: list[tuple[Call, Future[Any]]] = []

    async def run(self, request: Request[Any, Any], work: Callable[[Call], T]) -> Soon[T]:
        def start(call: Call) -> T:
            call.progress("Starting")
            return work(call)

        call = Call()
        self._unanswered.append((call, future := self._thread.submit(start, call)))
        return await self._answer(request, call, future)

    async def rejoin(self, request: Request[Any, Any], stops: bool) -> Soon[Any]:
        """Wait for the oldest call that has said that it was still running."""
        left = [(call, future) for call, future in self._unanswered if call.was_left]
        if not left:
            raise ToolError("No call is waiting to give its answer.")
        if stops:
            left[0][0].cancel.set()
        return await self._answer(request, *left[0])

    def end(self) -> None:
        """Cancel all calls, and wait until the running one has cleaned up."""
        for call, _ in self._unanswered:
            call.cancel.set()
        self._thread.shutdown(cancel_futures=True)

    async def _answer(self, request: Request[Any, Any], call: Call, future: Future[T]) -> Soon[T]:
        reporting = asyncio.create_task(_report_progress(request, call))
        deadline, call.was_left = time.monotonic() + (self._patience_s or math.inf), False
        try:
            while not future.done() and time.monotonic() < deadline:
                await asyncio.sleep(_DONE_POLL_S)
            call.was_left = not future.done()
            answer = StillRunning(still_running=call.activity) if call.was_left else future.result()
            return Soon(answer)
        except asyncio.CancelledError:
            future.cancel()
            call.cancel.set()  # The next call's work waits until this one's has ended.
            raise
        except ProfineError as error:
            raise ToolError(str(error)) from error
        except OSError as error:
            raise ToolError(str(from_system(error))) from error
        finally:
            reporting.cancel()
            if not call.was_left:
                self._unanswered.remove((call, future))


async def _report_progress(request: Request[Any, Any], call: Call) -> None:
    """Report progress, even while nothing changes, since a client may give up on a silent call."""
    said, said_at = "", 0.0
    for count in itertools.count(1):
        await asyncio.sleep(_POLL_S)
        if call.activity != said or time.monotonic() - said_at > _HEARTBEAT_S:
            said, said_at = call.activity, time.monotonic()
            await request.report_progress(count, message=said)
