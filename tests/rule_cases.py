"""A rule's tests are data: `rules/cases/<rule>.yaml`. docs/development.md describes the format."""

import io
import tokenize
from pathlib import Path

import yaml

from profine_ls.reading.program import Program
from profine_ls.rules.engine import apply_fixes, find_issues
from profine_ls.settings.tables import load_catalog
from profine_ls.source.project import Project
from profine_ls.source.text import SourceFile

NOWHERE = Path(__file__).parent / "no-project"
CATALOG = load_catalog(NOWHERE)
TABLES = {
    path.stem: yaml.safe_load(path.read_text())
    for path in Path(__file__).parent.glob("rules/cases/*.yaml")
}


def cases(kind):
    return [
        {**case, "rule": rule, "name": name, "code": table["prelude"] + case["code"]}
        for rule, table in sorted(TABLES.items())
        for name, case in table.get(kind, {}).items()
    ]


def case_id(case):
    return f"{case['rule']}: {case['name']}"


def issues_in(code, rule, files=None):
    texts = {"main.py": code, **(files or {})}
    project = Project(NOWHERE, {path: SourceFile(path, text) for path, text in texts.items()})
    program = Program(project, ["main.py"])
    assert not program.errors
    return find_issues(program, {rule: CATALOG[rule]})


def fixed(code, rule):
    return apply_fixes(issues_in(code, rule))["main.py"].text


def comments(code):
    tokens = tokenize.generate_tokens(io.StringIO(code, newline=None).readline)
    return sorted(token.string for token in tokens if token.type == tokenize.COMMENT)
