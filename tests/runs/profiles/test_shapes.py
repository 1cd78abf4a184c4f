"""The ways in which scripts are written and started, with the real frameworks."""

import json
import shutil
import socket
import sys

import pytest

from profine_ls.measure.launching.opening import open_launcher
from profine_ls.measure.profiles.profiling import usual_plan
from profine_ls.settings.project import RunSettings
from support import FEW_STEPS, REPOSITORY, contents_of, top_line, training_script

SHAPES = REPOSITORY / "tests" / "data" / "shapes"


@pytest.fixture
def shapes(project):
    shutil.copytree(SHAPES, project.root, dirs_exist_ok=True)
    return project


@pytest.fixture
def port(monkeypatch):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        number = free.getsockname()[1]
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("MASTER_PORT", str(number))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    return number


def profile(shapes, *arguments):
    """The record, the number of steps that Profine counted, and the script's own batch count."""
    before = contents_of(shapes.root)
    result = shapes.profine("profile", "--json", "-v", *FEW_STEPS, *arguments)
    assert result.code == 0, result.err
    assert contents_of(shapes.root) == before
    record = json.loads(result.out)
    raw = json.loads(shapes.read(f"profine_output/runs/{record['run_id']}/ranks/0/result.json"))
    assert record["timed_steps"] == 6
    return record, raw["phase_ends"]["all"], result.err.count("<tick>")


@pytest.mark.parametrize(
    ("script", "source", "batches_per_step", "offset"),
    [
        ("accumulation.py", "SGD.step()", 2, 0),
        ("grad_scaler.py", "SGD.step()", 1, 0),
        ("two_optimizers.py", "Adam.step()", 2, -1),  # a step ends at the first optimizer
        ("nested_optimizer.py", "Lookahead.step()", 1, 0),
        ("lbfgs.py", "LBFGS.step()", 1, 0),
        ("by_hand.py", "grad()", 1, 0),
        ("rl_bursts.py", "Adam.step()", 1, 0),
        ("with_lightning.py", "Adam.step()", 2, 0),
        ("with_transformers.py", "AdamW.step()", 1, 0),
        ("with_accelerate.py", "Adam.step()", 2, 0),
    ],
)
def test_steps_losses_and_the_top_line(shapes, script, source, batches_per_step, offset):
    record, steps, batches = profile(shapes, script)
    assert record["step_source"] == source
    assert batches == steps * batches_per_step + offset
    assert top_line(record) == shapes.place_of(script, "# slow")
    assert all(0 < loss < 5 for loss in record["losses"])


def test_hydra_with_an_override_and_its_own_working_directory(shapes):
    record, steps, batches = profile(shapes, "with_hydra.py", "--", "rate=0.01")
    assert (batches, top_line(record)) == (steps, shapes.place_of("with_hydra.py", "# slow"))


@pytest.mark.parametrize("target", [["-m", "package"], ["package/__main__.py"]], ids=["-m", "file"])
def test_a_package_whose_trainer_is_in_another_file(shapes, target):
    record, steps, batches = profile(shapes, *target)
    assert (batches, top_line(record)) == (steps, shapes.place_of("package/trainer.py", "# slow"))


def test_a_named_loop(shapes):
    assert "--step-line" in shapes.error("profile", "no_autograd.py", "--step-line", "1")
    _, line = shapes.place_of("no_autograd.py", "for batch")
    record, steps, batches = profile(shapes, "no_autograd.py", "--step-line", line)
    assert record["step_source"] == f"the loop at no_autograd.py:{line}"
    assert (batches, top_line(record)) == (steps, shapes.place_of("no_autograd.py", "# slow"))


def test_a_compiled_model_and_optimizer(shapes):
    record, steps, batches = profile(shapes, "compiled.py")
    assert (batches, top_line(record)) == (steps, shapes.place_of("compiled.py", "# slow"))
    events = {(event["kind"], event["line"]) for event in record["compilation"]["events"]}
    assert ("graph_break", shapes.place_of("compiled.py", "graph_break")[1]) in events
    assert ("recompile", shapes.place_of("compiled.py", "@torch.compile")[1]) in events
    assert record["compilation"]["ms"] > 0


def test_an_interpreter_behind_a_command_prefix(shapes):
    record, steps, batches = profile(shapes, "by_hand.py", "--python", f"env A=1 {sys.executable}")
    assert (batches, top_line(record)) == (steps, shapes.place_of("by_hand.py", "# slow"))


TORCHRUN = "torchrun --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {}"
ACCELERATE = (
    "accelerate launch --multi_gpu --num_processes 2 --num_machines 1 "
    "--main_process_ip 127.0.0.1 --main_process_port {}"
)


@pytest.mark.parametrize(
    ("launcher", "mode"),
    [
        (TORCHRUN, "ddp"),
        pytest.param(TORCHRUN, "fsdp", marks=pytest.mark.slow),
        pytest.param(ACCELERATE, "ddp", marks=pytest.mark.slow),
        pytest.param(None, "spawn", marks=pytest.mark.slow),
    ],
    ids=["torchrun", "fsdp", "accelerate", "spawn"],
)
def test_two_ranks_with_a_straggler(shapes, port, launcher, mode):
    flags = ["--launcher", launcher.format(port)] if launcher else []
    record, steps, batches = profile(shapes, "distributed.py", *flags, "--", mode)
    assert (batches, top_line(record)) == (steps, shapes.place_of("distributed.py", "# slow"))
    slow, waiting = record["ranks"]
    assert (slow["straggler"], waiting["straggler"]) == (True, False)
    assert waiting["communication"]["exposed_ms"] > slow["communication"]["exposed_ms"]
    expected = "FSDPModule" if mode == "fsdp" else "DistributedDataParallel"
    assert record["observed"]["strategy"] == expected


def test_accelerate_may_be_the_first_to_import_torch(project):
    project.write("train.py", "from accelerate import Accelerator\n" + training_script())
    assert project.record("profile", "train.py", *FEW_STEPS)["timed_steps"] > 0


def test_slurms_nodes_add_no_traced_ranks_on_other_hardware(shapes):
    settings = RunSettings(slurm={"nodes": 4})
    with open_launcher(shapes.context, "distributed.py", settings) as launcher:
        assert usual_plan(launcher).traced_ranks == list(range(8))


@pytest.mark.slow
def test_the_chosen_rank_is_traced_and_phases_adapt_together(shapes, port):
    record = shapes.record("profile", "distributed.py", "--trace-ranks", "1", "--", "spawn")
    assert [rank["communication"] is not None for rank in record["ranks"]] == [False, True]
    assert top_line(record) == shapes.place_of("distributed.py", "backward")
    assert shapes.record("interpret")["bound"] == "communication"
