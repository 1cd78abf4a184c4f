"""Time and memory of `import-trace` on a recorded GPU trace, repeated to 125 and 500 MB."""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

RECORDED = Path(__file__).parents[1] / "tests" / "data" / "traces" / "char_lm.json.gz"
SIZES_MB = (125, 500)
MAX_MEMORY_MB, MAX_SLOWDOWN = 1000, 1.3
_PERIOD_US, _ID_STRIDE = 200_000, 100_000


def write_trace(path: Path, size: int) -> None:
    events = json.loads(gzip.decompress(RECORDED.read_bytes()))["traceEvents"]
    with path.open("w") as file:
        file.write('{"traceEvents": [{}')
        repeat = 0
        while file.tell() < size:
            file.writelines(f",\n{json.dumps(shifted(event, repeat))}" for event in events)
            repeat += 1
        file.write("]}")


def shifted(event: dict[str, Any], repeat: int) -> dict[str, Any]:
    args = dict(event.get("args", {}))
    for key in args.keys() & {"correlation", "Sequence number"}:
        args[key] += repeat * _ID_STRIDE
    return {**event, "ts": event["ts"] + repeat * _PERIOD_US, "args": args}


def measure(trace: Path) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    command = [str(Path(sys.executable).with_name("profine")), "import-trace", trace.name]
    started = time.perf_counter()
    process = subprocess.Popen(command, cwd=trace.parent, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("The import failed.")
    return time.perf_counter() - started, usage.ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def main() -> int:
    print("| Trace | Time | Peak memory |\n| --- | --- | --- |")
    rates = []
    with tempfile.TemporaryDirectory() as folder:
        for size in SIZES_MB:
            write_trace(trace := Path(folder, "trace.json"), size * 1_000_000)
            seconds, memory = measure(trace)
            rates.append(seconds / size)
            print(f"| {size} MB | {seconds:.1f} s | {memory:.0f} MB |", flush=True)
    print(f"\nTime for each megabyte grew {rates[-1] / rates[0]:.2f}×.")
    return 0 if memory < MAX_MEMORY_MB and rates[-1] / rates[0] < MAX_SLOWDOWN else 1


if __name__ == "__main__":
    sys.exit(main())
