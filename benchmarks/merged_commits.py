"""Speed-ups that people have merged: is the verdict on them right, and does `optimize` match them?

    python benchmarks/merged_commits.py FOLDER [verdicts] [rules] [model] [--only NAME ...]
                                        [-- FLAGS THAT CHOOSE AN LLM]

FOLDER holds git repositories, each with the commit checked out and a script that trains. Beside
each is NAME.toml with `script`, and with `truth`, which is "same" or "different".

verdicts: `benchmark --base HEAD^`.
rules:    `optimize` on each commit's parent. Its result is then timed against the person's.
model:    the same with an LLM.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from commands import CommandFailed, describe, profine

BUDGET_S, SEARCH_S, AGAINST_THE_PERSON_S, MAX_FEEDBACK_S = 45, 150, 30, 5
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
    found, truth = record["equivalence"], setting(case, "truth")
    print(f"{case.name}: {found['status']}, truly {truth}; {describe(record)}")
    print(f"    {found['reasons'][0]}", flush=True)
    return bool(found["status"] == truth)


def is_matched(case: Path, flags: list[str], feedback_s: list[float]) -> bool:
    started, script = time.monotonic(), setting(case, "script")
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=case, text=True).strip()
    with copy_of(case, "HEAD^") as root:
        record = profine(root, "optimize", script, "--budget", SEARCH_S, "--apply", *flags)
        seconds = time.monotonic() - started
        options = "--base", commit, "--only", "timing", "--budget", AGAINST_THE_PERSON_S
        against = profine(root, "benchmark", script, *options)["speedup"]
    case.with_suffix(".model.diff" if flags else ".rules.diff").write_text(record["diff"])
    kept = ", ".join(edit["rule"] for edit in record["accepted"])
    print(f"{case.name}: {describe(record['benchmark'])}; {kept}; {seconds:.0f} s")
    print("    {estimate:.2f}× ({low:.2f}–{high:.2f}) as fast as the person's".format(**against))
    for attempt in record["llm_attempts"]:
        feedback_s += filter(None, [attempt["feedback_s"]])
        after = f"after {attempt['feedback_s']:.1f} s" if attempt["feedback_s"] else "unjudged"
        print(f"    {attempt['rule']}, {after}: {attempt['failure'] or 'kept'}")
    sys.stdout.flush()
    return bool(against["estimate"] >= OF_THE_GAIN)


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
        count, feedback_s, llm = 0, list[float](), flags if part == "model" else []
        for case in cases:
            try:
                is_search = part != "verdicts"
                count += is_matched(case, llm, feedback_s) if is_search else is_judged_rightly(case)
            except CommandFailed as error:
                print(f"{case.name}: {error}", flush=True)
        print(f"{part}: {count} of {len(cases)}")
        is_met &= count >= {"verdicts": MIN_RIGHT, "model": MIN_MATCHED}.get(part, 0) * len(cases)
        if feedback_s:
            print(f"Feedback came {statistics.median(feedback_s):.1f} s after an answer (median)")
            is_met &= statistics.median(feedback_s) < MAX_FEEDBACK_S
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
