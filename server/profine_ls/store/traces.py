"""Reads a trace file, plain or gzipped, in pieces."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

from profine_ls.errors import ProfineError

_CHUNK_BYTES = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"


def trace_chunks(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_MAGIC) else raw
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ProfineError("The compressed trace is cut short or damaged.", str(path)) from error
    except OSError as error:
        raise ProfineError(f"Cannot read the trace: {error.strerror}.", str(path)) from error
