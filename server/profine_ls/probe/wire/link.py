"""What the server and its agent on another machine tell each other, one message a line.

Every request has a number, and the replies to it carry the same.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO

from .jobs import Job

# Each reply begins with this. Whatever else is printed comes from the shell's start-up files.
MARK = b"@profine "
BEAT_S = 2.0
FOLDER = "PROFINE_FOLDER"  # The shell sets this variable if it has found the project.
# This runs as `python -c`. It takes the zipped probe from the first line, and starts the agent.
BOOTSTRAP = """
import base64, sys, tempfile
print("\\n@profine ready", flush=True)
line = sys.stdin.buffer.readline()
with tempfile.NamedTemporaryFile(suffix=".zip") as file:
    file.write(base64.b64decode(line))
    file.flush()
    sys.path[0] = file.name
    from _profine_probe.far.agent import serve
serve(line)
"""
READY = MARK + b"ready"
_PART_BYTES = 1 << 16


def whole_lines(stream: IO[bytes], on_heard: Callable[[], None]) -> Iterator[bytes]:
    """Yield each line. On a slow link, a part of a long line is a sign of life too."""
    parts = list[bytes]()
    while part := stream.readline(_PART_BYTES):
        on_heard()
        parts.append(part)
        if part.endswith(b"\n"):
            yield b"".join(parts)
            parts.clear()


@dataclass(frozen=True)
class Allocation:
    """Asks for nodes of a Slurm cluster."""

    options: list[str]  # These are salloc's.
    job: str | None  # The user has this allocation, which is joined and not given back.
    nodes: int
    gpus: int | None  # Each node has this many.
    shared_scratch: str  # All nodes see this folder.


@dataclass(frozen=True)
class Open:
    """Opens the project. The reply is `Opened`, after a `Waiting` for as long as it takes."""

    launcher: list[str]
    digests: dict[str, str]  # These are the SHA-256 digests of the user's code and configuration.
    patience_s: float  # After a silence of this length, everything is ended.
    allocation: Allocation | None = None


@dataclass(frozen=True)
class Put:
    name: str
    files: dict[str, str]  # The contents are in Base64.


@dataclass(frozen=True)
class Execute:
    job: Job  # Its events are the replies, and `Done` follows them.


@dataclass(frozen=True)
class Stop:
    """Ends the job of the request that has the same number."""


@dataclass(frozen=True)
class Fetch:
    address: str
    name: str


@dataclass(frozen=True)
class Inspect:
    code: str  # The script's interpreter runs this, and `Done` has its output.


@dataclass(frozen=True)
class Confirm:
    """Asks whether the machine is still ours, so that no script is blamed for ending with it."""


@dataclass(frozen=True)
class Beat:
    """Says that the sender is still there."""


@dataclass(frozen=True)
class Waiting:
    message: str


@dataclass(frozen=True)
class Opened:
    folder: str | None  # With None, the project has only the files that are sent.
    python: str
    differing: list[str] = field(default_factory=list)  # These files are not as the digests say.
    is_spread: bool = False  # The runs are on other nodes, where no signal reaches them.


@dataclass(frozen=True)
class Chunk:
    data: str  # It is compressed by zlib, and in Base64.


@dataclass(frozen=True)
class Done:
    output: str = ""


@dataclass(frozen=True)
class Fault:
    """Says that a request failed. With the number 0, the agent cannot go on at all."""

    message: str
