"""The time and memory of `check` on a large folder, beside another commit's.

    python benchmarks/large_check.py FOLDER CHECKOUT

FOLDER should hold thousands of files, such as the sources of torch, transformers, timm and
Lightning. Memory is the most that all of the command's processes held at one time.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from commands import REPOSITORY, command_line

MIN_SPEEDUP, MAX_BYTES = 2.0, 1e9


def resident_bytes(process: psutil.Process) -> int:
    with contextlib.suppress(psutil.Error):
        return sum(each.memory_info().rss for each in (process, *process.children(True)))
    return 0


def measure(folder: Path, checkout: Path) -> tuple[float, int]:
    started, peak = time.monotonic(), 0
    command = command_line("check", "--root", ".", checkout=checkout)
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen(command, cwd=folder, stdout=output, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            peak = max(peak, resident_bytes(process))
            time.sleep(0.2)
        seconds = time.monotonic() - started
        output.seek(0)
        findings = len(json.load(output)["findings"])
    print(f"{checkout}: {seconds:.0f} s, {peak / 1e6:,.0f} MB, {findings} findings", flush=True)
    return seconds, peak


def main(folder: Path, other: Path) -> int:
    (seconds, peak), (other_seconds, _) = measure(folder, REPOSITORY), measure(folder, other)
    print(f"{other_seconds / seconds:.1f}× as fast")
    return int(other_seconds / seconds < MIN_SPEEDUP or peak > MAX_BYTES)


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])) if len(sys.argv) == 3 else __doc__)
