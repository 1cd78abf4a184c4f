"""The cases of data/gpu: plain CUDA scripts, with an edit and its right answer."""

import math
import tomllib

import pytest

from checked_scripts import subjects_in
from profine_ls.comparison.speed import timing
from profine_ls.measure.pairs import Comparison
from support import REPOSITORY

pytestmark = pytest.mark.gpu

FOLDER = REPOSITORY / "tests" / "data" / "gpu"
CASES = tomllib.loads((FOLDER / "cases.toml").read_text())


@pytest.fixture(scope="module")
def subject_of(tmp_path_factory):
    with subjects_in(tmp_path_factory, FOLDER) as subject:
        yield subject


@pytest.mark.parametrize("name", CASES)
def test_each_case_gets_its_answer(subject_of, name):
    case = CASES[name]
    subject = subject_of(case["script"])
    result = subject.check(*case["replace"])
    assert result.status == case["answer"], result.reasons
    assert "weaker test" not in result.reasons[0]
    if "speedup" in case:
        comparison = Comparison(*subject.edit(*case["replace"])[:2])
        subject.comparer.pairs([comparison]).add("Timing", math.inf)
        low, high = case["speedup"]
        assert low < timing.ratio(comparison.pairs) < high
