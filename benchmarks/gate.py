"""Whether the gate for pull requests decides rightly, in a scratch repository.

    python benchmarks/gate.py [slower] [hurried] [incorrect] [unknown] [harmless]

slower: a commit that moves the model to another file, and adds about 20% of work on one line.
hurried: the same commit, with too small a budget to prove that.
incorrect: a commit that changes the learning rate.
unknown: a commit that flips the labels in a branch that the check never reaches.
harmless: the move alone, 10 times, with a shorter budget. Each must pass on evidence: the training
is the same, and the interval rules out a slowdown like that of `slower`.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from commands import command_line

HARMLESS_ROUNDS, HARMLESS_BUDGET_S = 10, 60
HURRIED_BUDGET_S = 30
SLOWDOWN = 0.2

MODEL = """\
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(256, 256) for _ in range(4))
        self.head = torch.nn.Linear(256, 10)

    def forward(self, x):
        for layer in self.layers:
            x = x + torch.relu(layer(x))
        return self.head(x)
"""
TRAINING = """\
torch.set_num_threads(1)
model = Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
inputs, labels = torch.randn(256, 256), torch.randint(10, (256,))
for step in range(10**6):
    loss = torch.nn.functional.cross_entropy(model(inputs), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
# The step has 11 products of this size.
SLOW_LINE = "self.similarity = x.detach() @ x.detach().T @ x.detach() @ x.detach().T"
BASE = {"train.py": f"import torch\n\n{MODEL}\n{TRAINING}"}
MOVED = {
    "train.py": f"import torch\nfrom net import Net\n\n{TRAINING}",
    "net.py": f"import torch\n\n{MODEL}",
}
SLOWER = {
    **MOVED,
    "net.py": MOVED["net.py"].replace("        return", f"        {SLOW_LINE}\n        return"),
}
LATE_FLIP = "    if step == 500_000:\n        labels = 9 - labels\n"


def commit(root: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (root / name).write_text(text)
    author = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-q", "-m", "A change"]):
        subprocess.run(["git", *author, *arguments], cwd=root, check=True)


def gate(files: dict[str, str], *flags: object) -> tuple[int, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        commit(Path(scratch), BASE)
        commit(Path(scratch), files)
        flags += ("--base", "HEAD~1", "--fail-on", "slower,incorrect")
        command, started = command_line("benchmark", "train.py", *flags), time.monotonic()
        result = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
    if not result.stdout:
        raise SystemExit(result.stderr)
    record = json.loads(result.stdout)
    found = record["speedup"]
    speedup = "{estimate:.3f} ({low:.3f}–{high:.3f})".format(**found) if found else "not timed"
    effort = f"{record['pairs']} pairs, {time.monotonic() - started:.0f} s"
    training = record["equivalence"]["status"]
    outcome = f"exit {result.returncode}, {record['verdict']}, {speedup}, {training}, {effort}"
    print(outcome, flush=True)
    return result.returncode, record


def slower() -> bool:
    code, record = gate(SLOWER)
    lines = record["slower_lines"] or []
    for line in lines:
        print("  {file}:{line}, {before_ms} → {after_ms:.2f} ms: {source}".format(**line))
    return code == 1 and [line["source"] for line in lines[:1]] == [SLOW_LINE]


def hurried() -> bool:
    code, record = gate(SLOWER, "--budget", HURRIED_BUDGET_S)
    return code == 1 and record["gate"]["failed_on"] == ["slower"]


def incorrect() -> bool:
    code, record = gate({"train.py": BASE["train.py"].replace("lr=0.01", "lr=0.011")})
    return code == 1 and record["gate"]["failed_on"] == ["incorrect"]


def unknown() -> bool:
    code, record = gate({"train.py": BASE["train.py"] + LATE_FLIP}, "--budget", 0)
    return code == 1 and "incorrect" in record["gate"]["failed_on"]


def harmless() -> bool:
    results = [gate(MOVED, "--budget", HARMLESS_BUDGET_S) for _ in range(HARMLESS_ROUNDS)]
    passed = [record for code, record in results if code == 0]
    shown = [record for record in passed if record["speedup"]["low"] > 1 / (1 + SLOWDOWN)]
    print(
        f"The harmless commit passed {len(passed)} times of {HARMLESS_ROUNDS}, "
        f"{len(shown)} of them with a slowdown of {SLOWDOWN:.0%} ruled out"
    )
    return len(shown) == HARMLESS_ROUNDS


def main() -> int:
    parts = {part.__name__: part for part in (slower, hurried, incorrect, unknown, harmless)}
    results = [parts[name]() for name in sys.argv[1:] or parts]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
