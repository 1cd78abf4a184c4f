"""Runs the fixes that need a GPU as they are written, and sees that each takes effect."""

import pytest

from fixed_code import check_by_running
from rule_cases import CATALOG, case_id, cases

pytestmark = pytest.mark.gpu

FIXES = [c for c in cases("fixes") if CATALOG[c["rule"]].needs_gpu or c.get("needs_gpu")]


def test_no_rule_that_needs_a_gpu_is_left_out():
    rules = {name for name, entry in CATALOG.items() if entry.needs_gpu and not entry.advice_only}
    assert rules <= {case["rule"] for case in FIXES if case["shows"]}


@pytest.mark.parametrize("case", FIXES, ids=case_id)
def test_a_fix_takes_effect_and_computes_the_same(case, project):
    pytest.importorskip(case.get("needs_package", "torch"))
    for library in ("lightning", "transformers"):
        if library in case["code"]:
            pytest.importorskip(library)
    check_by_running(case)
