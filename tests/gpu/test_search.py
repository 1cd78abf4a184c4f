"""`optimize` on a GPU."""

import shutil

import pytest

from support import REPOSITORY

pytestmark = pytest.mark.gpu


@pytest.mark.timeout(600)
def test_optimize_keeps_the_graph(project):
    shutil.copy(REPOSITORY / "tests" / "data" / "gpu" / "two_parts.py", project.root)
    record = project.record("optimize", "two_parts.py", "--budget", 150)
    assert "cuda_graph_step" in {edit["rule"] for edit in record["accepted"]}, record["rejected"]
    assert [edit for edit in record["rejected"] if edit["verdict"] == "incorrect"] == []
