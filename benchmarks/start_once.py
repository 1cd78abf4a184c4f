"""How many starts and how much time a proof takes, beside the second release.

    python benchmarks/start_once.py [PART ...] [--gpu-python PYTHON] [--makemore CHECKOUT]

slow:   starved_cnn with 45 s of start-up, up to its first proven gain.
full:   the same at 80% of a GPU's memory. It needs --gpu-python, such as .gpu/bin/python.
again:  the starts of an agent's second benchmark of that script.
large:  the memory that the check of a model with 300 million parameters takes.
char_lm, makemore, lora, images: a whole search, with an empty compile cache.
"""

import argparse
import contextlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import psutil
from commands import EXAMPLES, REPOSITORY, command_line, export
from search_time import empty_project, search

from profine_ls.context import Context, UserInterface
from profine_ls.settings.project import RunSettings
from profine_ls.source.project import Project
from profine_ls.stages.benchmark import benchmark, choose_sides
from profine_ls.standby import Standby
from profine_ls.store.folder import Store

SECOND_RELEASE, START_S = "f8d64be", 45
MAX_STARTS, MAX_STARTS_ON_A_FULL_CARD = 3, 4
MAX_PART_TO_THE_PROOF, MAX_PART_OF_A_SEARCH = 1 / 4, 1 / 3
WORKLOADS = Path(__file__).with_name("workloads")
SEARCHES = {"char_lm": EXAMPLES, "lora": WORKLOADS, "images": WORKLOADS}
FILLS_THE_CARD = (
    "size = int(0.8 * torch.cuda.get_device_properties(0).total_memory); "
    "data = torch.empty(size, dtype=torch.uint8, device='cuda')"
)
MAX_MEMORY_FACTOR = 5
LARGE_MODEL = """\
import contextlib
import torch
from torch import nn

blocks = [nn.Sequential(nn.Linear(4096, 4096), nn.LayerNorm(4096), nn.GELU()) for _ in range(18)]
model = nn.Sequential(*blocks)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
for step in range({steps}):
    x = torch.randn(2, 4096)
    with {context}:
        loss = (model(x) - x).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""


def slow_script(name: str = "baseline", then: str = "pass") -> str:
    start = (
        f"import time; print('Loading for the {name}.', flush=True); time.sleep({START_S}); {then}"
    )
    seeding = "    torch.manual_seed(0)\n"
    return (EXAMPLES / "starved_cnn.py").read_text().replace(seeding, f"    {start}\n{seeding}")


def first_proof(label: str, script: str, checkout: Path, *options: str) -> tuple[float, int, bool]:
    """Return the seconds and the starts until a gain is proven or the search ends, and which."""
    with empty_project() as root:
        (root / "train.py").write_text(script)
        command = command_line("-v", "optimize", "train.py", *options, checkout=checkout)
        started, starts, proof = time.monotonic(), 0, None
        with subprocess.Popen(
            command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            assert process.stdout is not None
            for line in process.stdout:
                starts += line.count("Loading for the ")
                if proof := re.search(r'Proven so far: .*?\)|"verdict": "faster"', line):
                    break
            seconds = time.monotonic() - started
            process.terminate()
            process.communicate()
    result = proof[0] if proof else "nothing was proven"
    print(f"{label}: {seconds:.0f} s, {starts} starts; {result}", flush=True)
    return seconds, starts, proof is not None


def slow(other: Path) -> bool:
    seconds, starts, is_proven = first_proof("slow", slow_script(), REPOSITORY)
    other_seconds, *_ = first_proof(f"slow, {SECOND_RELEASE}", slow_script(), other)
    return is_proven and starts <= MAX_STARTS and seconds <= MAX_PART_TO_THE_PROOF * other_seconds


def full(python: str) -> bool:
    script = slow_script(then=FILLS_THE_CARD)
    _, starts, is_proven = first_proof("full", script, REPOSITORY, "--python", python)
    return is_proven and starts <= MAX_STARTS_ON_A_FULL_CARD


class Starts(UserInterface):
    def __init__(self) -> None:
        self.of = Counter[str]()

    def output(self, text: str) -> None:
        self.of.update(re.findall(r"Loading for the (\w+)", text))


def again() -> bool:
    standby = Standby()
    with empty_project() as root:
        (root / "train.py").write_text(slow_script())
        for stacking in ("np.array", "np.stack"):
            edited = slow_script("candidate").replace("(planes)", f"({stacking}(planes))")
            (root / "edited.py").write_text(edited)
            starts, started = Starts(), time.monotonic()
            context = Context(Project(root), Store(root / "output"), starts, standby=standby)
            sides = choose_sides(context, "train.py", root / "edited.py", None)
            verdict = benchmark(context, "train.py", sides, RunSettings(), budget_s=600).verdict
            print(f"again: {verdict}, {time.monotonic() - started:.0f} s, {dict(starts.of)}")
        standby.stop()
    return verdict == "faster" and not starts.of["baseline"]


def peak_memory(command: list[str], root: Path) -> tuple[int, str]:
    """Return the most that any one of a command's processes held, and what it printed."""
    peak = 0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(command, cwd=root, stdout=output)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = (process, *process.children(recursive=True))
                peak = max(peak, *(each.memory_info().rss for each in family))
            time.sleep(0.1)
        output.seek(0)
        return peak, output.read()


def large() -> bool:
    with empty_project() as root:
        script = LARGE_MODEL.format(steps=1000, context="contextlib.nullcontext()")
        (root / "train.py").write_text(script)
        (root / "plain.py").write_text(script.replace("1000", "3"))
        edited = LARGE_MODEL.format(steps=1000, context="torch.autocast('cpu', torch.bfloat16)")
        (root / "edited.py").write_text(edited)
        plain, _ = peak_memory([sys.executable, "plain.py"], root)
        options = "--optimized", "edited.py", "--only", "check"
        started = time.monotonic()
        checked, printed = peak_memory(command_line("benchmark", "train.py", *options), root)
    found, seconds = json.loads(printed)["equivalence"], time.monotonic() - started
    print(f"large: {found['status']} in {seconds:.0f} s; {found['reasons'][0]}")
    print(f"large: {checked / 1e9:.1f} GB, which is {checked / plain:.1f}× the script's")
    return found["status"] == "same" and checked <= MAX_MEMORY_FACTOR * plain


def is_quick(name: str, folder: Path, script: str, other: Path) -> bool:
    results = []
    for label, checkout in ((name, REPOSITORY), (f"{name}, {SECOND_RELEASE}", other)):
        with empty_project() as root:
            shutil.copytree(folder, root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git"))
            results.append(search(label, root, script, checkout=checkout))
    (seconds, gain), (other_seconds, other_gain) = results
    gains_as_much = not other_gain or bool(gain and gain["high"] >= other_gain["estimate"])
    return gains_as_much and seconds <= MAX_PART_OF_A_SEARCH * other_seconds


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--gpu-python", type=lambda path: str(Path(path).absolute()))
    parser.add_argument("--makemore", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        other = export(SECOND_RELEASE, scratch)
        parts = {"slow": partial(slow, other), "again": again, "large": large}
        for name, folder in SEARCHES.items():
            parts[name] = partial(is_quick, name, folder / name, "train.py", other)
        if given.gpu_python:
            parts["full"] = partial(full, given.gpu_python)
        if given.makemore:
            parts["makemore"] = partial(is_quick, "makemore", given.makemore, "makemore.py", other)
        missed = [name for name in given.parts or parts if not parts[name]()]
    print(f"Missed: {', '.join(missed) or 'none'}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
