"""However a command ends, it leaves no process, file or allocation, which the fixture checks."""

import signal

import pytest

from support import wait_until

# It has a child, and ignores the signals that ask politely.
STUBBORN = """
    import signal, subprocess, sys, time

    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)  # stubborn"])
    time.sleep(600)
"""
ROUTES = {
    "ssh": ("ssh", "ssh:box", {}),
    "one node": ("slurm", "slurm", {"host": "gateway"}),
    "two nodes": ("slurm", "slurm", {"host": "gateway", "nodes": 2}),
}
EVERY_ROUTE = ["ssh", "one node", pytest.param("two nodes", marks=pytest.mark.slow)]


def training(project, cluster, route):
    runner, hardware, settings = ROUTES[route]
    project.write("train.py", STUBBORN)
    cluster.configure(runner, patience=8, **settings)
    client = cluster.start("profile", "train.py", "--hardware", hardware)

    def has_begun():
        assert client.poll() is None, client.stderr.read()
        return sum("stubborn" in each[-1] for each in cluster.processes() if each)

    wait_until(lambda: has_begun() >= settings.get("nodes", 1))
    return client


@pytest.mark.parametrize("route", ROUTES)
def test_cancelling_returns_once_all_has_ended(project, cluster, route):
    client = training(project, cluster, route)
    client.send_signal(signal.SIGINT)
    assert "Cancelled" in client.communicate()[1]
    assert not [each for each in cluster.processes() if "python" in " ".join(each)]


@pytest.mark.parametrize("route", EVERY_ROUTE)
def test_a_killed_client_takes_the_far_side_with_it(project, cluster, route):
    client = training(project, cluster, route)
    client.kill()
    client.communicate()
    wait_until(lambda: not cluster.left(), 40)


@pytest.mark.parametrize("route", [pytest.param("ssh", marks=pytest.mark.slow), *EVERY_ROUTE[1:]])
def test_a_dropped_link_is_noticed_at_both_ends(project, cluster, route):
    client = training(project, cluster, route)
    cluster.set_link("down")
    assert "was silent for 8 s. Profine ends its processes there" in client.communicate()[1]
    wait_until(lambda: not cluster.left(), 40)


@pytest.mark.parametrize("route", EVERY_ROUTE[1:])
def test_a_job_that_is_cancelled_from_outside_is_not_the_scripts_fault(project, cluster, route):
    client = training(project, cluster, route)
    job = cluster.jobs()[0].split()[0]
    cluster.slurm("scancel", job)
    assert f"Slurm job {job} was cancelled from outside." in client.communicate()[1]


@pytest.mark.slow
@pytest.mark.parametrize("route", ["one node", "two nodes"])
def test_the_time_limit_is_named(project, cluster, route):
    client = training(project, cluster, route)
    cluster.slurm("scontrol", "update", f"job={cluster.jobs()[0].split()[0]}", "EndTime=now+2")
    assert "reached its time limit. Raise `time`" in client.communicate()[1]
