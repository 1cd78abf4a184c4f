"""Creates or reuses one Sandbox, runs commands in it, and stops it."""

import asyncio
import contextlib
import hashlib
import io
import json
import queue
import secrets
import tarfile
import time
from collections.abc import Awaitable, Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import modal

from profine_ls.errors import ProfineError
from profine_ls.probe.host.station import PROBE_NAME
from profine_ls.probe.wire.jobs import SHARED
from profine_ls.runners.cloud.account import Account, Unreachable
from profine_ls.runners.cloud.provisions import CACHES, Provisions
from profine_ls.runners.cloud.upload import Upload, stamps_of
from profine_ls.runners.cloud.variables import Variables
from profine_ls.runners.local import probe_files

T = TypeVar("T")

_TOP = "/workspace"
_HEARTBEAT_S, _LEASE_S = 5.0, 45.0
_IDLE_S = 30  # An abandoned Sandbox outlives its lease by this long.
_TRANSFER_S = 600.0
_RETRY_S = 1.0
_OUTAGES = (modal.exception.ServiceError, modal.exception.ConnectionError, OSError)
_SDK_ERRORS = (modal.exception.Error, Unreachable, OSError)
_ENDINGS = {
    "timeout": "The run reached its spending cap, and was stopped. Raise --max-cost.",
    "spend_limit": "Your Modal workspace is at its spending limit. Raise it in Modal's settings.",
    "scheduling_timeout": "Modal had no capacity for this GPU. Try again, or another preset.",
    "user_terminated": "The Sandbox was stopped from outside.",
    **dict.fromkeys(
        ("memory_limit", "memory_contention", "memory_thrashing"),
        "The Sandbox ran out of host memory. Raise `memory_gib` in [tool.profine.modal].",
    ),
}


class Preempted(ProfineError):
    def __init__(self) -> None:
        super().__init__("Modal took the Sandbox back twice (preemption). Try again later.")


@dataclass(frozen=True)
class Order:
    hardware: str
    gpu: str
    cores: float
    memory_gib: float
    provisions: Provisions
    upload: Upload
    variables: Variables
    data_folders: list[str]
    warm_s: int | None  # The Sandbox may wait this long for the next command.

    @property
    def name(self) -> str:
        wishes = (self.gpu, self.cores, self.memory_gib, self.warm_s, self.provisions.identity)
        return f"{self.hardware}-{hashlib.sha256(repr(wishes).encode()).hexdigest()[:16]}"


