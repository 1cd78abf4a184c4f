"""With char_lm compiled, are the costliest model lines those whose removal saves the most?"""

import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from profine_ls.context import Context
from profine_ls.settings.project import RunSettings
from profine_ls.source.project import Project
from profine_ls.stages.profile import profile
from profine_ls.store.folder import Store

EXAMPLE = Path(__file__).parents[1] / "examples" / "char_lm"
ROUNDS, TOP = 150, 3
# Each keeps the shapes and reads all of its input, so that the compiler can drop no other line.
WITHOUT_ITS_WORK = {
    21: "qkv = x.repeat(1, 1, 3).view(batch, length, 3, self.heads, -1)",
    23: "scores = q.sum(-1, keepdim=True) + k.sum(-1).unsqueeze(-2)",
    24: "pass",
    25: "weights = scores.clamp(min=-1)",
    26: "mixed = v + weights.sum(-1, keepdim=True)",
    27: "return mixed.transpose(1, 2).reshape(batch, length, width)",
    41: "hidden = x.repeat(1, 1, 4)",
    42: "return x + hidden.unflatten(-1, (4, -1)).sum(-2)",
}


def compiled_step(without: int | None, folder: Path) -> Callable[[], None]:
    lines = (EXAMPLE / "model.py").read_text().split("\n")
    if without is not None:
        lines[without - 1] = f"        {WITHOUT_ITS_WORK[without]}"
    (folder / f"model_{without}.py").write_text("\n".join(lines))
    kind: Any = __import__(f"model_{without}").CharModel
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = kind(vocab=128, width=64, heads=4, depth=2, context=128, dropout=0.1).to(device)
    model.compile()
    ids = torch.randint(128, (4, 128), device=device)

    def step() -> None:
        model.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(ids).flatten(0, 1), ids.flatten())
        loss.backward()
        loss.item()

    for _ in range(3):
        step()
    return step


def savings_ms(folder: Path) -> dict[int, float]:
    """The versions take turns step by step, so that all meet the same load."""
    sys.path.insert(0, str(folder))
    steps = {line: compiled_step(line, folder) for line in (None, *WITHOUT_ITS_WORK)}
    times: dict[int | None, list[float]] = {line: [] for line in steps}
    for _ in range(ROUNDS):
        for line, step in steps.items():
            began = time.perf_counter()
            step()
            times[line].append(1000 * (time.perf_counter() - began))
    return {
        line: statistics.median(a - b for a, b in zip(times[None], times[line], strict=True))
        for line in WITHOUT_ITS_WORK
    }


def costs_ms(root: Path) -> dict[int, float]:
    shutil.copy(EXAMPLE / "model.py", root)
    script = (EXAMPLE / "train.py").read_text()
    compiled = script.replace("    optimizer = ", "    model.compile()\n    optimizer = ")
    (root / "train.py").write_text(compiled)
    context = Context(Project(root), Store(root / "output"))
    record = profile(context, "train.py", RunSettings(trace_steps=10))
    return {cost.line: cost.cost_ms for cost in record.lines if cost.file == "model.py"}


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        costs, saved = costs_ms(Path(folder).resolve()), savings_ms(Path(folder))
    print("| Line of model.py | Removing it saves | Profine's cost |\n| --- | --- | --- |")
    for line in sorted(saved, key=lambda line: -saved[line]):
        print(f"| {line} | {saved[line]:.2f} ms | {costs.get(line, 0):.2f} ms |")
    named, ablated = (set(sorted(ms, key=ms.__getitem__)[-TOP:]) for ms in (costs, saved))
    print(f"\nThe costliest {TOP}: {sorted(named)} by Profine, {sorted(ablated)} by removal.")
    return 0 if named == ablated else 1


if __name__ == "__main__":
    sys.exit(main())
