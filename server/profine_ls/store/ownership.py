"""Which files in a folder Profine wrote. It replaces and removes no others."""

import contextlib
import hashlib
import itertools
import re
from collections.abc import Mapping
from pathlib import Path

from profine_ls.errors import ProfineError
from profine_ls.source.writing import write_atomically

LEDGER = ".profine-files"

_RECORD = re.compile(rb'\{\s*"schema_version"')


def write_beside_the_users(folder: Path, name: str, data: bytes) -> None:
    path = folder / name
    if path.is_file():
        old = path.read_bytes()
        if _entry(name, old) not in _entries(folder) and not _RECORD.match(old):
            message = f"{path} is not as Profine wrote it, so it was left."
            raise ProfineError(f"{message} Move it, or choose another output folder with -o.")
    with (folder / LEDGER).open("a", encoding="utf-8") as ledger:
        ledger.write(_entry(name, data))
    write_atomically(path, data)


def replace_own_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace the files that Profine wrote. A user's file in the way gets the suffix `.yours`."""
    entries = _entries(folder)
    for path in sorted(folder.rglob("*"), reverse=True):
        name = path.relative_to(folder).as_posix()
        if path.is_dir() and not path.is_symlink():
            with contextlib.suppress(OSError):  # The folder is not empty.
                path.rmdir()
        elif path.is_file() and _entry(name, path.read_bytes()) in entries:
            path.unlink()
        elif name != LEDGER and any(f"{new}/".startswith(f"{name}/") for new in files):
            names = (path.with_name(f"{path.name}.yours{n or ''}") for n in itertools.count())
            path.rename(next(other for other in names if not other.exists()))
    write_atomically(folder / LEDGER, "".join(itertools.starmap(_entry, files.items())).encode())
    for name, data in files.items():
        write_atomically(folder / name, data)


def _entries(folder: Path) -> set[str]:
    ledger = folder / LEDGER
    return set(ledger.read_text("utf-8").splitlines(keepends=True) if ledger.is_file() else ())


def _entry(name: str, data: bytes) -> str:
    return f"{hashlib.sha256(data).hexdigest()} {name}\n"
