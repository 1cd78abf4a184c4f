"""Runs every rewrite over other people's code, and draws findings to judge.

    python benchmarks/foreign_code.py rewrite FOLDER...
    python benchmarks/foreign_code.py sample FOLDER...

Nothing in the folders changes.
"""

import collections
import logging
import logging.handlers
import random
import subprocess
import sys
from pathlib import Path

from profine_ls.analysis.python.program import Program
from profine_ls.report.reasons import message_of
from profine_ls.rules.engine import Issue, find_issues
from profine_ls.rules.fixing import fix_all
from profine_ls.settings.tables import load_catalog
from profine_ls.source.parsing import collect_garbage_rarely
from profine_ls.source.project import Project, python_files

SAMPLE_SIZE, SEED = 50, 0
CATALOG = load_catalog(Path(__file__).parent)


def program_in(folder: Path) -> Program:
    project = Project(folder.resolve())
    return Program(project, map(project.relative, python_files(project.root)))


def faults(text: str) -> int:
    """Syntax errors and undefined names."""
    ruff = [str(Path(sys.executable).with_name("ruff")), "check", "--isolated", "--quiet", "-"]
    options = ["--select", "F821,F823", "--output-format", "concise"]
    listing = subprocess.run([*ruff, *options], input=text, capture_output=True, text=True)
    return len(listing.stdout.splitlines())


def rewrite(folders: list[Path]) -> int:
    crashes = logging.handlers.BufferingHandler(10_000)
    logging.getLogger("profine_ls").addHandler(crashes)
    counts: collections.Counter[str] = collections.Counter()
    for folder in folders:
        program = program_in(folder)
        fixed = fix_all(program, find_issues(program, CATALOG, requested=CATALOG), CATALOG)
        broken = [
            path
            for path, file in fixed.files.items()
            if faults(file.text)
            > (faults(program.sources[path].text) if path in program.modules else 0)
        ]
        counts.update(files=len(program.modules), rewritten=len(fixed.files), broken=len(broken))
        counts.update(fixes=len(fixed.issues), refused=len(fixed.errors))
        for problem in (*broken, *fixed.errors):
            print(folder, problem)
    for crash in crashes.buffer:
        print(crash.getMessage())
    print(dict(counts, crashes=len(crashes.buffer)))
    return int(bool(counts["broken"] or crashes.buffer))


def sample(folders: list[Path]) -> int:
    """A rule at random, then one of its findings, so that the common switches do not fill it."""
    by_rule: dict[str, list[tuple[Path, Issue]]] = collections.defaultdict(list)
    for folder in folders:
        for issue in find_issues(program_in(folder), CATALOG):
            by_rule[issue.rule].append((folder, issue))
    chance = random.Random(SEED)
    for number in range(1, min(SAMPLE_SIZE, sum(map(len, by_rule.values()))) + 1):
        found = by_rule[chance.choice(sorted(rule for rule in by_rule if by_rule[rule]))]
        folder, issue = found.pop(chance.randrange(len(found)))
        line, source = issue.span.start.line, issue.finding.module.source
        print(f"\n{number}. {folder.name}/{issue.path}:{line} {issue.rule}: {message_of(issue)}")
        print("".join(source.lines[max(0, line - 4) : line + 4]), end="")
    return 0


if __name__ == "__main__":
    collect_garbage_rarely()  # as the server does
    command = {"rewrite": rewrite, "sample": sample}.get("".join(sys.argv[1:2]))
    sys.exit(command([Path(name) for name in sys.argv[2:]]) if command else __doc__)
