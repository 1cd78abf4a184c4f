"""The unmodified SDK against the loopback server, which really runs the probe."""

import os

import psutil
import pytest

from modal_loopback.server import TOKEN
from profine_ls.probe.wire.jobs import SLOW_START_S
from support import contents_of, quick_script, top_line, wait_until

T4 = ("--hardware", "1x_t4", "--steps", 8)


def test_a_profile_matches_the_local_one_and_sends_no_secret(laptop, project, modal):
    project.copy_example("starved_cnn.py")
    noise = (
        "import os, sys; print(os.environ.get('HF_TOKEN')); sys.stdout.buffer.write(b'\\xff\\n')"
    )
    project.write(
        "starved_cnn.py",
        project.read("starved_cnn.py").replace("import argparse", f"import argparse; {noise}"),
    )
    project.write(".env", "KEY=planted")
    local = project.record("profile", "starved_cnn.py", "--steps", 8)
    before = contents_of(project.root)
    laptop.env["HF_TOKEN"] = "hf_not_a_real_token"
    modal.rates = {
        "gpu_hour_cost_t4": "1",
        "cpu_hour_cost_sandbox": "0.25",
        "mem_gib_hour_cost_sandbox": "0",
    }

    remote = laptop.record("profile", "starved_cnn.py", "-v", *T4)
    assert top_line(remote) == top_line(local) == ("starved_cnn.py", 22)
    assert remote["hardware"] == "1x_t4"
    assert remote["dollars_per_1000_steps"] == pytest.approx(3 * remote["step_ms"]["mean"] / 3600)
    assert remote["spent_dollars"] > 0
    assert "trained on the CPU" in remote["warnings"][-1]
    assert all(
        text in laptop.err for text in ("live rates", "1x_t4 cost about $", "<masked>", "\ufffd")
    )
    assert contents_of(project.root) == before

    (sandbox,) = modal.sandboxes.values()
    assert not modal.alive
    assert sandbox.definition.timeout_secs == 1200  # a cap of one dollar, at three an hour
    assert os.listdir(sandbox.folders["/workspace"] / "project").count(".env") == 0
    assert {"HF_TOKEN": laptop.env["HF_TOKEN"]} in modal.secrets.values()
    stored = b"".join(path.read_bytes() for path in project.root.rglob("*") if path.is_file())
    arguments = str([execution.arguments for execution in sandbox.executions])
    for secret in (laptop.env["HF_TOKEN"], TOKEN["MODAL_TOKEN_SECRET"]):
        assert secret not in laptop.err + arguments + stored.decode(errors="replace")


def by_hand(**parts):
    return quick_script(imports="import gc, time", **parts)


def is_fork_server_in(folder, process):
    seen = process.as_dict(["cmdline", "cwd"])
    return "forking" in str(seen["cmdline"]) and folder in str(seen["cwd"])


def test_a_benchmark_shares_one_sandbox(laptop, project, modal):
    project.write("train.py", by_hand(step="time.sleep(0.05)"))
    project.write("fast.py", by_hand(step="time.sleep(0.005)"))
    record = laptop.record("benchmark", "train.py", "--optimized", "fast.py", "--debug", *T4)
    assert "(forked)" in next(line for line in laptop.err.splitlines() if "pair 2 (job" in line)
    assert (record["verdict"], record["interleaving"]) == ("faster", "blocks")
    folder = str(project.root.parent)
    wait_until(lambda: not any(is_fork_server_in(folder, p) for p in psutil.process_iter()), 10)
    assert (len(modal.sandboxes), modal.alive) == (1, [])


@pytest.mark.slow
def test_a_slow_starter_is_resumed_in_its_sandbox(laptop, project, modal):
    start = f"time.sleep({SLOW_START_S})"
    project.write("train.py", by_hand(setup=start, step="time.sleep(0.2)"))
    project.write("fast.py", by_hand(setup=start, step="time.sleep(0.01)"))
    options = ("--optimized", "fast.py", "--only", "timing", "--debug", *T4)
    record = laptop.record("benchmark", "train.py", *options)
    assert (record["pairs"], record["speedup"]["low"] > 1) == (1, True)
    assert laptop.err.count("resumed, and finished") == 2
    assert modal.alive == []


@pytest.mark.slow
def test_optimize_screens_on_several_sandboxes(laptop, project, modal):
    step = "time.sleep(0.25)\ngc.collect()\ntorch.tensor([np.ones(800_000)])"
    project.write("train.py", by_hand(setup="import numpy as np", step=step))
    project.write("pyproject.toml", "[tool.profine]\nselect = ['gc_in_step', 'tensor_from_arrays']")
    record = laptop.record("optimize", "train.py", "--parallel", 2, "--apply", *T4)
    assert {edit["rule"] for edit in record["accepted"]} == {"gc_in_step", "tensor_from_arrays"}
    assert "gc.collect" not in project.read("train.py")
    assert (len(modal.sandboxes), modal.alive) == (2, [])
    assert all(any("run" in e.arguments for e in s.executions) for s in modal.sandboxes.values())


@pytest.mark.slow
def test_a_warm_sandbox_follows_edits_and_data_goes_up_once(laptop, project, modal):
    laptop.configure("data = ['data']")
    project.write(".gitignore", "data/\n")
    project.write("data/rows.txt", "3")
    project.write("old.txt", "")
    reading = "print('rows', open('data/rows.txt').read(), __import__('os').path.exists('old.txt'))"
    project.write("train.py", by_hand(setup=reading))
    laptop.record("profile", "train.py", "--warmstart", "-v", *T4)
    assert "rows 3 True" in laptop.err
    assert "stays warm for 300 s" in laptop.err
    (project.root / "old.txt").unlink()
    project.write("train.py", by_hand(setup=reading.replace("'rows'", "'again'")))
    images = len(modal.images)
    laptop.record("profile", "train.py", "--warmstart", "-v", *T4)
    assert "again 3 False" in laptop.err
    assert (len(modal.sandboxes), len(modal.images), modal.volume_uploads.count("rows.txt")) == (
        1,
        images,
        1,
    )

    (sandbox,) = modal.alive
    assert (sandbox.definition.idle_timeout_secs, sandbox.running) == (300, [])
    (listed,) = laptop.record("sandboxes", "--stop")["sandboxes"]
    assert (listed["id"], listed["hardware"], modal.alive) == (sandbox.id, "1x_t4", [])


@pytest.mark.slow
def test_several_presets_give_a_table(laptop, project, modal):
    project.write("train.py", by_hand(step="time.sleep(0.02)"))
    record = laptop.record("profile", "train.py", "--hardware", "1x_t4,2x_h100", "--steps", 8)
    small, large = record["rows"]
    assert (small["cheapest"], large["cheapest"], small["fastest"] + large["fastest"]) == (
        True,
        False,
        1,
    )
    gpus = list(modal.sandboxes.values())[1].definition.resources.gpu_config
    assert (gpus.gpu_type, gpus.count) == ("H100!", 2)


@pytest.mark.skipif(not os.environ.get("PROFINE_LIVE_MODAL"), reason="spends money on Modal")
@pytest.mark.timeout(1800)
def test_live(project):
    project.copy_example("misplaced_blame.py")
    flags = ("--hardware", "1x_t4", "--max-cost", 0.5, "--steps", 10)
    record = project.record("profile", "misplaced_blame.py", *flags, "--", "--size=full")
    assert "T4" in record["environment"]["device_name"]
    assert top_line(record) == ("misplaced_blame.py", 18), record["warnings"]
    assert project.record("sandboxes")["sandboxes"] == []
