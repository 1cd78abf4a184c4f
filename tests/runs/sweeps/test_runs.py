import os

import pytest

from profine_ls.records.profile import ProfileRecord
from support import quick_script

SHORT = ("--window-size", 2, "--max-trials", 3, "--warmup", 1)

MOODY = """
import os
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 4)

    def forward(self, x, scale):
        if torch.jit.is_tracing():
            if x.shape[0] == 2:
                os.abort()
            return {"y": self.layer(x) + 1}
        if len(x) == 4:
            torch.empty(1 << 50)
        return {"y": self.layer(x) * scale}
"""
SPEC = "target: net.py:Net\ninputs: [{shape: [batch, 8]}, 2.0]"


def outcomes(record):
    return {
        (row["runtime"], row["value"]): row["error"] or (row["outputs"] or {}).get("status")
        for row in record["rows"]
    }


def test_failures_are_rows_and_wrong_outputs_never_win(project):
    project.write("net.py", MOODY)
    project.write("net.yaml", SPEC)
    flags = ("--runtimes", "eager,torchscript,tensorrt", "--backoff-limit", 9)
    record = project.record("sweep", "net.yaml", *flags, *SHORT)
    found = outcomes(record)
    assert "pip install torch-tensorrt" in found.pop(("tensorrt", None))
    assert found == {
        ("eager", 1): None,
        ("eager", 2): None,
        ("eager", 4): "Out of memory.",
        ("torchscript", 1): "different",
        ("torchscript", 2): "The process was killed by SIGABRT.",
    }
    assert record["endings"] == {"eager": "memory", "torchscript": "failed", "tensorrt": "failed"}
    (best,) = (row for row in record["rows"] if row["best"])
    latency = best["latency_ms"]
    assert best["runtime"] == "eager"
    assert best["throughput"] == pytest.approx(1000 * best["value"] / latency["mean"])
    assert latency["p50"] <= latency["p95"] <= latency["p99"]
    assert best["peak_memory_bytes"] > 1e7

    page = project.read("profine_output/sweep/sweep.html")
    assert all(text in page for text in ("<svg", "outputs differ", "SIGABRT", "Best: eager"))
    report = project.record("report", "--run", record["run_id"])
    assert "| torchscript | 1 |" in project.read(report["markdown"])
    assert not project.context.store.has(ProfileRecord) and not project.context.store.runs()


def test_a_scripts_batch_size_although_its_inputs_have_the_sequence_first(project):
    setup = (
        "import sys\nsize = int(sys.argv[sys.argv.index('--batch') + 1])\nassert size, 'no rows'"
    )
    script = quick_script(setup=setup, steps="600 // size").replace("(8, 4)", "(5, size, 4)")
    project.write("train.py", script)
    flags = ("--argument", "--batch", "--values", "0,2,60", *SHORT, "--window-size", 4)
    record = project.record("sweep", "train.py", *flags, "--", "--batch", 7)
    failed, small, short = record["rows"]
    assert "AssertionError: no rows" in failed["error"]
    assert (record["unit"], small["windows"], short["stable"]) == ("samples", 3, False)
    for row in (small, short):
        assert row["throughput"] == pytest.approx(1000 * row["value"] / row["latency_ms"]["mean"])
    assert "not convergence" in record["warnings"][0]
    assert "ended before its time was stable, at 60" in record["warnings"][1]


@pytest.mark.slow
def test_a_scripts_argument_doubles_until_throughput_saturates(project):
    setup = "import sys, time\nsize = int(sys.argv[1].partition('=')[2])"
    script = quick_script(setup=setup, step="time.sleep(0.01 * size**2)")
    project.write("train.py", script.replace("(8, 4)", "(size, 4)"))
    record = project.record("sweep", "train.py", "--argument", "size=", *SHORT, "--", "size=2")
    assert [row["value"] for row in record["rows"]] == [2, 4, 8]
    assert record["endings"] == {"size=": "saturated"}


@pytest.mark.slow
def test_every_runtime_that_a_cpu_has(project):
    project.copy_example("char_lm")
    init = [f"--init={pair}" for pair in "width=32 heads=2 context=16 dropout=0.1".split()]
    runtimes = "autocast compile torchscript export onnx".split()
    target = ("model.py:Layer", *init, "--input=batch,16,32", "--batch-sizes=1,3", *SHORT)
    record = project.record("sweep", *target, "--runtimes", ",".join(runtimes))
    assert outcomes(record) == {(runtime, size): "same" for runtime in runtimes for size in (1, 3)}
    found = outcomes(project.record("sweep", *target, "--runtimes=autocast,onnx", "--backward"))
    assert found["autocast", 3] == "unknown"  # dropout
    assert "no backward pass" in found["onnx", None]


@pytest.mark.slow
def test_a_size_that_the_target_refuses_is_passed_over(project):
    project.write("net.py", "import torch\nNORM = torch.nn.BatchNorm1d(4)")
    flags = ("--input=4,4", "--backward", "--runtimes=torchscript-script", "--max-batch-size=2")
    one, two = outcomes(project.record("sweep", "net.py:NORM", *flags, *SHORT)).values()
    assert (one not in (None, "same"), two) == (True, "same")


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.skipif(not os.environ.get("PROFINE_DOWNLOADS"), reason="set PROFINE_DOWNLOADS=1")
def test_a_pretrained_model(project):
    project.write(
        "gpt.py",
        """
        from transformers import AutoModelForCausalLM
        def build():
            return AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", use_cache=False)
        """,
    )
    target = ("gpt.py:build", "--input=batch,16:int64:0..50256", "--batch-sizes=1,2", *SHORT)
    found = outcomes(project.record("sweep", *target, "--runtimes=eager,compile,onnx"))
    assert list(found.values()) == [None] * 2 + ["same"] * 4


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["net.py"], "Name the script's argument to vary"),
        (["net.py", "--argument=x", "--runtimes=eager"], "are for a module"),
        (["net.py", "--argument=x", "--", "--x=fast"], "cannot be doubled"),
        (["net.py:Net", "--argument=x"], "are for a script"),
        (["net.py:Net", "--runtimes=onx"], "'onnx' or 'tensorrt'"),
        (["net.py:Net", "--batch-sizes=0"], "batch_sizes.0"),
        (["net.py:Net", "--stability=nan"], "stability"),
        (["net.py:Net", "--max-trials=2"], "--max-trials must be at least"),
        (["net.py:Net", "--steps=20"], "--window-size"),
        (["net.py:Net", "--launcher=torchrun"], "one process"),
    ],
)
def test_bad_flags(project, arguments, cause):
    project.write("net.py", MOODY)
    assert cause in project.error("sweep", *arguments)
