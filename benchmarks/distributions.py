"""How often shadow calls are right about rewrites that draw other random numbers.

    python benchmarks/distributions.py [mutants] [correct] [--count N] [--seed N]

mutants: mechanical mistakes in correct rewrites. Those that crash, change a shape or keep the
         distribution are left out.
correct: the rewrites themselves, each time with other draws.
"""

import argparse
import ast
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

from mutation import mutants_of

from profine_ls.context import Context
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.measure.shadows.shadowing import Shadowing, Shadows
from profine_ls.measure.versions import current_version
from profine_ls.report.reasons import sentence
from profine_ls.settings.project import RunSettings
from profine_ls.source.project import Project
from profine_ls.store.folder import Store

SUBJECTS = Path(__file__).parent / "subjects"
MIN_CAUGHT, MAX_REJECTED = 0.95, 0.01
# Mutants with these texts keep the distribution. They are model-labelled, by reading.
HARMLESS = [
    ("cropped", "(2, 3, 2, 2)"),
    ("cropped", "(2, 2, 2, 3)"),
    ("flipped", "> 0.5"),
    ("jittered", "- brightness"),
    ("masked_tokens", "kind > 0.9"),
    ("noised", "- share ** 0.5"),
]
Judge = Callable[[str, str], Shadowing]


def functions_in(text: str) -> dict[str, str]:
    found = (node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef))
    return {node.name: f"{ast.get_source_segment(text, node)}\n" for node in found}


SCRIPT = (SUBJECTS / "random_functions.py").read_text()
SLOW, FAST = functions_in(SCRIPT), functions_in((SUBJECTS / "fast_random.py").read_text())


@contextmanager
def judge_of(script: str, seconds: list[float]) -> Iterator[Judge]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        (root / "train.py").write_text(script)
        context = Context(Project(root), Store(root / "profine_output"))
        original, functions = current_version(context, "train.py"), functions_in(script)
        with open_launcher(context, "train.py", RunSettings()) as launcher:
            shadows = Shadows(launcher)

            def judge(name: str, text: str) -> Shadowing:
                file = original.files["train.py"].with_text(script.replace(functions[name], text))
                started = time.monotonic()
                edited = original.edited(name, {"train.py": file})
                shadowing = shadows.judge(original, edited)
                seconds.append(time.monotonic() - started)
                if shadowing.status != "different":  # The whole check then draws for longer.
                    shadowing = shadows.judge(original, edited, is_final=True)
                return shadowing

            yield judge


def with_other_draws(function: str, number: int) -> str:
    head, _, body = function.partition("\n")
    seeds = f"[seed(random.getrandbits(30) + {number}) for seed in SEEDERS]"
    return f"{head}\n    {seeds}\n{body}"


def mutants(count: int, seed: int, seconds: list[float]) -> bool:
    found = [(name, each) for name, text in FAST.items() for each in mutants_of(text)]
    random.Random(seed).shuffle(found)
    caught = []
    with judge_of(SCRIPT, seconds) as judge:
        for name, mutant in found:
            if len(caught) == count:
                break
            if any(name == own and text in mutant.text for own, text in HARMLESS):
                continue
            shadowing = judge(name, mutant.text)
            told = sentence(shadowing.reason())
            if "it raises" not in told and "its shape" not in told:
                caught.append(shadowing.status == "different")
                if not caught[-1]:
                    print(f"{name}, {mutant.description}: {shadowing.status}", flush=True)
    print(f"Caught {sum(caught)} of {len(caught)} mutants")
    return sum(caught) >= MIN_CAUGHT * len(caught)


def correct(count: int, seed: int, seconds: list[float]) -> bool:
    seeders = "SEEDERS = torch.default_generator.manual_seed, np.random.seed, random.seed\n"
    script = SCRIPT.replace("generator = np", f"{seeders}generator = np")
    for text in SLOW.values():
        script = script.replace(text, with_other_draws(text, seed))
    rejected = 0
    with judge_of(script, seconds) as judge:
        for number, name in zip(range(count), cycle(FAST), strict=False):
            shadowing = judge(name, with_other_draws(FAST[name], seed + 1 + number))
            if shadowing.status != "same_in_distribution":
                rejected += 1
                print(f"{name}: {sentence(shadowing.reason())}", flush=True)
    print(f"Rejected {rejected} of {count} correct rewrites")
    return rejected <= MAX_REJECTED * count


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    given, parts, results = parser.parse_args(), {"mutants": mutants, "correct": correct}, []
    for name in given.parts or parts:
        results.append(parts[name](given.count, given.seed, seconds := []))
        print(f"A first judgement took {statistics.median(seconds):.1f} s at the median")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
