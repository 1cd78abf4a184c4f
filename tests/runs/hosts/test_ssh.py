"""Runs on a box behind a real sshd."""

import pytest

from profine_ls.errors import ProfineError
from profine_ls.mcp.permissions import Permissions
from profine_ls.runners.hosts.known import known_hosts
from profine_ls.settings.project import RunSettings
from support import cost_at, cuda_script, quick_script

ON_THE_BOX = ("--hardware", "ssh:box")
SLOW = "time.sleep(0.02)  # here"


def test_the_far_folder_gives_the_data_and_local_edits_lie_over_it(project, cluster):
    setup = """
        assert socket.gethostname() == "node1" and os.environ["FROM_SETUP"] == "a b"
        assert open("data.txt").read() == "far" and open(sys.argv[1]).read() == "edited"
        assert not os.path.exists(".env")
        open("data.txt", "w").write("overwritten")
    """
    script = quick_script(imports="import os, socket, sys, time", setup=setup, step=SLOW)
    project.write("train.py", script)
    project.write("config.yaml", "edited")
    project.write(".env", "KEY=1")
    far = project.root.parent / "far side's"
    far.mkdir()
    before = {"train.py": "raise SystemExit(1)", "data.txt": "far", "config.yaml": "old"}
    for name, text in before.items():
        (far / name).write_text(text)
    cluster.configure("ssh", folder=str(far), setup=["export FROM_SETUP='a b'", "echo noise"])
    config = project.root / "config.yaml"
    record = project.record("profile", "train.py", *ON_THE_BOX, "--steps", 12, "--", config)
    assert record["hardware"] == "ssh:box"
    assert cost_at(record, project.place_of("train.py", "# here"))["share"] > 0.5
    assert {file.name: file.read_text() for file in far.iterdir()} == before


def test_a_benchmark_takes_turns_on_the_box(project, cluster):
    project.write("train.py", quick_script(imports="import time", step=SLOW))
    project.write("fast.py", project.read("train.py").replace("0.02", "0.002"))
    cluster.configure("ssh")
    record = project.record("benchmark", "train.py", "--optimized", "fast.py", *ON_THE_BOX)
    assert (record["verdict"], record["interleaving"]) == ("faster", "blocks")


@pytest.mark.parametrize(
    ("hardware", "settings", "told"),
    [
        ("ssh:stranger", {}, "Host key verification failed. Run `ssh stranger` once"),
        ("ssh:-oProxyCommand=x", {}, "Unknown hardware"),
        ("ssh:box", {"folder": "~/none"}, "On box: there is no folder ~/none. Set `folder` in"),
        ("ssh:box", {"python": "/bin/false"}, "On box: found no Python 3.9 or newer that has"),
        ("ssh:box", {"setup": ["modul load x"]}, "modul: command not found). See `setup` in"),
    ],
)
def test_a_host_that_cannot_be_used_says_why(project, cluster, hardware, settings, told):
    project.write("train.py", quick_script())
    cluster.configure("ssh", **settings)
    assert told in project.error("profile", "train.py", "--hardware", hardware)


def test_a_crash_has_its_line_and_missing_data_its_cause(project, cluster):
    project.write("train.py", "\nopen('only here.txt')\n")
    project.write("only here.txt", "")
    (empty := project.root.parent / "empty").mkdir()
    cluster.configure("ssh", folder=str(empty))
    message = project.error("profile", "train.py", *ON_THE_BOX)
    assert message.startswith("train.py:2: The script crashed: FileNotFoundError")
    assert f"It ran in {empty} on box, and only code and configuration are sent." in message


def test_the_doctor_checks_the_box(project, cluster):
    cluster.configure("ssh")
    checks = {each["name"]: each for each in project.record("doctor", *ON_THE_BOX)["checks"]}
    assert [checks[name]["status"] for name in ("Host", "Project", "torch")] == ["ok"] * 3


@pytest.mark.parametrize(("runner", "hardware"), [("ssh", "ssh:box"), ("slurm", "slurm")])
@pytest.mark.slow
def test_optimize_proves_a_gain_there(project, cluster, runner, hardware):
    project.write("train.py", quick_script(setup="torch.autograd.set_detect_anomaly(True)"))
    cluster.configure(runner)
    record = project.record("optimize", "train.py", "--hardware", hardware, "--budget", 90)
    assert "anomaly_detection" in [edit["rule"] for edit in record["accepted"]]
    assert (record["benchmark"]["verdict"], record["benchmark"]["hardware"]) == ("faster", hardware)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("runner", "hardware"),
    [pytest.param("ssh", "ssh:box", marks=pytest.mark.slow), ("slurm", "slurm")],
)
def test_a_gpu_is_traced_there(project, cluster, runner, hardware):
    project.write("train.py", cuda_script())
    cluster.configure(runner)
    record = project.record("profile", "train.py", "--hardware", hardware, "--steps", 12)
    assert record["device"]["kernels"] > 0


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize(("runner", "hardware"), [("ssh", "ssh:box"), ("slurm", "slurm")])
def test_a_gain_on_a_gpu_is_proven_there(project, cluster, runner, hardware):
    project.write("train.py", cuda_script(setup="torch.autograd.set_detect_anomaly(True)"))
    cluster.configure(runner)
    there = ("train.py", "--hardware", hardware, "--budget", 60)
    record = project.record("optimize", *there)
    assert "anomaly_detection" in [edit["rule"] for edit in record["accepted"]]
    assert project.record("benchmark", *there)["verdict"] == "faster"


def test_an_agent_needs_the_users_leave_even_for_the_projects_own_host(project):
    def run(allowed, hardware=None):
        permissions = Permissions(project.root, False, 0, allowed)
        with permissions.paying(
            project.context, "train.py", RunSettings(hardware=hardware)
        ) as bill:
            return bill.settings.hardware

    project.write("pyproject.toml", "[tool.profine]\nhardware = 'slurm'\nslurm.host = 'gateway'")
    for allowed, hardware, needed in [
        ([], "ssh:box", "box"),
        (["box"], "ssh:me@box", "me@box"),
        (["slurm"], None, "gateway"),
        (["gateway"], "local,slurm:7", "slurm"),
    ]:
        with pytest.raises(ProfineError, match=f"--allow-host {needed},"):
            run(allowed, hardware)
    assert (run(["box"], "ssh:box"), run(["slurm", "gateway"])) == ("ssh:box", None)


def test_the_hosts_in_sshs_configuration_are_offered(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.root))
    project.write(".ssh/config", "Host a b* # c\r\n  HostName d\r\ninclude more/*\r\nHost !e *\r\n")
    project.write(".ssh/more/lab", 'host="lab"')
    assert known_hosts(RunSettings(slurm={"host": "a"})) == ["slurm", "ssh:a", "ssh:lab"]
