"""Speed-ups that people have merged: is the verdict on them right, and does `optimize` match them?

    python benchmarks/merged_commits.py FOLDER [verdicts] [rules] [model] [--only NAME ...]
                                        [-- FLAGS THAT CHOOSE AN LLM]

FOLDER holds git repositories, each with the commit checked out and a script that trains. Beside
each is NAME.toml with `script`, and with `truth`, which is "same" or "different".

verdicts: `benchmark --base HEAD^`. It also measures the person's gain, which the others need.
rules:    `optimize` on the parent of each commit that keeps the training.
model:    the same with an LLM.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from commands import CommandFailed, describe, profine

BUDGET_S, SEARCH_S = 45, 240
MIN_RIGHT, MIN_MATCHED, OF_THE_GAIN = 11 / 12, 9 / 12, 0.95


@contextmanager
def copy_of(case: Path, revision: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(shutil.copytree(case, Path(scratch) / case.name))
        subprocess.run(["git", "checkout", "-q", revision], cwd=root, check=True)
        yield root


def setting(case: Path, key: str) -> str:
    return str(tomllib.loads(case.with_suffix(".toml").read_text("utf-8"))[key])


def is_judged_rightly(case: Path) -> bool:
    with copy_of(case, "HEAD") as root:
        options = "--base", "HEAD^", "--budget", BUDGET_S
        record = profine(root, "benchmark", setting(case, "script"), *options)
    case.with_suffix(".json").write_text(json.dumps(record["speedup"]))
    found, truth = record["equivalence"], setting(case, "truth")
    print(f"{case.name}: {found['status']}, truly {truth}; {describe(record)}")
    print(f"    {found['reasons'][0]}", flush=True)
    return bool(found["status"] == truth)


def is_matched(case: Path, flags: list[str]) -> bool:
    started, persons = time.monotonic(), json.loads(case.with_suffix(".json").read_text())
    with copy_of(case, "HEAD^") as root:
        record = profine(root, "optimize", setting(case, "script"), "--budget", SEARCH_S, *flags)
    case.with_suffix(".diff").write_text(record["diff"])
    gain = record["benchmark"]["speedup"]["estimate"] if record["benchmark"] else 1.0
    theirs = f"{persons['estimate']:.2f}×" if persons else "not measured"
    kept = ", ".join(edit["rule"] for edit in record["accepted"]) or "nothing"
    seconds = time.monotonic() - started
    print(f"{case.name}: {gain:.2f}× against {theirs}, with {kept}, in {seconds:.0f} s", flush=True)
    for attempt in record["llm_attempts"]:
        print(f"    {attempt['rule']}: {attempt['failure'] or 'kept'}", flush=True)
    return bool(persons and gain >= OF_THE_GAIN * persons["estimate"])


def main() -> int:
    own, _, flags = (part.split("\0") for part in "\0".join(sys.argv[1:]).partition("\0--\0"))
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["verdicts"])
    parser.add_argument("--only", nargs="+")
    given, is_met = parser.parse_args(own), True
    cases = [file.with_suffix("") for file in sorted(given.folder.resolve().glob("*.toml"))]
    cases = [case for case in cases if not given.only or case.name in given.only]
    for part in given.parts:
        chosen = [c for c in cases if part == "verdicts" or setting(c, "truth") == "same"]
        count = 0
        for case in chosen:
            try:
                is_search, llm = part != "verdicts", flags if part == "model" else []
                count += is_matched(case, llm) if is_search else is_judged_rightly(case)
            except CommandFailed as error:
                print(f"{case.name}: {error}", flush=True)
        print(f"{part}: {count} of {len(chosen)}")
        is_met &= count >= {"verdicts": MIN_RIGHT, "model": MIN_MATCHED}.get(part, 0) * len(chosen)
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
