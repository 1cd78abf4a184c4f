"""Runs in allocations of a real Slurm, on one node and on two."""

import signal
import subprocess

import pytest

from support import quick_script, wait_until

ON_SLURM = ("--hardware", "slurm")
DDP = """
    import os, time
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    if dist.get_rank() == 0:
        open("prepared.txt", "w").close()
    dist.barrier()
    open("prepared.txt").close()
    pause = 0.08 if os.environ["SLURMD_NODENAME"] == "node2" else 0
    for step in range(10_000):
        time.sleep(pause)  # here
        optimizer.zero_grad()
        model(torch.randn(8, 4)).square().mean().backward()
        optimizer.step()
"""


def hold(cluster, nodes):
    """Take an allocation as a user would, and return the process that holds it and its id."""
    command = ["salloc", "-Q", "--exclusive", f"-N{nodes}", "sh", "-c", "echo $SLURM_JOB_ID; cat"]
    holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    return holder, holder.stdout.readline().strip()


def test_a_profile_waits_in_the_queue_and_has_the_settings(project, cluster):
    setup = """
        job = subprocess.getoutput("scontrol show job " + os.environ["SLURM_JOB_ID"])
        assert "TimeLimit=00:07:00" in job and "gpu:1" in job and "CPUs/Task=2" in job, job
        assert socket.gethostname().startswith("node") and "SLURM_NTASKS" not in os.environ
    """
    project.write("train.py", quick_script(imports="import os, socket, subprocess", setup=setup))
    cluster.configure("slurm", host="gateway", partition="train", time=7, cpus=2)
    holder, _ = hold(cluster, nodes=2)
    with holder, cluster.start("profile", "train.py", *ON_SLURM, "--detail", "timing") as client:
        assert any("is number 1 of 1 in the queue" in line for line in client.stderr)
        holder.stdin.close()
        assert client.wait() == 0, client.stderr.read()


def test_the_users_allocation_is_joined_and_kept(project, cluster):
    project.write("train.py", quick_script())
    cluster.configure("slurm")
    holder, job = hold(cluster, nodes=1)
    with holder:
        project.record("profile", "train.py", "--hardware", f"slurm:{job}", "--detail", "timing")
        assert cluster.jobs() == [f"{job} RUNNING"]


@pytest.mark.parametrize(
    ("hardware", "settings", "told"),
    [
        ("slurm", {"partition": "none"}, "invalid partition specified: none"),
        ("slurm:99999", {}, "You have no running Slurm job 99999."),
    ],
)
def test_a_refusal_says_why(project, cluster, hardware, settings, told):
    project.write("train.py", quick_script())
    cluster.configure("slurm", **settings)
    assert told in project.error("profile", "train.py", "--hardware", hardware)


def test_the_doctor_takes_no_allocation(project, cluster):
    cluster.configure("slurm", gpus=5)
    (check, *_) = project.record("doctor", *ON_SLURM)["checks"]
    assert (check["name"], check["status"]) == ("Slurm", "broken")
    assert "Requested node configuration is not available" in check["found"]


def test_a_straggler_is_named_with_its_node_and_line(project, cluster):
    project.write("train.py", DDP)
    cluster.configure("slurm", nodes=2)
    result = project.profine("profile", "train.py", *ON_SLURM, "--steps", 12)
    assert result.code == 0, result.err
    line = project.place_of("train.py", "# here")[1]
    told = f"train.py:{line}: the others wait for rank 1 on node2, where this line takes"
    assert told in " ".join(result.out.split())
    assert not (project.root / "prepared.txt").exists()


@pytest.mark.slow
def test_two_nodes_are_benchmarked(project, cluster):
    project.write("train.py", DDP)
    project.write("fast.py", DDP.replace("0.08", "0.01"))
    cluster.configure("slurm", nodes=2)
    record = project.record("benchmark", "train.py", "--optimized", "fast.py", *ON_SLURM)
    assert (record["verdict"], record["equivalence"]["status"]) == ("faster", "same")


def test_a_client_that_is_killed_leaves_the_queue(project, cluster):
    project.write("train.py", quick_script())
    cluster.configure("slurm")
    holder, job = hold(cluster, nodes=2)
    with holder, cluster.start("profile", "train.py", *ON_SLURM) as client:
        wait_until(lambda: len(cluster.jobs()) == 2)
        client.send_signal(signal.SIGKILL)
        wait_until(lambda: cluster.jobs() == [f"{job} RUNNING"], 30)
