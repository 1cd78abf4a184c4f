"""Runs each case of `data/rules/cases` before and after its fix."""

import pytest
import torch

from fixed_code import check_by_running
from rule_cases import case_id, cases


@pytest.mark.parametrize("case", [c for c in cases("fixes") if not c.get("only_gpu")], ids=case_id)
def test_fixed_code_takes_effect_and_computes_the_same(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Real tracing without code generation, which takes half a minute for each case.
    with torch.compiler.set_stance(force_backend="aot_eager"):
        check_by_running(case)
