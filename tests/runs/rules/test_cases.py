import re
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from profine_ls.report.reasons import message_of
from profine_ls.rules.registry import built_in_rules, is_built_in
from profine_ls.settings.tables import RULES_PAGE, RuleKind
from rule_cases import (
    CATALOG,
    PROFILED_RULES,
    TABLES,
    case_id,
    cases,
    comments,
    fixed_files,
    issues_in,
)
from rules_page import render

FIXES = cases("fixes")


def test_every_rule_has_an_entry_and_cases():
    assert CATALOG.keys() == {*TABLES, *PROFILED_RULES, *built_in_rules("transformation")}
    for kind in get_args(RuleKind):
        entries = {name: entry for name, entry in CATALOG.items() if entry.kind == kind}
        assert built_in_rules(kind).keys() <= entries.keys()
        assert all(is_built_in(name, entry) for name, entry in entries.items())
    for name, table in TABLES.items():
        assert CATALOG[name].example
        assert len(table["fires" if CATALOG[name].advice_only else "fixes"]) >= 2, name
        assert len(table["quiet"]) >= 2, name


def test_the_rules_page_is_up_to_date():
    assert RULES_PAGE.read_text("utf-8") == render(CATALOG), "Run `make docs`."


@pytest.mark.parametrize("case", FIXES, ids=case_id)
def test_fix_is_as_expected_and_converges(case):
    files = fixed_files(case)
    after = files.pop("main.py")
    assert case["becomes"].rstrip("\n") in "".join([after, *files.values()]), after
    assert comments(after) == comments(case["code"])
    assert not re.search(r" $", after, re.MULTILINE)
    assert issues_in(case, after, files) == []


@pytest.mark.parametrize("case", cases("fires"), ids=case_id)
def test_advice_names_the_line(case):
    (issue,) = issues_in(case)
    assert not issue.fixable
    assert case["at"] in case["code"].splitlines()[issue.span.start.line - 1]


@pytest.mark.parametrize("case", cases("declines"), ids=case_id)
def test_finding_without_a_fix_says_why(case):
    (issue,) = issues_in(case)
    assert not issue.fixable
    assert case["because"] in message_of(issue)


@pytest.mark.parametrize("case", cases("quiet"), ids=case_id)
def test_near_miss_is_quiet(case):
    assert issues_in(case) == []


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(
    case=st.sampled_from(FIXES),
    newline=st.sampled_from(["\n", "\r\n"]),
    indent=st.sampled_from(["    ", "\t", "  "]),
    commented=st.sets(st.integers(0, 40), min_size=8),
    ends_with_newline=st.booleans(),
)
def test_fixes_keep_comments_and_conventions(case, newline, indent, commented, ends_with_newline):
    lines = [
        f"{line}  # é🔥 {number}" if number in commented and "#" not in line else line
        for number, line in enumerate(case["code"].replace("    ", indent).splitlines())
    ]
    before = newline.join(lines) + newline * ends_with_newline
    files = fixed_files(case, before)
    after = files.pop("main.py")
    compile(after, "main.py", "exec")
    assert comments(after) == comments(before)
    assert not set(after.replace(newline, "")) & {"\r", "\n"}
    assert after.endswith(newline) == before.endswith(newline)
    assert "\t" not in before or not re.search(r"^ +[^ #]", after, re.MULTILINE)
    assert issues_in(case, after, files) == []
