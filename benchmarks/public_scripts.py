"""What Profine offers, declines, keeps and gains on other people's scripts.

    python benchmarks/public_scripts.py CHECKOUTS --python PYTHON

CHECKOUTS is a folder of git checkouts, named as in public_scripts.toml. Those that are missing are
skipped, and --table names a file of your own. Scripts run in copies, with made-up data. PYTHON
needs torch, torchvision and what the scripts import. The graph and bfloat16 take effect only if it
has a GPU, which may be the simulated one.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from checkouts import TABLE, Script, load_table, prepare
from commands import CommandFailed, describe, profine

from profine_ls.context import Context
from profine_ls.edits.stack import Stack
from profine_ls.errors import ProfineError
from profine_ls.measure.claims import claim_for
from profine_ls.measure.comparer import Comparer
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.measure.versions import current_version
from profine_ls.settings.project import RunSettings
from profine_ls.source.project import Project
from profine_ls.store.folder import Store
from profine_ls.store.measurements import latest_measurements

EDITS = {
    "compile": "torch_compile",
    "graph": "cuda_graph_step",
    "bf16": "bf16_mixed_precision",
    "channels_last": "channels_last",
    "fused": "fused_adamw",
    "workers": "dataloader_workers",
}
MIN_OFFERED = 0.85


def run(script: Script, *arguments: object) -> Any:
    return profine(script.folder, "--root", script.root, *arguments)


def offers(script: Script, shows_diffs: bool) -> list[str]:
    """The edits that apply, and for which a fix is written."""
    run(script, "profile", script.file)
    offered = []
    for name, rule in EDITS.items():
        manifest = run(script, "edit", script.file, "--optimization", rule)
        label = "" if name in script.applies else " (it does not apply)"
        if manifest["applied"]:
            print(f"  offered {name}{label}")
            offered += [name] if name in script.applies else []
        else:
            print(f"  declined {name}{label}: {manifest['skipped'][0]['reason']}")
        if shows_diffs:
            print(manifest["diff"], end="")
    return offered


def check(script: Script, edits: list[str]) -> list[str]:
    """The edits that the check does not call the same."""
    context = Context(Project(script.root), Store(script.folder / "profine_output"))
    measured = latest_measurements(context.store, script.path)
    assert measured is not None
    original, rejected = current_version(context, script.path, also=measured.snapshot), []
    with open_launcher(context, script.path, RunSettings()) as launcher:
        comparer = Comparer(launcher)
        for name in edits:
            stack = Stack(original, measured=measured).extended(context, EDITS[name])
            edited = stack.version
            claim = claim_for(script.path, original, edited, stack.edit_class, stack.edits)
            try:
                result = comparer.check_first_steps(original, edited, claim)
                status, reason = result.status, "; ".join(result.reasons)
            except ProfineError as error:
                status, reason = "failed", str(error)
            print(f"  checked {name}: {status}: {reason}")
            rejected += [] if status == "same" else [name]
    return rejected


def search(script: Script, budget_s: float) -> dict[str, Any]:
    started = time.monotonic()
    record = run(script, "optimize", script.file, "--budget", budget_s)
    seconds, proof = time.monotonic() - started, record["benchmark"]
    for edit in record["accepted"]:
        print(f"  kept {edit['rule']}")
    for edit in record["rejected"]:
        print(f"  left out {edit['rule']}: {edit['reason']}")
    print(f"  gained, in {seconds:.0f} s: {describe(proof)}")
    wrong = [edit["rule"] for edit in record["rejected"] if edit["verdict"] == "incorrect"]
    result = {"seconds": seconds, "ending": record["ending"], "called_incorrect": wrong}
    if proof is None:
        return {"speedup": 1.0, **result}
    step_ms = proof["candidate"]["step_ms"]["mean"]
    result["first_s"] = round(record["first_proven_s"])
    return {"speedup": proof["speedup"]["estimate"], "step_ms": step_ms, **result}


def device_of(python: str) -> str:
    test = "import torch; print(torch.cuda.is_available() and torch.cuda.get_device_name())"
    name = subprocess.check_output([python, "-c", test], text=True).strip()
    return {"False": "cpu", "Simulated GPU": "simulated"}.get(name, "gpu")


def summarize(results: dict[str, Any]) -> bool:
    """Whether the targets are met."""
    applying, offered, checked, rejected = (
        sum(len(result.get(key, [])) for result in results.values())
        for key in ("applies", "offered", "checked", "rejected")
    )
    gains = [result["speedup"] for result in results.values() if "speedup" in result]
    print(f"Offered: {offered} of the {applying} edits that apply (model-labelled).")
    print(f"Checked: {checked}, of which {rejected} were not shown to train the same.")
    print(f"Searched: {len(gains)} scripts, with a proven gain on {sum(g > 1 for g in gains)}.")
    has_failed = any(
        "error" in result or result.get("called_incorrect") for result in results.values()
    )
    return offered >= MIN_OFFERED * applying and not rejected and not has_failed


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--table", type=Path, default=TABLE)
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--parts", nargs="+", choices=["offer", "check", "search"])
    parser.add_argument("--unchecked", nargs="+", choices=EDITS, default=[], help="to save time")
    parser.add_argument("--budget", type=float, default=300, help="seconds for each search")
    parser.add_argument("--diffs", action="store_true", help="print each edit")
    parser.add_argument("--work", type=Path, help="keeps the copies, and adds to their results")
    options = parser.parse_args()
    parts, device = options.parts or ["offer", "check", "search"], device_of(options.python)
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).resolve()
        for name, entry in load_table(options.table).items():
            if name not in (options.only or [name]):
                continue
            if not (options.checkouts / entry["checkout"]).is_dir():
                print(f"{name}: skipped, as there is no checkout named {entry['checkout']}")
                continue
            print(f"{name}: {entry['checkout']}/{entry['script']}")
            script = prepare(name, entry, options.checkouts, work, options.python, device)
            stored = work / f"{name}.json"
            result = json.loads(stored.read_text()) if stored.exists() else {}
            result.pop("error", None)
            try:
                if "offer" in parts or ("check" in parts and "offered" not in result):
                    result |= {"applies": script.applies, "offered": []}
                    result["offered"] = offers(script, options.diffs)
                if "check" in parts:
                    edits = [edit for edit in result["offered"] if edit not in options.unchecked]
                    result |= {"checked": edits, "rejected": check(script, edits)}
                if "search" in parts:
                    result |= search(script, options.budget)
            except CommandFailed as error:
                print(f"  {error}")
                result["error"] = str(error)
            stored.write_text(json.dumps(result))
        results = {path.stem: json.loads(path.read_text()) for path in work.glob("*.json")}
    return int(not summarize(results))


if __name__ == "__main__":
    sys.exit(main())
