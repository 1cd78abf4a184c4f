"""A rule's tests are data: `data/rules/cases/<rule>.yaml`. docs/development.md has the format."""

import io
import tokenize
from pathlib import Path

import yaml

from profine_ls.analysis.python.program import Program, RecordedRun
from profine_ls.records.profile import Mode, ProfileRecord
from profine_ls.rules.engine import find_issues
from profine_ls.rules.fixing import fix_all
from profine_ls.settings.tables import load_catalog
from profine_ls.source.project import Project
from profine_ls.source.text import SourceFile
from profine_ls.store.folder import read_record
from recording import record

FOLDER = Path(__file__).parents[1] / "data" / "rules"
NOWHERE = FOLDER / "no-project"
CATALOG = load_catalog(NOWHERE)
SCRIPTS = yaml.safe_load((FOLDER / "scripts.yaml").read_text())
TABLES = {path.stem: yaml.safe_load(path.read_text()) for path in FOLDER.glob("cases/*.yaml")}

OPTIONS = tuple(
    name
    for entry in CATALOG.values()
    for row in entry.options
    for name in (row.option, *row.unless)
)
ANY_PROFILE = read_record(
    ProfileRecord, FOLDER.parent / "released" / "3e1af94" / "output" / "profile"
)

# These rest on times or on other libraries. Their cases are in runs/rules/test_profiled_rules.py.
PROFILED_RULES = [
    "compile_blocks",
    "decode_once",
    "group_by_length",
    "preprocess_once",
    "sequence_packing",
]

_KINDS = ("fixes", "fires", "declines", "quiet")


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
        code = "".join(SCRIPTS[script] for script in scripts) + case.get(
            "prelude", table.get("prelude", "")
        )
    code += case.get("code", "")
    common = {} if "like" in case else table.get("change", {})
    for old, new in {**common, **case.get("change", {})}.items():
        assert old in code, f"{rule}: {name}: {old}"
        code = code.replace(old, new)
    return {**shared, **case, "rule": rule, "name": name, "code": code}


def case_id(case):
    return f"{case['rule']}: {case['name']}"


def program_of(code, files=None, ran=None, arguments=()):
    """`ran` is the code that a run recorded, which may have been edited since."""
    texts = {"main.py": code, **(files or {})}
    sources = {path: SourceFile(path, text) for path, text in texts.items()}
    paths, profile, run = [path for path in texts if path.endswith(".py")], None, None
    if ran is not None:
        result, output = record(tuple(ran.items()), OPTIONS, tuple(arguments))
        assert result and result.facts, output
        modes = [Mode(name=mode.name, switch=None, ms=None, share=None) for mode in result.modes]
        changes = {"script": "main.py", "modes": modes, "arguments": list(arguments)}
        changes["environment"] = result.environment
        profile = ANY_PROFILE.model_copy(update=changes)
        run = RecordedRun(result.facts, {p: SourceFile(p, t) for p, t in ran.items() if p in paths})
    program = Program(Project(NOWHERE, sources), paths, profile, run)
    assert not program.errors
    return program


def program_for(case, code=None, files=None):
    """A lint's case is recorded only if it says so."""
    own = {"main.py": case["code"], **case.get("files", {})}
    is_recorded = case.get("profiled", CATALOG[case["rule"]].kind != "lint")
    texts = {**own, **(files or {}), "main.py": code or case["code"]}
    arguments = case.get("arguments", "").split()
    return program_of(texts.pop("main.py"), texts, own if is_recorded else None, arguments)


def issues_of(program, rule):
    issues = find_issues(program, {rule: CATALOG[rule]}, requested=[rule])
    assert not [i.obstacle for i in issues if i.obstacle and i.obstacle.code == "rule_crashed"]
    return issues


def issues_in(case, code=None, files=None):
    return issues_of(program_for(case, code, files), case["rule"])


def fixed_files(case, code=None):
    program = program_for(case, code)
    result = fix_all(program, issues := issues_of(program, case["rule"]), [case["rule"]])
    assert result.files and not result.errors, [issue.obstacle for issue in issues]
    return {"main.py": case["code"], **{path: file.text for path, file in result.files.items()}}


def comments(code):
    tokens = tokenize.generate_tokens(io.StringIO(code, newline=None).readline)
    return sorted(token.string for token in tokens if token.type == tokenize.COMMENT)