class Machine:
    def __init__(self, account: Account, order: Order, progress: Callable[[str], None]) -> None:
        self._account, self._order, self._progress = account, order, progress
        self._sandbox: Any = None
        self._holder: Any = None
        self._ticket = secrets.token_hex(8)
        self._is_named = bool(order.warm_s)
        self._idle_s = order.warm_s or _IDLE_S
        self._deadline = 0.0
        self._started: float | None = None
        self._ended: float | None = None

    @property
    def billed_s(self) -> float:
        return 0.0 if self._started is None else (self._ended or time.monotonic()) - self._started

    def start(self, lifetime_s: float, expected_s: float) -> None:
        held = self._reuse(lifetime_s, expected_s) if self._is_named else None
        if held is None:
            self._sandbox = self._create(lifetime_s)
        with self._explained():
            if held is None:
                held = self._hold(self._sandbox, lifetime_s) or {}
            self._synchronize(held)

    def stop(self, may_stay: bool) -> bool:
        """Release the Sandbox and return whether it stays warm.

        If Modal cannot be reached, the Sandbox ends after its lease runs out.
        """
        self._ended = time.monotonic()
        if self._holder is not None:
            self._holder[1].cancel()
        with contextlib.suppress(*_SDK_ERRORS):
            if may_stay and self._is_named and self._holder is not None:
                self._account.wait(_close_input(self._holder[0]), can_cancel=False)
                return True
            # A request that was cancelled may have made a Sandbox whose id never arrived.
            tags = {"ticket": self._ticket}
            ours = [self._sandbox] if self._sandbox else self._account.sandboxes(tags)
            for sandbox in ours:
                self._account.stop(sandbox)
        return False

    def send(self, files: Mapping[str, bytes]) -> None:
        with self._explained():
            self._unpack(self._sandbox, files)

    def receive(self, path: str) -> bytes:
        with self._explained():
            data: bytes = self._call(self._sandbox.filesystem.read_bytes.aio, f"{_TOP}/{path}")
            return data

    def lines_of(self, *command: str, secret: dict[str, str]) -> Generator[bytes, None, None]:
        """Run a command of `probe/remote.py` and yield its output, until the iterator is closed."""
        with self._explained():
            process = self._call(partial(_remote, secret=secret), self._sandbox, *command)
            lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
            reading = self._account.start(_read_lines(process, lines))
            try:
                while not (reading.done() and lines.empty()):
                    if lines.empty():
                        self._wait(asyncio.sleep(0.05))
                        self._watch(0.0)
                    else:
                        yield lines.get()
                reading.result()
                self._require_success(process)
            finally:
                if reading.cancel():
                    with contextlib.suppress(*_SDK_ERRORS):
                        self._account.wait(_close_input(process), 5, can_cancel=False)

    def require_running(self) -> None:
        """Raise if the Sandbox has ended, so that the script is not blamed for dying with it."""
        with self._explained():
            if self._call(self._sandbox.poll.aio) is not None or time.monotonic() > self._deadline:
                raise modal.exception.SandboxTerminatedError

    def _reuse(self, lifetime_s: float, expected_s: float) -> dict[str, Any] | None:
        """Take a free warm Sandbox that will last long enough, and return its files' stamps."""
        for warm in self._account.sandboxes({"name": self._order.name}):
            ends_by = self._account.describe(warm).ends_by
            with contextlib.suppress(*_SDK_ERRORS):  # The Sandbox may just have ended.
                if (held := self._hold(warm, lifetime_s)) is None:
                    continue
                if ends_by is not None and ends_by.timestamp() > time.time() + expected_s:
                    self._sandbox = warm
                    return held
                self._holder[1].cancel()
                self._account.stop(warm)
        self._started = self._holder = None
        return None

    def _create(self, lifetime_s: float) -> Any:
        order, provisions = self._order, self._order.provisions
        tags = {
            "ticket": self._ticket,
            "hardware": order.hardware,
            "project": order.upload.root.name[:60],
            "ends_by": f"{time.time() + lifetime_s:.0f}",
        }
        if self._is_named:
            tags["name"] = order.name
        request = modal.Sandbox.create.aio(
            *("sleep", str(int(lifetime_s))),  # An image's own command may end at once.
            app=self._account.app,
            client=self._account.client,
            tags=tags,
            image=provisions.image,
            gpu=order.gpu,
            # The requests are also the limits, since use beyond a request is billed.
            cpu=(order.cores, order.cores),
            memory=(int(order.memory_gib * 1024),) * 2,
            timeout=int(lifetime_s),
            idle_timeout=self._idle_s,
            workdir=_TOP,
            env={**CACHES, SHARED: provisions.shared_folder},
            secrets=provisions.secrets,
            volumes=provisions.volumes,
        )

        def waiting(seconds: float) -> None:
            self._progress(f"Waiting for a free {order.hardware} on Modal: {seconds:.0f} s")

        try:
            return self._account.wait(request, None, waiting)
        except modal.exception.ResourceExhaustedError as error:
            if "capacity" in str(error):  # The SDK raises the same error for account limits.
                raise ProfineError(_ENDINGS["scheduling_timeout"]) from error
            raise

    def _hold(self, sandbox: Any, lifetime_s: float) -> dict[str, Any] | None:
        """Take the Sandbox's lease and return its files' stamps, or None if it is in use."""
        self._started = self._started or time.monotonic()
        self._deadline = time.monotonic() + lifetime_s
        self._unpack(sandbox, {f"probe/{path}": data for path, data in probe_files().items()})
        process = self._wait(_remote(sandbox, "hold", str(_LEASE_S), str(lifetime_s)))
        manifest = self._wait(_first_line(process))
        if not manifest:
            self._require_success(process)
            return None
        self._holder = (process, self._account.start(_beat(process)))
        held: dict[str, Any] = json.loads(manifest)
        return held

    def _synchronize(self, held: Mapping[str, Any]) -> None:
        upload = self._order.upload
        wanted = stamps_of(upload.files)
        changed = [path for path in wanted if held.get(path) != wanted[path]]
        self._progress(f"Preparing: sending {len(changed):,} files")
        files = {f"project/{path}": (upload.root / path).read_bytes() for path in changed}
        folders = {"data": self._order.data_folders, "empty": upload.empty_folders}
        listing = json.dumps({"files": wanted, **folders}).encode()
        self._unpack(self._sandbox, {**files, "wanted.json": listing})
        self._require_success(
            self._call(_remote, self._sandbox, "settle", self._order.provisions.data_folder)
        )

    def _unpack(self, sandbox: Any, files: Mapping[str, bytes]) -> None:
        archive = f"{_TOP}/{self._ticket}.tar.gz"
        self._call(sandbox.filesystem.write_bytes.aio, _packed(files), archive)
        start = partial(sandbox.exec.aio, text=False)
        self._require_success(self._call(start, "python", "-m", "tarfile", "-e", archive))

    def _require_success(self, process: Any) -> None:
        if code := self._call(process.wait.aio):
            said = self._wait(process.stderr.read.aio()).decode(errors="replace").strip()
            raise modal.exception.ExecutionError(said.rpartition("\n")[2] or f"status {code}")

    def _call(self, work: Callable[..., Awaitable[T]], *arguments: object) -> T:
        return self._wait(_despite_outages(partial(work, *arguments)))

    def _wait(self, work: Awaitable[T]) -> T:
        return self._account.wait(work, _TRANSFER_S, self._watch)

    def _watch(self, _: float) -> None:
        if self._holder is not None and self._holder[1].done() and not self._holder[1].cancelled():
            self._holder[1].result()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        """Replace an SDK error with the reason why the Sandbox ended, which says more."""
        try:
            yield
        except _SDK_ERRORS as error:
            try:
                status = self._account.wait(self._sandbox.status.aio(), 10)
            except _SDK_ERRORS:
                raise ProfineError(
                    "The connection to Modal was lost. The Sandbox ends by itself within "
                    f"{_LEASE_S + self._idle_s:.0f} s. `profine sandboxes --stop` ends it now."
                ) from error
            reason = status.termination_reason
            ending = "timeout" if time.monotonic() > self._deadline else reason and reason.value
            if ending == "preempted":
                raise Preempted from error
            told = _ENDINGS.get(ending, f"The Sandbox failed ({ending or error}).")
            said = f" Modal says: {status.message}" if status.message else ""
            raise ProfineError(told + said) from error


