"""How often the check is right: about mechanical mistakes, shortcuts and correct edits.

    python benchmarks/mutants.py [--mutants N] [--seed N] [transformer] [resnet] [gan] [rl]

Every second edit also gets bfloat16. Whether a mutant changes the result comes from whole runs
without Profine. Mutants that crash are left out. Each script takes about five minutes.
"""

import argparse
import random
import re
import sys
import tempfile
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from mutation import Mutant, mutants_of
from whole_runs import differ, outcome_of

from profine_ls.context import Context
from profine_ls.measure.claims import claim_for
from profine_ls.measure.comparer import Comparer
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.measure.versions import current_version
from profine_ls.records.base import EditClass
from profine_ls.records.changes import Equivalence
from profine_ls.runners.failures import ScriptFailed
from profine_ls.settings.project import RunSettings
from profine_ls.source.project import Project
from profine_ls.store.folder import Store

SUBJECTS = Path(__file__).parent / "subjects"
CORRECT_EDITS = tomllib.loads((SUBJECTS / "correct_edits.toml").read_text())
SHORTCUTS = tomllib.loads((SUBJECTS / "shortcuts.toml").read_text())
MIN_FOUND = 0.98
CHANGING, HARMLESS, CORRECT = "changes the result", "changes nothing", "correct edit"
SHORTCUT = "shortcut"  # It is caught by any answer but `same`.


@contextmanager
def checker(text: str) -> Iterator[Callable[[str], Equivalence]]:
    """The part of `profine benchmark` that comes before the timing."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        (root / "train.py").write_text(text)
        context = Context(Project(root), Store(root / "profine_output"))
        original = current_version(context, "train.py")
        with open_launcher(context, "train.py", RunSettings()) as launcher:
            comparer = Comparer(launcher)

            def check(edited: str) -> Equivalence:
                source = original.files["train.py"].with_text(edited)
                version = original.edited("edited", {"train.py": source})
                claim = claim_for("train.py", original, version, EditClass.REORDERED)
                return comparer.check_first_steps(original, version, claim)

            yield check


def with_bfloat16(text: str) -> str:
    return re.sub(r"(\S.*)  # forward", r"with torch.autocast('cpu', torch.bfloat16): \1", text)


def labelled_mutants(text: str, seed: int) -> Iterator[tuple[str, Mutant]]:
    mutants, original = mutants_of(text), outcome_of(text, seed)
    assert original is not None
    random.Random(seed).shuffle(mutants)
    for mutant in mutants:
        if (outcome := outcome_of(mutant.text, seed)) is not None:
            yield CHANGING if differ(original, outcome) else HARMLESS, mutant


def listed_edits(subject: str, text: str) -> Iterator[tuple[str, Mutant]]:
    for truth, table in ((CORRECT, CORRECT_EDITS), (SHORTCUT, SHORTCUTS)):
        for name, (old, new) in table[subject].items():
            assert text.count(old) == 1, name
            yield truth, Mutant(name, text.replace(old, new))


def answers(subject: str, count: int, seed: int) -> Iterator[tuple[str, str]]:
    text = (SUBJECTS / f"{subject}.py").read_text()
    edits = [*listed_edits(subject, text), *islice(labelled_mutants(text, seed), count)]
    with checker(text) as check:
        for number, (truth, edit) in enumerate(edits):
            adds_bfloat16 = number % 2
            try:
                result = check(with_bfloat16(edit.text) if adds_bfloat16 else edit.text)
                status, reason = result.status, result.reasons[0]
            except ScriptFailed as error:
                status, reason = "crashed", str(error)
            if (status == "different") != (truth in (CHANGING, SHORTCUT)) or status == "unknown":
                name = edit.description + " with bfloat16" * adds_bfloat16
                print(f"{subject}, {name}: {truth}, but {status}: {reason}", flush=True)
            yield truth, status


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("subjects", nargs="*", default=list(CORRECT_EDITS))
    parser.add_argument("--mutants", type=int, default=56, help="of each script")
    parser.add_argument("--seed", type=int, default=0, help="chooses the mutants")
    options = parser.parse_args()
    counts = Counter[tuple[str, str]]()
    for subject in options.subjects:
        counts.update(answers(subject, options.mutants, options.seed))
    for (truth, status), count in sorted(counts.items()):
        print(f"{truth}: {count} {status}")
    totals = Counter(truth for truth, _ in counts.elements())
    finds_mistakes = counts[CHANGING, "different"] >= MIN_FOUND * totals[CHANGING]
    finds_shortcuts = not counts[SHORTCUT, "same"]
    return (
        0
        if finds_mistakes and finds_shortcuts and counts[CORRECT, "same"] == totals[CORRECT]
        else 1
    )


if __name__ == "__main__":
    sys.exit(main())
