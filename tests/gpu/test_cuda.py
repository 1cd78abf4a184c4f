"""The CUDA paths: `make test-gpu`."""

import pytest
import torch

from fixed_code import check_by_running
from rule_cases import CATALOG, case_id, cases
from support import top_line, training_script

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]
FULL = ("--", "--size=full")

GPU_FIXES = [case for case in cases("fixes") if CATALOG[case["rule"]].needs_gpu]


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
    assert len(project.record("edit", "train.py", "--top", 4)["applied"]) == 4
    equivalence = project.record("benchmark", "train.py", *FULL)["equivalence"]
    assert equivalence["status"] == "same", equivalence["reasons"]


@pytest.mark.parametrize("case", GPU_FIXES, ids=case_id)
def test_a_fix_takes_effect_and_computes_the_same(case, project):
    pytest.importorskip(case.get("needs_package", "torch"))
    for library in ("lightning", "transformers"):
        if library in case["code"]:
            pytest.importorskip(library)
    check_by_running(case, on_gpu=True)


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


def test_a_batch_grows_until_the_gpus_memory_ends(project):
    project.write("net.py", "def grow(x):\n    return x.new_empty(len(x), 1 << 28)")
    flags = ("--input=batch,1", "--runtimes=eager", "--backoff-limit=99")
    record = project.record("sweep", "net.py:grow", *flags)
    assert (record["endings"], record["rows"][-1]["error"]) == (
        {"eager": "memory"},
        "Out of memory.",
    )


GRAPHED = """
    import torch
    model = torch.nn.Linear(2048, 2048).cuda()
    optimizer = torch.optim.Adam(model.parameters(), capturable=True)
    batch = torch.randn(2048, 2048, device="cuda")

    def step():
        model(batch).square().mean().backward()
        optimizer.step()

    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    torch.cuda.synchronize()
    optimizer.zero_grad()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    while True:
        graph.replay()
"""


def test_replays_of_a_cuda_graph_are_steps(project):
    project.write("train.py", GRAPHED)
    record = project.record("profile", "train.py", "--steps", 20)
    assert (record["step_source"], record["timed_steps"]) == ("CUDAGraph.replay()", 10)
    assert top_line(record) == project.place_of("train.py", "graph.replay()")
    assert len(set(record["losses"])) == 20


@pytest.mark.parametrize(("frozen_rate", "status"), [(False, "same"), (True, "different")])
def test_a_graphed_step_is_compared_while_it_replays(project, frozen_rate, status):
    project.copy_example("char_lm")
    schedule = "optimizer.step()\n            optimizer.param_groups[0]['lr'] *= 0.7"
    project.write("train.py", project.read("train.py").replace("optimizer.step()", schedule))
    project.record("edit", "train.py", "--optimization", "cuda_graph_step")
    if frozen_rate:
        helper = "profine_output/edit/files/graphed_step.py"
        project.write(helper, project.read(helper).replace('.fill_(group["lr"])', ""))
    equivalence = project.record("benchmark", "train.py", "--steps", 20)["equivalence"]
    assert equivalence["status"] == status, equivalence["reasons"]


def test_the_kernels_of_a_graphed_step_are_charged_to_the_model(project):
    project.copy_example("char_lm")
    manifest = project.record("edit", "train.py", "--optimization", "cuda_graph_step")
    for path in manifest["files"]:
        project.write(path, project.read(f"profine_output/edit/files/{path}"))
    lines = project.record("profile", "train.py")["lines"]
    in_model = sum(line["device_ms"] for line in lines if line["file"] == "model.py")
    assert in_model > 0.5 * sum(line["device_ms"] for line in lines)


def test_work_on_a_side_stream_is_no_gain(project):
    setup = "big, side = torch.randn(4096, 4096, device='cuda'), torch.cuda.Stream()\nmodel.cuda()"
    steps = {"train.py": "big @ big", "side.py": "with torch.cuda.stream(side): big @ big"}
    for name, step in steps.items():
        script = training_script(setup=setup, step=step)
        project.write(name, script.replace("randn(8, 4)", "randn(8, 4, device='cuda')"))
    record = project.record("benchmark", "train.py", "--optimized", "side.py", "--budget", 40)
    assert record["speedup"]["estimate"] < 1.3
