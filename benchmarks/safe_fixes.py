"""Applies every safe fix to other people's projects, and checks that each script trains the same.

    python benchmarks/safe_fixes.py CHECKOUTS --python PYTHON

CHECKOUTS is a folder of git checkouts, named as in public_scripts.toml and safe_fixes.toml. Those
that are missing are skipped, and --table names files of your own. Scripts run in copies, with
made-up data. PYTHON needs torch, torchvision and what the scripts import.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from checkouts import TABLE, Script, load_table, prepare
from public_scripts import device_of

from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.measure.claims import claim_for
from profine_ls.measure.comparer import Comparer
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.measure.versions import current_version
from profine_ls.records.base import EditClass
from profine_ls.settings.project import RunSettings
from profine_ls.source.project import Project
from profine_ls.source.versions import Version
from profine_ls.stages.check import check
from profine_ls.store.folder import Store

TABLES = [TABLE, Path(__file__).with_suffix(".toml")]
MIN_PROJECTS = 15


class Result(NamedTuple):
    checkout: str
    fixes: int  # in the whole project
    is_edited: bool  # the script, or a file that it imports
    status: str  # the check's, or else "crashed" or "cannot run"


def try_script(checkout: str, script: Script) -> Result:
    context = Context(Project(script.root), Store(script.folder / "profine_output"))
    original, catalog = current_version(context, script.path), context.catalog
    fixed = check(context, [script.root], catalog, "fix", requested=catalog).fixed
    edited = original.edited("with the safe fixes", current_version(context, script.path).files)
    is_edited = bool(edited.changes_from(original))
    status, reason = compare(context, script, original, edited)
    if status == "crashed" and (
        not is_edited or compare(context, script, original, original)[0] == "crashed"
    ):
        status = "cannot run"
    own = sum(finding.file in original.files for finding in fixed)
    print(f"  {len(fixed)} fixes, {own} of them in its code: {status}: {reason}")
    return Result(checkout, len(fixed), is_edited, status)


def compare(context: Context, script: Script, before: Version, after: Version) -> tuple[str, str]:
    claim = claim_for(script.path, before, after, EditClass.EXACT)
    try:
        with open_launcher(context, script.path, RunSettings()) as launcher:
            found = Comparer(launcher).check_first_steps(before, after, claim)
    except ProfineError as error:
        return "crashed", str(error).rpartition("\n")[2]
    return found.status, "; ".join(found.reasons)


def summarize(results: list[Result]) -> bool:
    """Whether the target is met. A script that no fix reached says nothing about the fixes."""
    ran = [result for result in results if result.status != "cannot run"]
    fixes = {result.checkout: result.fixes for result in ran}
    print(f"{len(ran)} of {len(results)} scripts could run, in {len(fixes)} projects.")
    print(f"{sum(fixes.values())} fixes changed {sum(map(bool, fixes.values()))} of the projects.")
    edited = Counter(result.status for result in ran if result.is_edited)
    others = Counter(result.status for result in ran if not result.is_edited)
    for label, counts in (("Edited scripts", edited), ("Scripts that no fix reached", others)):
        print(f"{label}: {', '.join(f'{n} {status}' for status, n in counts.items()) or 'none'}.")
    return len(fixes) >= MIN_PROJECTS and edited.keys() == {"same"} and not others["different"]


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--table", type=Path, nargs="+", default=TABLES)
    parser.add_argument("--only", nargs="+", metavar="NAME")
    options = parser.parse_args()
    entries = {name: entry for path in options.table for name, entry in load_table(path).items()}
    device, results = device_of(options.python), []
    sys.stdout.reconfigure(line_buffering=True)
    for name, entry in entries.items():
        if name not in (options.only or [name]):
            continue
        if not (options.checkouts / entry["checkout"]).is_dir():
            print(f"{name}: skipped, as there is no checkout named {entry['checkout']}")
            continue
        print(f"{name}: {entry['checkout']}/{entry['script']}")
        with tempfile.TemporaryDirectory() as scratch:
            work = Path(scratch).resolve()
            script = prepare(name, entry, options.checkouts, work, options.python, device)
            results.append(try_script(entry["checkout"], script))
    return int(not summarize(results))


if __name__ == "__main__":
    sys.exit(main())
