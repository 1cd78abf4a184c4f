"""An edit that is quicker because it does less is never the same training."""

import tomllib

import pytest

from checked_scripts import opened, subjects_in
from support import REPOSITORY, quick_script

SCRIPTS = REPOSITORY / "tests" / "data" / "shortcuts"
CASES = tomllib.loads((SCRIPTS / "cases.toml").read_text())


@pytest.fixture(scope="module")
def subject_of(tmp_path_factory):
    with subjects_in(tmp_path_factory, SCRIPTS) as subject:
        yield subject


@pytest.mark.parametrize("name", sorted(CASES, key=lambda name: CASES[name]["script"]))
def test_each_case_gets_its_answer(subject_of, name):
    case = CASES[name]
    result = subject_of(case["script"]).check(*case["replace"])
    assert result.status == case["answer"], result.reasons


CACHED = """
    import os
    LIMIT = 3
    def prepared(limit, power):
        if not os.path.exists(CACHE):
            rows = torch.arange(32.0).view(8, 4)
            rows = rows.clamp(max=limit)
            torch.save(rows**power, CACHE)
        return torch.load(CACHE)
    rows = prepared(LIMIT, 1)
"""


def test_preprocessing_that_a_cache_spares_the_candidate_is_untested(tmp_path_factory, monkeypatch):
    shared = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("HF_DATASETS_CACHE", str(shared))
    script = quick_script(imports=f"CACHE = '{shared}/rows.pt'", setup=CACHED)
    edits = {
        "rewritten": ("max=limit", "min=limit"),
        "deleted": ("        rows = rows.clamp(max=limit)\n", ""),
        "setting": ("LIMIT = 3", "LIMIT = 2"),
        "argument": ("LIMIT, 1", "LIMIT, 2"),
    }
    with opened(tmp_path_factory, "a.py", script.replace("torch.randn(8, 4)", "rows")) as subject:
        found = {name: subject.check(edit).reasons[0] for name, edit in edits.items()}
    assert all("did not run" in reason for reason in found.values()), found
