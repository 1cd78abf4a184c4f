"""Lists the hosts and clusters that the user could choose, without contacting any."""

import contextlib
import glob
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from profine_ls.settings.hardware import SLURM, SSH, is_host_name
from profine_ls.settings.project import RunSettings

_ENTRY = re.compile(r"^\s*(host|include)[\s=]+([^#\n]+)", re.IGNORECASE | re.MULTILINE)
_MAX_INCLUDES = 4


def known_hosts(settings: RunSettings) -> list[str]:
    """Return values of `hardware`: Slurm if it is at hand, and the hosts in ssh's configuration."""
    has_slurm = settings.slurm.host or shutil.which("salloc")
    hosts = dict.fromkeys(_hosts_in(Path.home() / ".ssh" / "config", _MAX_INCLUDES))
    return [*([SLURM] if has_slurm else []), *(f"{SSH}:{host}" for host in hosts)]


def _hosts_in(file: Path, depth: int) -> Iterator[str]:
    with contextlib.suppress(OSError):
        for keyword, words in _ENTRY.findall(file.read_text("utf-8", "replace")):
            for word in (word.strip('"') for word in words.split()):
                if keyword.lower() == "host" and is_host_name(word):
                    yield word
                elif keyword.lower() == "include" and depth:
                    for name in sorted(
                        glob.glob(str(Path.home() / ".ssh" / Path(word).expanduser()))
                    ):
                        yield from _hosts_in(Path(name), depth - 1)
