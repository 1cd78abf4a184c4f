"""The gains here are large and come from sleeping or from Python, so load cannot reverse them."""

import json

from support import contents_of, training_script

SHORT = ("--steps", 14, "--warmup", 2)


def test_optimize_keeps_a_proven_edit_and_applies_it(project):
    project.copy_example("starved_cnn.py")
    project.write(
        "starved_cnn.py", project.read("starved_cnn.py").replace("(48, 16, 8)", "(96, 8, 2)")
    )
    before = contents_of(project.root)
    record = project.record("run-all", "starved_cnn.py", "--apply", *SHORT)
    assert [edit["rule"] for edit in record["accepted"]] == ["tensor_from_arrays"]
    benchmark = record["benchmark"]
    assert (benchmark["verdict"], benchmark["equivalence"]["status"]) == ("faster", "same")
    assert 1 < benchmark["speedup"]["low"] < benchmark["speedup"]["estimate"]
    assert benchmark["interleaving"] == "blocks"
    edited = project.read("profine_output/edit/edited_train.py").encode()
    assert contents_of(project.root) == {**before, "starved_cnn.py": edited}
    assert b"torch.tensor(np.array(planes))" in edited
    for path in (project.root / "profine_output").glob("*/*.json"):
        assert json.loads(path.read_text())["schema_version"] == 1


def test_optimize_rejects_edits_that_cannot_help_or_that_break_the_script(project):
    setup = """
        import numpy as np
        def batch():
            rows = [np.ones(20_000) for _ in range(2)]
            return torch.tensor(rows)
        np.array = None
    """
    project.write(
        "train.py", training_script(setup=setup, step="batch()\ntorch.cuda.empty_cache()")
    )
    before = contents_of(project.root)
    record = project.record("optimize", "train.py", "--apply", *SHORT)
    reasons = {edit["rule"]: edit["reason"] for edit in record["rejected"]}
    assert "the edited script failed" in reasons["tensor_from_arrays"]
    assert "only on a GPU" in reasons["empty_cache_in_step"]
    assert (record["accepted"], record["benchmark"]) == ([], None)
    assert contents_of(project.root) == before


def test_a_faster_but_wrong_script_is_incorrect(project):
    project.write(
        "train.py", training_script(imports="import time", step="time.sleep(0.02)", steps=9)
    )
    project.write("fast.py", training_script(steps=9).replace("randn(8, 4)", "randn(4, 4)"))
    record = project.record("benchmark", "train.py", "--optimized", "fast.py")
    assert record["speedup"]["estimate"] > 1
    assert (record["verdict"], record["equivalence"]["status"]) == ("incorrect", "different")
    assert "gradient of" in record["equivalence"]["reasons"][0]
