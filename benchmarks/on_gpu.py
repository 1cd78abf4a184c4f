"""Runs the GPU's tests and benchmarks from a kit, in parts of under eight minutes each.

    python KIT/benchmarks/on_gpu.py RESULTS.json [--parts N] [--only PART ...]

gpu_kit.py packs KIT. This Python needs only torch, NumPy and SciPy, and nothing is installed into
it. Each call runs the parts that RESULTS.json lacks, or the next N of them, and prints the targets.
Keep to one kind of card, because parts are compared.
"""

import argparse
import json
import os
import signal
import site
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
import zipfile
from pathlib import Path
from typing import Any

KIT = Path(__file__).resolve().parents[1]
LIMIT_S, ENDING_S = 450, 20
INSTALLED = "PROFINE_KIT_IS_INSTALLED"


def install(folder: Path) -> Path:
    """Makes an environment with the kit's packages in front of this Python's own."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for wheel in (KIT / "wheels").glob("*.whl"):
        zipfile.ZipFile(wheel).extractall(packages)
    lines = (f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages())
    (packages / "machine.pth").write_text("".join(lines))
    return folder / "bin" / "python"


def run_part(name: str) -> dict[str, Any]:
    """At the limit it is interrupted, so that the tests that have run still count."""
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        stored, log = Path(scratch, "result.json"), Path(scratch, "log")
        command = [sys.executable, KIT / "benchmarks/gpu_parts.py", name, KIT / "checkouts", stored]
        with log.open("w") as output:
            options = {"stdout": output, "stderr": output, "start_new_session": True}
            process = subprocess.Popen(command, **options)
        is_late = not ends_within(process, LIMIT_S, signal.SIGINT)
        ends_within(process, ENDING_S, signal.SIGKILL)
        said = log.read_text(errors="replace")
        last_line = said.strip().rpartition("\n")[2]
        result = json.loads(stored.read_text()) if stored.exists() else {"error": last_line}
    if is_late:
        result["error"] = f"It was stopped after {LIMIT_S} s."
    return {**result, "part_s": round(time.monotonic() - started), "output": said[-4000:]}


def ends_within(process: subprocess.Popen[bytes], seconds: float, or_else: int) -> bool:
    try:
        process.wait(seconds)
    except (subprocess.TimeoutExpired, KeyboardInterrupt) as error:
        os.killpg(process.pid, or_else)
        if isinstance(error, KeyboardInterrupt):
            raise
        return False
    return True


def report(results: dict[str, Any]) -> bool:
    """Prints the targets, and returns whether all are met."""
    from gpu_parts import BUDGET_S, EXAMPLES, untuned_scripts

    def speed_over(name: str, other: str) -> float | None:
        ours, theirs = (results.get(part, {}).get("step_ms") for part in (name, other))
        return theirs / ours if ours and theirs else None

    gains = [results.get(name, {}).get("speedup") for name in untuned_scripts()]
    figures = [
        ("minGPT over the five edits", speed_over("chargpt", "five_edits"), 2),
        ("00_orig.py over its author's", speed_over("llms_from_scratch", "authors_edit"), 0.9),
        ("CleanRL's PPO over LeanRL's", speed_over("ppo_continuous", "leanrl"), 0),
        ("Geometric mean", statistics.geometric_mean(gains) if all(gains) else None, 2.5),
        *((name, results.get(name, {}).get("speedup"), least) for name, least in EXAMPLES.items()),
    ]
    for title, figure, least in figures:
        target = f"; target {least}×" if least else ""
        print(f"{title}: {'unmeasured' if figure is None else f'{figure:.2f}×'}{target}")
    late = [name for name, result in results.items() if result.get("seconds", 0) > BUDGET_S]
    print(f"Searches that took over {BUDGET_S} s: {', '.join(late) or 'none'}")
    first_s, whole_s = (results.get("chargpt", {}).get(key) for key in ("first_s", "seconds"))
    print(f"minGPT: a first gain at {first_s} s, the result at {whole_s} s; target 60 and 180")
    failed = [name for name, result in results.items() if "error" in result]
    print(f"Parts that failed: {', '.join(failed) or 'none'}")
    is_slow = (first_s or BUDGET_S) > 60 or (whole_s or BUDGET_S) > 180
    return not (late or failed or is_slow or any((f or 0) < least for _, f, least in figures))


def main() -> int:
    if INSTALLED not in os.environ:
        with tempfile.TemporaryDirectory() as folder:
            command = [install(Path(folder)), __file__, *sys.argv[1:]]
            return subprocess.call(command, env={**os.environ, INSTALLED: "1"})
    from gpu_parts import all_parts
    from public_scripts import device_of

    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--parts", type=int)
    parser.add_argument("--only", nargs="+", choices=all_parts(), help="runs these, even again")
    options = parser.parse_args()
    if (device := device_of(sys.executable)) == "cpu":
        parser.error("this Python's torch finds no CUDA device")
    results = json.loads(options.results.read_text()) if options.results.exists() else {}
    missing = [name for name in all_parts() if name not in results]
    for name in (options.only or missing)[: options.parts]:
        print(f"{name}: ", end="", flush=True)
        result = results[name] = run_part(name)
        options.results.write_text(json.dumps(results, indent=1))
        print(f"{result.get('error', 'done')} ({result['part_s']} s)", *result.get("failed", ()))
    if device == "simulated":
        print("This is a rehearsal on the simulated GPU, so no figure below is a GPU's.")
    return int(not report(results))


if __name__ == "__main__":
    sys.exit(main())
