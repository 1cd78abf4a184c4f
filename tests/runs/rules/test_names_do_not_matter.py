"""A finding depends on what the code does, and never on a variable's name or on a stray text."""

import ast
import random
import re

import pytest

from rule_cases import CATALOG, case_id, cases, issues_in

# Each of these once hid a finding or made one.
WORDS = """accelerator amp benchmark bias cache compile cuda dataset debug device engine eps fused
gym loss lora mask model mps optimizer param sched seed test time tokenizer vocab""".split()
TEXTS = [*WORDS, "D:/data", "autocast", "bfloat16", "channels_last", "create_graph", "deepspeed"]
ALL = [case for kind in ("fixes", "fires", "declines", "quiet") for case in cases(kind)]
LINTS = [case for case in ALL if CATALOG[case["rule"]].kind == "lint" and "profiled" not in case]
# A recording takes a moment, so each other rule has one case of each kind.
RECORDED = [
    case
    for kind in ("fixes", "fires", "declines", "quiet")
    for case in {c["rule"]: c for c in cases(kind)[::-1] if c not in LINTS}.values()
]


def renamed(code, chance):
    """Gives each variable and positional parameter another name, and keeps every line in place."""
    tree = ast.parse(code)
    nodes = list(ast.walk(tree))
    own = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    own |= {n.arg for n in nodes if isinstance(n, ast.arg)}
    # These are also known from outside, as keywords, attributes, imports or text.
    own -= {n.arg for n in nodes if isinstance(n, ast.keyword)} & {
        n.arg for n in nodes if isinstance(n, ast.arg)
    }
    own -= {n.asname or n.name for n in nodes if isinstance(n, ast.alias)} | {"self"}
    own -= {n.name for n in nodes if isinstance(n, ast.FunctionDef | ast.ClassDef)}
    classes = (n for n in nodes if isinstance(n, ast.ClassDef))
    own -= {t.id for c in classes for s in c.body for t in getattr(s, "targets", ())}
    own -= {name for n in nodes if isinstance(n, ast.Global | ast.Nonlocal) for name in n.names}
    names = {
        old: f"{chance.choice(WORDS)}_{number}_{chance.choice(WORDS)}"
        for number, old in enumerate(sorted(own))
    }
    lines = [line.encode() for line in code.splitlines()]
    variables = (n for n in nodes if isinstance(n, ast.Name | ast.arg))
    for node in sorted(variables, key=lambda n: -n.col_offset):
        if (old := getattr(node, "id", None) or node.arg) in names:
            line, start = lines[node.lineno - 1], node.col_offset
            lines[node.lineno - 1] = line[:start] + names[old].encode() + line[start + len(old) :]
    return b"\n".join(lines).decode() + "\n"


def outcomes(case):
    return [
        (issue.path, issue.span.start.line, issue.fix_level, issue.obstacle and issue.obstacle.code)
        for issue in issues_in(case)
    ]


@pytest.mark.parametrize("case", [*LINTS, *RECORDED], ids=case_id)
def test_other_names_and_unrelated_constants_change_no_finding(case):
    chance = random.Random(case_id(case))
    constants = f"LABELS = {chance.sample(TEXTS, 12)}\n"
    constants += "".join(
        f"{re.sub('[:/]', '_', text)}_count = 3\n" for text in chance.sample(TEXTS, 6)
    )
    assert outcomes({**case, "code": renamed(case["code"], chance) + constants}) == outcomes(case)
