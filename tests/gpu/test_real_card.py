"""What only a real card can show: the examples at full size, NVTX and real runtimes."""

import pytest

from support import top_line

pytestmark = [pytest.mark.gpu, pytest.mark.real_gpu]
FULL = ("--", "--size=full")


def test_the_line_that_launches_is_blamed_and_not_the_line_that_waits(project):
    project.copy_example("misplaced_blame.py")
    record = project.record("profile", "misplaced_blame.py", *FULL)
    lines = {cost["line"]: cost for cost in record["lines"]}
    assert record["environment"]["device"] == "cuda"
    assert top_line(record) == ("misplaced_blame.py", 18)
    assert 0.3 < lines[18]["backward_ms"] / lines[18]["device_ms"] < 0.7
    assert lines[24]["wait_ms"] > lines[24]["cost_ms"]


def test_a_starved_gpu_is_fed(project):
    project.copy_example("starved_cnn.py")
    record = project.record("optimize", "starved_cnn.py", *FULL)
    assert {"tensor_from_arrays", "dataloader_workers"} & {
        edit["rule"] for edit in record["accepted"]
    }


def test_all_rules_together_train_the_same(project):
    project.copy_example("char_lm")
    project.record("profile", "train.py", *FULL)
    assert len(project.record("edit", "train.py", "--top", 4)["applied"]) == 4
    equivalence = project.record("benchmark", "train.py", *FULL)["equivalence"]
    assert equivalence["status"] == "same", equivalence["reasons"]


ATTENTION = ("model.py:Attention", "--input=batch,256,384", "--init=width=384", "--init=heads=6")
ATTENTION += ("--init=context=256", "--init=dropout=0")


def test_a_module_runs_on_the_gpu_and_its_operators_have_device_time(project):
    project.copy_example("char_lm")
    project.record("profile", "train.py", *FULL)
    record = project.record("profile", "model.py:Attention")
    assert (record["environment"]["device"], record["warnings"]) == ("cuda", [])
    rows = project.record("report", "--view=operators", "--group-by=module")["tables"][0]["rows"]
    assert {row["name"]: row for row in rows}["Attention.qkv"]["total_device_ms"] > 0


def test_nvtx_ranges_need_no_profiler_of_torchs(project):
    project.copy_example("misplaced_blame.py")
    record = project.record("profile", "misplaced_blame.py", "--nvtx", *FULL)
    assert (record["traced_steps"], "host time only" in record["warnings"][0]) == (0, True)


@pytest.mark.parametrize(
    ("runtime", "package"),
    [
        *((name, "torch") for name in ("autocast", "compile-reduce-overhead", "torchscript")),
        ("export", "torch"),
        ("onnx", "onnxruntime"),
        ("tensorrt", "torch_tensorrt"),
    ],
)
def test_a_runtime_gives_eagers_outputs(project, runtime, package):
    pytest.importorskip(package)
    project.copy_example("char_lm")
    record = project.record("sweep", *ATTENTION, "--runtimes", runtime, "--batch-sizes=2,64")
    small, large = record["rows"]
    assert record["environment"]["device"] == "cuda"
    assert small["outputs"]["status"] == large["outputs"]["status"] == "same"
    assert large["peak_memory_bytes"] > small["peak_memory_bytes"]
