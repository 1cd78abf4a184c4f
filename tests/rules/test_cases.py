import logging
import warnings

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from profine_ls.records.base import EditClass
from profine_ls.rules.engine import rule_for
from rule_cases import CATALOG, TABLES, case_id, cases, comments, fixed, issues_in

FIXES = cases("fixes")


@pytest.fixture(autouse=True)
def no_rule_crashes(caplog):
    yield
    assert not [
        record for record in caplog.get_records("call") if record.levelno >= logging.WARNING
    ]


def execute(code):
    """The case's `result`, and the operators and warnings on the way to it."""
    torch.manual_seed(0)
    np.random.seed(0)
    variables = {}
    with warnings.catch_warnings(action="ignore"), torch.profiler.profile() as profiler:
        exec(code, variables)
    return variables["result"], {event.name for event in profiler.events()}


def test_every_catalog_entry_has_a_rule_and_cases():
    assert CATALOG.keys() == TABLES.keys()
    for name, table in TABLES.items():
        assert rule_for(name).id == name
        assert len(table["fixes"]) >= 3
        assert len(table["quiet"]) >= 3


@pytest.mark.parametrize("case", FIXES, ids=case_id)
def test_fix_is_as_expected_and_converges(case):
    after = fixed(case["code"], case["rule"])
    assert case["becomes"].rstrip("\n") in after
    assert comments(after) == comments(case["code"])
    assert issues_in(after, case["rule"]) == []


@pytest.mark.parametrize("case", [case for case in FIXES if not case.get("needs_gpu")], ids=case_id)
def test_fixed_code_computes_the_same(case):
    expected, operators_before = execute(case["code"])
    actual, operators_after = execute(fixed(case["code"], case["rule"]))
    is_exact = CATALOG[case["rule"]].edit_class is EditClass.EXACT
    torch.testing.assert_close(actual, expected, **({"rtol": 0, "atol": 0} if is_exact else {}))
    if operator := TABLES[case["rule"]].get("new_operator"):
        assert any(operator in name for name in operators_after - operators_before)


@pytest.mark.parametrize("case", cases("declines"), ids=case_id)
def test_finding_without_a_fix_says_why(case):
    (issue,) = issues_in(case["code"], case["rule"], case.get("files"))
    assert not issue.fixable
    assert case["because"] in issue.message


@pytest.mark.parametrize("case", cases("quiet"), ids=case_id)
def test_near_miss_is_quiet(case):
    assert issues_in(case["code"], case["rule"], case.get("files")) == []


@given(
    case=st.sampled_from(FIXES),
    newline=st.sampled_from(["\n", "\r\n"]),
    indent=st.sampled_from(["    ", "\t", "  "]),
    commented=st.sets(st.integers(0, 60)),
    ends_with_newline=st.booleans(),
)
def test_fixes_keep_comments_and_conventions(case, newline, indent, commented, ends_with_newline):
    lines = [
        f"{line}  # é🔥 {number}" if number in commented and "#" not in line else line
        for number, line in enumerate(case["code"].replace("    ", indent).splitlines())
    ]
    before = newline.join(lines) + newline * ends_with_newline
    after = fixed(before, case["rule"])
    compile(after, "main.py", "exec")
    assert comments(after) == comments(before)
    assert not set(after.replace(newline, "")) & {"\r", "\n"}
    assert after.endswith(newline) == before.endswith(newline)
    assert issues_in(after, case["rule"]) == []
