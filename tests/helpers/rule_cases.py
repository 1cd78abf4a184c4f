"""A rule's tests are data: `data/rules/cases/<rule>.yaml`. docs/development.md has the format."""

import io
import tokenize
from pathlib import Path

import yaml

from profine_ls.analysis.python.program import Program
from profine_ls.rules.engine import find_issues
from profine_ls.rules.fixing import fix_all
from profine_ls.settings.tables import load_catalog
from profine_ls.source.project import Project
from profine_ls.source.text import SourceFile

FOLDER = Path(__file__).parents[1] / "data" / "rules"
NOWHERE = FOLDER / "no-project"
CATALOG = load_catalog(NOWHERE)
SCRIPTS = yaml.safe_load((FOLDER / "scripts.yaml").read_text())
TABLES = {path.stem: yaml.safe_load(path.read_text()) for path in FOLDER.glob("cases/*.yaml")}

# These find nothing without a profile. Their cases are in runs/rules/test_profiled_rules.py.
PROFILED_RULES = [
    "compile_blocks",
    "decode_once",
    "group_by_length",
    "preprocess_once",
    "sequence_packing",
]

_KINDS = ("fixes", "fires", "declines", "quiet", "hidden")


def cases(kind):
    return [
        _resolved(rule, name, case)
        for rule, table in sorted(TABLES.items())
        for name, case in table.get(kind, {}).items()
    ]


def _resolved(rule, name, case):
    table = TABLES[rule]
    case = {"code": case} if isinstance(case, str) else case
    assert None not in case.values(), f"{rule}: {name}"
    shared = {key: value for key, value in table.items() if key not in _KINDS}
    if "like" in case:
        original = {**table.get("fixes", {}), **table.get("fires", {})}[case["like"]]
        shared = _resolved(rule, name, original)
        code = shared["code"]
    else:
        scripts = case.get("script", table.get("script", "")).split()
        code = "".join(SCRIPTS[script] for script in scripts) + table.get("prelude", "")
    code += case.get("code", "")
    common = {} if "like" in case else table.get("change", {})
    for old, new in {**common, **case.get("change", {})}.items():
        assert old in code, f"{rule}: {name}: {old}"
        code = code.replace(old, new)
    return {**shared, **case, "rule": rule, "name": name, "code": code}


def case_id(case):
    return f"{case['rule']}: {case['name']}"


def program_of(code, files=None):
    texts = {"main.py": code, **(files or {})}
    project = Project(NOWHERE, {path: SourceFile(path, text) for path, text in texts.items()})
    program = Program(project, ["main.py"])
    assert not program.errors
    return program


def issues_in(code, rule, files=None, by_default=False):
    requested = [] if by_default else [rule]
    issues = find_issues(program_of(code, files), {rule: CATALOG[rule]}, requested=requested)
    assert not [i.obstacle for i in issues if i.obstacle and i.obstacle.code == "rule_crashed"]
    return issues


def fixed_files(code, rule):
    program = program_of(code)
    result = fix_all(program, find_issues(program, {rule: CATALOG[rule]}, None, [rule]), [rule])
    assert not result.errors
    return {path: file.text for path, file in result.files.items()}


def fixed(code, rule):
    return fixed_files(code, rule)["main.py"]


def comments(code):
    tokens = tokenize.generate_tokens(io.StringIO(code, newline=None).readline)
    return sorted(token.string for token in tokens if token.type == tokenize.COMMENT)
