"""CUDA graphs: a script's own, and those of the helper that `cuda_graph_step` writes."""

import subprocess
import sys

import pytest
import torch

from profine_ls.settings.tables import load_template
from support import FEW_STEPS, IS_SIMULATED, cost_at, top_line

pytestmark = pytest.mark.gpu

GRAPHED = """
    import torch
    model = torch.nn.Linear(256, 256).cuda()
    optimizer = torch.optim.Adam(model.parameters(), capturable=True)
    batch = torch.randn(256, 256, device="cuda")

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
    project.record("profile", "train.py", *FEW_STEPS)
    project.record("edit", "train.py", "--optimization", "cuda_graph_step")
    if frozen_rate:
        helper = "profine_output/edit/files/graphed_step.py"
        project.write(helper, project.read(helper).replace('.fill_(group["lr"])', ""))
    equivalence = project.record("benchmark", "train.py", "--steps", 20)["equivalence"]
    assert equivalence["status"] == status, equivalence["reasons"]


@pytest.mark.slow
def test_the_kernels_of_a_graphed_step_are_charged_to_the_model(project):
    project.copy_example("char_lm")
    project.record("profile", "train.py", *FEW_STEPS)
    manifest = project.record("edit", "train.py", "--optimization", "cuda_graph_step")
    assert "graphed_step.py" in manifest["files"]
    for path in manifest["files"]:
        project.write(path, project.read(f"profine_output/edit/files/{path}"))
    lines = project.record("profile", "train.py")["lines"]
    in_model = sum(line["device_ms"] for line in lines if line["file"] == "model.py")
    assert in_model > 0.5 * sum(line["device_ms"] for line in lines)


HELPED = """
    import torch
    from graphed_step import graphed_gradients

    model = torch.nn.Linear(64, 32).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    @graphed_gradients
    def gradients(model, x):
        hidden = model(x)
        hidden.square().mean().backward()

    for step in range(10_000):
        optimizer.zero_grad()
        gradients(model, torch.ones(16, 64, device="cuda"))
        optimizer.step()
"""


@pytest.fixture
def helped(project):
    project.write("graphed_step.py", load_template("graphed_step.py"))
    return project


def output_of(project, script):
    project.write("train.py", script)
    ended = subprocess.run([sys.executable, "train.py"], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def test_the_work_of_a_replayed_graph_is_traced_to_its_lines(helped):
    helped.write("train.py", HELPED)
    record = helped.record("profile", "train.py", "--steps", 16, "--warmup", 8)
    assert "replay" in {event["kind"] for event in record["facts"]["events"]}
    cost = cost_at(record, helped.place_of("train.py", "hidden = model"))
    assert cost["flops"] == pytest.approx(4 * 16 * 64 * 32)


COUNTING = """
    import torch
    from graphed_step import graphed_gradients

    replays, replay = [], torch.cuda.CUDAGraph.replay
    torch.cuda.CUDAGraph.replay = lambda graph: (replays.append(1), replay(graph))
"""
SHORT_LAST_BATCH = """
    model = torch.nn.Linear(1, 1).cuda()
    row = int(SHARE * torch.cuda.mem_get_info()[0] / 10)

    @graphed_gradients
    def gradients(model, x):
        activations = torch.empty(len(x) * row, dtype=torch.uint8, device="cuda")
        model(x).sum().backward()

    for size in [10, 10, 10, 10, 10, 10, 9] * 2:
        model.zero_grad()
        gradients(model, torch.ones(size, 1, device="cuda"))
    evaluation = torch.empty(10 * row, dtype=torch.uint8, device="cuda")
    print(len(replays))
"""


@pytest.mark.parametrize(("share", "replays"), [(0.3, 9), (0.7, 0)])
def test_a_short_last_batch_and_an_evaluation_have_room_beside_the_graph(
    helped, monkeypatch, share, replays
):
    monkeypatch.setenv("SIMULATED_GPU_MB", "200")
    monkeypatch.delenv("SIMULATED_GPU_SHARED")
    script = COUNTING + SHORT_LAST_BATCH.replace("SHARE", str(share))
    assert int(output_of(helped, script)) == replays


SECOND_DEVICE = """
    model = torch.nn.Linear(4, 1).to("cuda:1")

    @graphed_gradients
    def gradients(model, x):
        model(x).sum().backward()
        with torch.cuda.device(1):
            torch.cuda._sleep(200_000_000)

    for step in range(6):
        model.zero_grad()
        gradients(model, torch.ones(2, 4, device="cuda:1"))
        print(torch.cuda.current_stream(1).query(), torch.cuda.current_stream(0).query())
        torch.cuda.synchronize(1)
    print(len(replays))
"""


def test_a_step_on_the_second_gpu_is_ordered_on_that_gpus_stream(helped, monkeypatch):
    monkeypatch.setenv("SIMULATED_GPU_COUNT", "2")
    if not IS_SIMULATED and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    assert output_of(helped, COUNTING + SECOND_DEVICE) == "False True\n" * 6 + "3\n"
