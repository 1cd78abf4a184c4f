"""What `optimize` finds on a GPU. Each part takes under eight minutes, with a baseline of its own.

    python benchmarks/search_on_gpu.py char_lm
    python benchmarks/search_on_gpu.py starved_cnn
    python benchmarks/search_on_gpu.py five_edits MINGPT_CHECKOUT
    python benchmarks/search_on_gpu.py mingpt MINGPT_CHECKOUT

The targets are 6× for char_lm and 40× for starved_cnn. For minGPT's chargpt, the speedup of the
last part should be twice that of the five edits, on the same card.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

from commands import copy_example, describe, profine

BUDGET_S = 300
EXAMPLES = {"char_lm": ("char_lm", 6), "starved_cnn": ("starved_cnn.py", 40)}
FIVE_EDITS = "sdpa fused_adamw tf32_matmul bf16_mixed_precision torch_compile_max_autotune".split()


def optimize(folder: Path, script: str, *arguments: str) -> float:
    started = time.monotonic()
    record = profine(folder, "optimize", script, "--budget", BUDGET_S, "--", *arguments)
    print(f"optimize, {time.monotonic() - started:.0f} s: {describe(record['benchmark'])}")
    for edit in (*record["accepted"], *record["rejected"]):
        print(f"  {edit['rule']}: {edit.get('reason') or 'kept'}")
    return record["benchmark"]["speedup"]["estimate"] if record["benchmark"] else 1.0


def chargpt(checkout: str, root: Path) -> Path:
    shutil.copytree(checkout, root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git"))
    (root / "pyproject.toml").write_text(
        f"[tool.profine]\nenv = {{ PYTHONPATH = {str(root)!r} }}\n"
    )
    folder = root / "projects" / "chargpt"
    (folder / "input.txt").write_text("".join(topics.values()), "utf-8")
    return folder


def five_edits(folder: Path) -> None:
    """Two profiles, because the proof would pay for the tuning twice."""
    profine(folder, "edit", "chargpt.py", *(f"--optimization={rule}" for rule in FIVE_EDITS))
    before = profine(folder, "profile", "chargpt.py", "--steps", 230, "--warmup", 30)
    shutil.copytree(folder / "profine_output/edit/files", folder.parents[1], dirs_exist_ok=True)
    after = profine(folder, "profile", "chargpt.py", "--steps", 230, "--warmup", 30)
    slow, fast = (record["step_ms"]["mean"] for record in (before, after))
    machine = after["environment"]["device_name"]
    print(f"five edits: {slow / fast:.2f}×, {slow:.2f} → {fast:.2f} ms on {machine}")


def main() -> int | str | None:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        match sys.argv[1:]:
            case [name] if name in EXAMPLES:
                example, target = EXAMPLES[name]
                return int(optimize(root, copy_example(example, root), "--size=full") < target)
            case ["five_edits", checkout]:
                five_edits(chargpt(checkout, root))
            case ["mingpt", checkout]:
                optimize(chargpt(checkout, root), "chargpt.py")
            case _:
                return __doc__
    return 0


if __name__ == "__main__":
    sys.exit(main())
