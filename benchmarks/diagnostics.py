"""How long diagnostics take: against TorchFix, in a long file, and in a large project.

    python benchmarks/diagnostics.py TORCHFIX_PYTHON [FOLDER_OF_SCRIPTS]

TorchFix pins an old libcst, so it needs an environment of its own.
"""

import gc
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from commands import EXAMPLES

from profine_ls.context import Context
from profine_ls.editor.inspection import Inspector
from profine_ls.source.parsing import collect_garbage_rarely
from profine_ls.source.project import Project, python_files
from profine_ls.source.text import SourceFile
from profine_ls.store.folder import Store

ROUNDS, MAX_FILES = 5, 20
MIN_ADVANTAGE, MAX_GROWTH, MAX_PROJECT_COST = 10, 1.5, 1.25

TORCHFIX = """
import json, sys, time
from torchfix.torchfix import TorchChecker
for path in sys.stdin:
    lines = open(path.rstrip(), encoding="utf-8").readlines()
    start = time.perf_counter()
    list(TorchChecker(None, lines).run())
    print(json.dumps(time.perf_counter() - start), flush=True)
"""


class Typist:
    """Each keystroke gives a text that no cache has seen."""

    def __init__(self, root: Path, path: str) -> None:
        self._root, self._path, self._text = root, path, (root / path).read_text("utf-8")
        self._inspector, self._count = Inspector(), 0
        self.keystroke()

    def keystroke(self) -> float:
        self._count += 1
        file = SourceFile(self._path, f"{self._text}\n# {self._count}\n")
        start = time.perf_counter()
        context = Context(Project(self._root, {self._path: file}), Store(self._root / "none"))
        self._inspector.inspect(context, self._path).issues  # noqa: B018
        return time.perf_counter() - start


def in_turns(*measures: Callable[[], float], rounds: int = ROUNDS) -> list[float]:
    times = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def against_torchfix(python: str, folder: Path) -> bool:
    files = [
        path
        for path in python_files(folder)
        if "import torch" in (text := path.read_text("utf-8")) and 50 <= text.count("\n") <= 300
    ]
    files = files[:: max(1, len(files) // MAX_FILES)][:MAX_FILES]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([python, "-c", TORCHFIX], **pipes) as torchfix:

        def theirs(path: Path) -> float:
            print(path, file=torchfix.stdin, flush=True)
            return float(json.loads(torchfix.stdout.readline()))

        pairs = [
            in_turns(Typist(path.parent, path.name).keystroke, lambda path=path: theirs(path))
            for path in files
        ]
        torchfix.stdin.close()
    ours, other = (1000 * statistics.fmean(column) for column in zip(*pairs, strict=True))
    least = min(slow / fast for fast, slow in pairs)
    print(f"{len(files)} files: Profine {ours:.1f} ms, TorchFix {other:.0f} ms a file")
    print(f"  {other / ours:.1f}× faster; {least:.1f}× on the least favourable file")
    return other / ours >= MIN_ADVANTAGE


def growth(root: Path) -> bool:
    unit = "".join((EXAMPLES / "char_lm" / name).read_text() for name in ("model.py", "train.py"))
    costs = []
    for lines in (3_000, 30_000):
        copies = [unit] * (lines // unit.count("\n"))
        for name in ("Attention", "Layer(", "CharModel", "Windows", "main("):
            copies = [text.replace(name, f"n{n}_{name}") for n, text in enumerate(copies)]
        (root / "long.py").write_text("".join(copies))
        (seconds,) = in_turns(Typist(root, "long.py").keystroke, rounds=3)
        costs.append(seconds / lines)
        print(f"{lines:,} lines: {1000 * seconds:.0f} ms, {1e6 * costs[-1]:.0f} µs a line")
    return costs[1] / costs[0] <= MAX_GROWTH


def project_size(root: Path) -> bool:
    typists = []
    for count in (2, 2_000):
        folder = root / str(count)
        (folder / "parts").mkdir(parents=True)
        model = (EXAMPLES / "char_lm" / "model.py").read_text()
        (folder / "model.py").write_text(model)
        for number in range(count):
            (folder / "parts" / f"part{number}.py").write_text(model)
        imports = "".join(f"from . import part{number}\n" for number in range(count))
        (folder / "parts" / "__init__.py").write_text(imports)
        script = (EXAMPLES / "char_lm" / "train.py").read_text()
        (folder / "train.py").write_text(f"{script}\nimport parts\n")
        typists.append(Typist(folder, "train.py"))
    gc.collect()
    small, large = in_turns(*(typist.keystroke for typist in typists), rounds=51)
    print(
        f"A keystroke: {1000 * small:.1f} ms with 2 imported files, {1000 * large:.1f} with 2,000"
    )
    return large / small <= MAX_PROJECT_COST


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[2]).resolve() if len(sys.argv) > 2 else EXAMPLES
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        met = [against_torchfix(sys.argv[1], folder), growth(root), project_size(root)]
    return int(not all(met))


if __name__ == "__main__":
    collect_garbage_rarely()  # as the server does
    sys.exit(main())
