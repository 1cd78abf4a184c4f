"""What `optimize` finds on a GPU, measured in parts of under eight minutes each.

    python benchmarks/search_on_gpu.py CHECKOUTS RESULTS.json [--parts N]

CHECKOUTS is as for public_scripts.py. Each call runs the parts that RESULTS.json lacks, or the next
N of them, and prints the targets. Keep to one kind of card, because parts are compared.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from checkouts import Script, load_table, prepare
from commands import copy_example, profine
from public_scripts import run, search

BUDGET_S = 300
EXAMPLES = {"char_lm": 6, "starved_cnn.py": 40}  # with the speedup that each should reach
FIVE_EDITS = "sdpa fused_adamw tf32_matmul bf16_mixed_precision torch_compile_max_autotune".split()
CLEAN_TIMING = ("--steps", 230, "--warmup", 30, "--detail", "timing")

Part = Callable[[Path], dict[str, Any]]  # given a scratch folder


def example(name: str, work: Path) -> dict[str, Any]:
    (work / "pyproject.toml").write_text('[tool.profine]\nargs = ["--size=full"]\n')
    return search(Script(name, work, copy_example(name, work), []), BUDGET_S)


def public(checkouts: Path, name: str, work: Path) -> dict[str, Any]:
    script = prepare(name, load_table()[name], checkouts, work, sys.executable, "gpu")
    return search(script, BUDGET_S)


def five_edits(checkouts: Path, work: Path) -> dict[str, Any]:
    """A profile and no proof, which would pay for the tuning several times."""
    script = prepare("chargpt", load_table()["chargpt"], checkouts, work, sys.executable, "gpu")
    run(script, "edit", script.file, *(f"--optimization={rule}" for rule in FIVE_EDITS))
    shutil.copytree(script.folder / "profine_output/edit/files", script.root, dirs_exist_ok=True)
    return step_time(script)


def authors_edit(checkouts: Path, work: Path) -> dict[str, Any]:
    """The hand-tuned script of LLMs-from-scratch, at the batch size of the original."""
    entry, file = load_table()["llms_from_scratch"], "01_opt_single_gpu.py"
    entry["script"] = str(Path(entry["script"]).with_name(file))
    entry["replace"] = {file: {'"batch_size": 32': '"batch_size": 8'}}
    return step_time(prepare("authors_edit", entry, checkouts, work, sys.executable, "gpu"))


def step_time(script: Script) -> dict[str, Any]:
    record = profine(script.folder, "--root", script.root, "profile", script.file, *CLEAN_TIMING)
    return {"step_ms": record["step_ms"]["mean"], "device": record["environment"]["device_name"]}


def all_parts(checkouts: Path) -> dict[str, Part]:
    """Those with a target of their own come first."""
    parts: dict[str, Part] = {
        "chargpt": partial(public, checkouts, "chargpt"),
        "five_edits": partial(five_edits, checkouts),
        "llms_from_scratch": partial(public, checkouts, "llms_from_scratch"),
        "authors_edit": partial(authors_edit, checkouts),
    }
    parts |= {name: partial(public, checkouts, name) for name in untuned_scripts()}
    return parts | {name: partial(example, name) for name in EXAMPLES}


def untuned_scripts() -> list[str]:
    return [name for name, entry in load_table().items() if entry["applies"]]


def targets(results: dict[str, Any]) -> list[tuple[str, float | None, float]]:
    """Each with its figure, or None if that is unmeasured, and the least that it should be."""

    def speed_over(name: str, other: str) -> float | None:
        ours, theirs = (results.get(part, {}).get("step_ms") for part in (name, other))
        return theirs / ours if ours and theirs else None

    gains = [results.get(name, {}).get("speedup") for name in untuned_scripts()]
    return [
        ("minGPT over the five edits", speed_over("chargpt", "five_edits"), 2),
        ("00_orig.py over its author's", speed_over("llms_from_scratch", "authors_edit"), 0.9),
        ("Geometric mean", statistics.geometric_mean(gains) if all(gains) else None, 2.5),
        *((name, results.get(name, {}).get("speedup"), least) for name, least in EXAMPLES.items()),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--parts", type=int)
    options = parser.parse_args()
    results = json.loads(options.results.read_text()) if options.results.exists() else {}
    parts = all_parts(options.checkouts)
    for name in [name for name in parts if name not in results][: options.parts]:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            results[name] = parts[name](Path(scratch).resolve())
        options.results.write_text(json.dumps(results, indent=1))
    figures = targets(results)
    for title, figure, least in figures:
        print(f"{title}: {'unmeasured' if figure is None else f'{figure:.2f}×'}; target {least}×")
    late = [name for name, result in results.items() if result.get("seconds", 0) > BUDGET_S]
    print(f"Searches that took over {BUDGET_S} s: {', '.join(late) or 'none'}")
    first_s, whole_s = (results.get("chargpt", {}).get(key) for key in ("first_s", "seconds"))
    print(
        f"minGPT: a first gain after {first_s} s, the result after {whole_s} s; target 60 and 180"
    )
    is_slow = (first_s or BUDGET_S) > 60 or (whole_s or BUDGET_S) > 180
    return int(bool(late) or is_slow or any((figure or 0) < least for _, figure, least in figures))


if __name__ == "__main__":
    sys.exit(main())