def _packed(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        for path, data in files.items():
            member = tarfile.TarInfo(path)
            member.size, member.mtime = len(data), time.time()
            member.mode = 0o755 if data.startswith((b"#!", b"\x7fELF")) else 0o644
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def _remote(sandbox: Any, *command: str, secret: dict[str, str] | None = None) -> Awaitable[Any]:
    # The output is read as bytes, because the SDK's own decoding fails on one bad byte.
    arguments = ("python", "-S", "-E", "-B", "-m", f"{PROBE_NAME}.remote", *command)
    given = [modal.Secret.from_dict({**secret})] if secret else []
    started: Awaitable[Any] = sandbox.exec.aio(
        *arguments, workdir=f"{_TOP}/probe", text=False, secrets=given
    )
    return started


async def _despite_outages(attempt: Callable[[], Awaitable[T]]) -> T:
    """Try again for as long as a Sandbox waits for its client. The SDK gives up much sooner."""
    began = time.monotonic()
    while True:
        try:
            return await attempt()
        except _OUTAGES:
            if time.monotonic() - began > _LEASE_S:
                raise
            await asyncio.sleep(_RETRY_S)


async def _read_lines(process: Any, lines: queue.SimpleQueue[bytes]) -> None:
    """Read to the end, through any outage. The heartbeat decides when one has lasted too long."""
    rest = b""
    while True:
        with contextlib.suppress(*_OUTAGES):
            async for chunk in process.stdout:  # It goes on from where it was.
                *complete, rest = (rest + chunk).split(b"\n")
                for line in complete:
                    lines.put(line)
            return
        await asyncio.sleep(_RETRY_S)


async def _first_line(process: Any) -> bytes:
    data = b""
    async for chunk in process.stdout:
        if (data := data + chunk).endswith(b"\n"):
            break
    return data


async def _beat(process: Any) -> None:
    while True:
        await asyncio.sleep(_HEARTBEAT_S)
        process.stdin.write(b".")
        await asyncio.wait_for(_despite_outages(process.stdin.drain.aio), _LEASE_S)


async def _close_input(process: Any) -> None:
    process.stdin.write_eof()
    await process.stdin.drain.aio()
    await process.wait.aio()
