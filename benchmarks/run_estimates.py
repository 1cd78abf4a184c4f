"""Whether a profile's estimate of the whole run holds, on other people's scripts.

    python benchmarks/run_estimates.py CHECKOUTS --python PYTHON [NAME ...]

CHECKOUTS is a folder of git checkouts, named as in run_estimates.toml. PYTHON needs what they
import. Each script is profiled, and then run to its end under `watch`.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

from checkouts import Script, load_table, prepare
from commands import profine

from profine_ls.records.profile import ProfileRecord
from profine_ls.report.facts import length_of

TABLE = Path(__file__).with_suffix(".toml")
TOLERANCE = 0.2
LEAST_SHARE = 0.1  # A smaller part need only be within TOLERANCE of this much.


def shares(training: Any) -> dict[str, float]:
    return {name: ms / training.ms for name, ms in training.parts_ms.items()}


def holds(script: Script) -> bool:
    command = script.folder, "--root", script.root
    profile = ProfileRecord.model_validate(profine(*command, "profile", script.file))
    real = ProfileRecord.model_validate(profine(*command, "watch", script.file)["profile"]).training
    assert real is not None
    print(f"{script.name}: {real.ms / 1000:.1f} s for {real.steps:,} steps")
    if profile.not_estimated or profile.training is None:
        print(f"  withheld: {profile.not_estimated}", flush=True)
        return True
    ratio, true, estimated = profile.training.ms / real.ms, shares(real), shares(profile.training)
    unseen = "".join(f"; {found.kind} at {found}" for found in profile.unseen)
    print(f"  {length_of(profile)}, which is {ratio:.2f}×{unseen}")
    parts = {name: (estimated.get(name, 0.0), true.get(name, 0.0)) for name in true | estimated}
    told = (f"{name} {a:.0%} for {b:.0%}" for name, (a, b) in parts.items() if max(a, b) >= 0.01)
    print(f"  {', '.join(told)}", flush=True)
    shares_hold = all(abs(a - b) <= TOLERANCE * max(b, LEAST_SHARE) for a, b in parts.values())
    return abs(ratio - 1) <= TOLERANCE and shares_hold


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--python", required=True, type=lambda path: str(Path(path).absolute()))
    parser.add_argument("--work", type=Path, help="A folder in which the copies are kept.")
    given, table = parser.parse_intermixed_args(), load_table(TABLE)
    with tempfile.TemporaryDirectory() as work:
        scripts = (
            prepare(
                name, table[name], given.checkouts, given.work or Path(work), given.python, "cpu"
            )
            for name in given.names or table
        )
        missed = [script.name for script in scripts if not holds(script)]
    print(f"Missed: {', '.join(missed) or 'none'}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
