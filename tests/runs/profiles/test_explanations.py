"""What a profile says beyond the time of each line."""

import os

import pytest

from support import FEW_STEPS, TRACES, training_script

SCRIPT = """
    import time
    import torch
    from torch import nn
    from torch.utils.data import DataLoader

    class Unused(nn.Module):
        pass

    def evaluate():
        time.sleep(0.05)

    model = nn.Sequential(nn.Conv2d(2, 4, 3, stride=2, padding=1), nn.Flatten(), nn.Linear(64, 512))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    log = {"outputs": []}
    for step, batch in enumerate(DataLoader(torch.randn(4000, 2, 8, 8), batch_size=16)):
        hidden = model(batch)
        squashed = hidden.tanh()
        optimizer.zero_grad()
        squashed.mean().backward()
        optimizer.step()
        doubled = hidden.detach() * 2
        log["outputs"].append(doubled)
        if step % 10 == 0:
            evaluate()
"""


def test_memory_operators_arithmetic_and_periodic_work(project):
    project.write("train.py", SCRIPT)
    project.write("pyproject.toml", "[tool.profine]\ndollars_per_hour = 3.6")
    # With this many steps, the evaluation recurs among the timed ones and is timed exactly.
    record = project.record("profile", "train.py", "--steps", "42", "--warmup", "2")
    lines = {(cost["file"], cost["line"]): cost for cost in record["lines"]}

    def place(text):
        return dict(zip(("file", "line"), project.place_of("train.py", text), strict=True))

    output_bytes = 16 * 512 * 4
    tanh = lines[project.place_of("train.py", "tanh")]
    assert tanh["saved_bytes"] == output_bytes
    assert tanh["allocated_bytes"] == 2 * output_bytes  # the result, and its gradient
    assert ("aten::tanh", "[16, 512]") in {(o["name"], o["shapes"]) for o in tanh["operators"]}
    growth = {**place("doubled ="), "bytes_per_step": output_bytes, "kept_at": place(".append")}
    assert record["growth"] == [{**growth, "kept_in": None}]

    # The input needs no gradient, so the convolution has two passes and the linear layer three.
    convolution, linear = 2 * 16 * (4 * 4) * (4 * 2 * 3 * 3), 2 * 16 * 64 * 512
    assert round(record["arithmetic"]["flops_per_step"], 6) == 2 * convolution + 3 * linear
    assert "convolution" in record["categories_ms"]
    assert record["samples_per_second"] == pytest.approx(16_000 / record["step_ms"]["mean"])
    assert record["dollars_per_1000_steps"] == pytest.approx(record["step_ms"]["mean"] / 1000)
    assert record["memory"]["headroom_bytes"] > 0

    (evaluation,) = record["periodic"]
    assert (evaluation["line"], evaluation["every"]) == (place("        evaluate()")["line"], 10)
    assert evaluation["ms"] >= 50

    read = project.record("read", "train.py")
    assert [(model["name"], model["confirmed"]) for model in read["models"]] == [("Unused", False)]
    assert read["optimizers"][0]["confirmed"] is True
    assert read["observed"]["loaders"][0]["batch_size"] == 16
    assert read["observed"]["models"][0]["parameters"] == 76 + 65 * 512


def test_a_loss_that_is_summed_with_its_graph_is_named(project):
    step = "probe = (model.weight * torch.ones(4000, 4)).sum()\nloss = loss + probe\ntotal += loss"
    project.write("train.py", training_script(setup="total = 0", step=step))
    (largest, *_) = project.record("profile", "train.py", *FEW_STEPS)["growth"]
    assert largest["kept_at"]["line"] == project.place_of("train.py", "total += loss")[1]


@pytest.mark.slow
def test_a_huge_step_is_traced_in_part_and_says_so(project):
    loop = "for _ in range(12_000):\n    model(torch.ones(4))"
    project.write("train.py", training_script(step=loop, steps=8))
    record = project.record("profile", "train.py")
    assert record["lines"][0]["line"] == project.place_of("train.py", "torch.ones(4)")[1]
    assert any("size limit" in warning for warning in record["warnings"])
    assert record["arithmetic"] is None


@pytest.mark.slow
def test_slow_steps_shrink_the_plan_to_fit_the_timeout(project):
    project.write("train.py", training_script(imports="import time", step="time.sleep(0.7)"))
    record = project.record("profile", "train.py", "--timeout", 40)
    assert record["warmup_steps"] + record["timed_steps"] < 20


def test_a_notebook_and_an_untraceable_device_are_refused(project):
    project.write("train.ipynb", "{}")
    assert "it has no list of cells" in project.error("profile", "train.ipynb")
    project.write(
        "train.py", training_script(imports="import torch; torch.set_default_device('meta')")
    )
    assert "device of type meta" in project.error("profile", "train.py")


def test_endless_output_is_capped_and_trackers_are_off(project):
    setup = "import os\nassert os.environ['WANDB_MODE'] == 'disabled'\nprint('x' * 5_000_000)"
    project.write("train.py", training_script(setup=setup))
    result = project.profine("profile", "train.py", "-v", *FEW_STEPS)
    assert result.code == 0
    assert "characters is not shown" in result.err
    assert len(result.err) < 1_200_000


def test_processes_on_a_gpu_are_counted_from_the_drivers_list(project, monkeypatch):
    from profine_ls.probe.devices.cuda import processes_on_gpu

    project.write("bin/nvidia-smi", "#!/bin/sh\necho GPU-aa; echo GPU-bb; echo GPU-aa").chmod(0o755)
    monkeypatch.setenv("PATH", str(project.root / "bin"), prepend=os.pathsep)
    assert (processes_on_gpu("aa"), processes_on_gpu("cc")) == (2, 0)


@pytest.mark.parametrize(
    ("name", "bound", "line"),
    [("misplaced_blame", "compute", 18), ("starved_cnn", "input", 22)],
)
def test_the_bound_of_a_recorded_gpu_run(project, name, bound, line):
    record = project.record("import-trace", TRACES / f"{name}.json.gz")
    largest = project.record("interpret")["limits"][0]
    assert (largest["bound"], largest["lines"][0]["line"]) == (bound, line)
    assert 0.85 < largest["max_saving_ms"] / record["step_ms"]["mean"] <= 1
    assert largest["evidence"]


def test_gpu_arithmetic_and_kernel_categories(project):
    arithmetic = project.record("import-trace", TRACES / "misplaced_blame.json.gz")["arithmetic"]
    assert arithmetic["flops_per_step"] == pytest.approx(2 * 2 * 6144**3, rel=0.01)
    assert (arithmetic["precision"], arithmetic["peak_flops_per_second"]) == ("fp32", 67e12)

    project.write("profine_config/kernels.yaml", "mine: {bound: compute, patterns: [bn_fw]}")
    record = project.record("import-trace", TRACES / "starved_cnn.json.gz")
    assert {"convolution", "transfer", "mine"} <= record["categories_ms"].keys()
    assert record["categories_ms"].get("other", 0) < 0.1 * record["device"]["device_ms"]


def test_emptying_the_cache_is_synchronization(project):
    project.record("import-trace", TRACES / "char_lm.json.gz")
    limits = {limit["bound"]: limit for limit in project.record("interpret")["limits"]}
    assert limits["synchronization"]["lines"][0] == {"file": "train.py", "line": 56}
    assert {"launch", "memory_bandwidth"} <= limits.keys()
