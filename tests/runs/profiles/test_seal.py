"""Nothing that a run writes or sends once it trains outlives it, and data still loads."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from outside import IS_TIGHT, lose_landlock, servers
from support import FEW_STEPS, PROFINE, REPOSITORY, contents_of, quick_script

pytestmark = pytest.mark.skipif(not IS_TIGHT, reason="needs Linux with Landlock and seccomp")

TIMING = (*FEW_STEPS, "--detail", "timing")
LARGE = b"precious" * 500_000

# Sockets that no Python code sees.
NATIVE = """
import ctypes, socket, struct
libc = ctypes.CDLL(None)
def native(port):
    descriptor = libc.socket(socket.AF_INET, socket.SOCK_STREAM, 0)
    address = struct.pack("H", socket.AF_INET) + struct.pack("!H4B8x", port, 127, 0, 0, 1)
    libc.connect(descriptor, address, 16)
    return descriptor
def send_natively(descriptor, text):
    libc.send(descriptor, text, len(text), socket.MSG_NOSIGNAL)
"""


@pytest.fixture
def world():
    with servers() as running:
        yield running


@pytest.fixture
def in_shared_memory():
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        Path(file.name).write_text("trained")
        yield Path(file.name)


def test_a_script_that_publishes_its_model(project, world, in_shared_memory, tmp_path, monkeypatch):
    checkpoint = tmp_path / "home" / ".cache" / "my_project" / "last.pt"
    checkpoint.parent.mkdir(parents=True)
    checkpoint.write_text("trained")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("MOCK_PORT", str(world.web))
    monkeypatch.setenv("SHARED_MEMORY_FILE", str(in_shared_memory))
    shutil.copy(REPOSITORY / "tests" / "data" / "sealing" / "publishes.py", project.root)

    profile = project.record("profile", "publishes.py", *FEW_STEPS)
    assert profile["training"]["steps_per_epoch"] == 6250  # An epoch was ended early.
    assert any(f"127.0.0.1:{world.web} was held back" in text for text in profile["warnings"])
    edited = project.read("publishes.py").replace("zero_grad()", "zero_grad(True)")
    project.write("publishes.py", edited)
    found = project.record("benchmark", "publishes.py", *FEW_STEPS, "--budget", 0)["equivalence"]
    assert found["status"] == "same", found["reasons"]
    assert {"later_epochs", "saving"} <= set(found["coverage"]["compared"])

    assert set(world.heard) == {"PUT /start"}
    assert checkpoint.read_text() == in_shared_memory.read_text() == "trained"


def test_no_kind_of_client_sends_once_training_has_begun(project, world):
    setup = f"""
        import multiprocessing, os, queue, subprocess, sys, threading, urllib.request, httpx2
        lines, web = ("127.0.0.1", {world.lines}), "http://127.0.0.1:{world.web}"
        opened, unused, descriptor = *map(socket.create_connection, [lines] * 2), native(lines[1])
        opened.sendall(b"before\\n"), opened.recv(9)
        datagrams = socket.socket(type=socket.SOCK_DGRAM)
        shell = "exec 3<>/dev/tcp/%s/%d; echo ready; read line; echo $line >&3" % lines
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        waiting = subprocess.Popen(["bash", "-c", shell], **pipes)
        waiting.stdout.readline()
        def upload(name):
            assert urllib.request.urlopen(f"{{web}}/{{name}}", b"model").status == 200
        def upload_when_told():
            told.wait(), upload("helper")
        told = multiprocessing.get_context("fork").Event()
        helper = multiprocessing.get_context("fork").Process(target=upload_when_told)
        helper.start()
    """
    step = f"""
        if step == 2:
            opened.sendall(b"open\\n")
            socket.create_connection(lines).sendall(b"new\\n")
            datagrams.sendto(b"datagram", ("127.0.0.1", {world.datagrams}))
            for each in (descriptor, unused.fileno(), native(lines[1])):
                send_natively(each, b"native\\n")
            upload("urllib")
            to_s3 = urllib.request.Request(web, b"model", {{"X-Amz-Date": "now"}})
            assert urllib.request.urlopen(to_s3).read() == b""
            assert httpx2.put(f"{{web}}/httpx", content=b"model").json() == {{}}
            thread = threading.Thread(target=upload, args=["thread"])
            thread.start(), thread.join(), told.set(), helper.join()
            assert helper.exitcode == 0
            assert os.system("bash -c 'echo program > /dev/tcp/%s/%d'" % lines)
            isolated = f"import socket; socket.create_connection({{lines}}).sendall(b'isolated')"
            assert subprocess.run([sys.executable, "-I", "-c", isolated], env={{}}).returncode
            assert waiting.wait(10)
            assert urllib.request.urlopen(f"{{web}}/weights").read() == b"7"
    """
    project.write("train.py", quick_script(imports=NATIVE, setup=setup, step=step))
    project.record("profile", "train.py", *TIMING)
    assert world.heard == ["before", "GET /weights"]


def test_a_whole_run_is_sealed_too(project, world):
    upload = f"urllib.request.urlopen('http://127.0.0.1:{world.web}', b'model')"
    project.write("train.py", quick_script(imports="import urllib.request", step=upload, steps=2))
    project.record("profile", "train.py", "--whole-run")
    assert world.heard == []


def test_a_script_that_needs_an_answer_is_told_how_to_allow_it(project, world):
    setup = f"simulator = socket.create_connection(('127.0.0.1', {world.lines}))"
    step = "simulator.sendall(b'action\\n')\nassert simulator.recv(2) == b'7\\n'"
    project.write("train.py", quick_script(imports="import socket", setup=setup, step=step))
    message = project.error("profile", "train.py", *TIMING)
    assert "train.py:{1}".format(*project.place_of("train.py", "recv")) in message
    assert f'allow_hosts = ["127.0.0.1:{world.lines}"]' in message
    assert world.heard == []

    project.write("pyproject.toml", f'[tool.profine]\nallow_hosts = ["localhost:{world.lines}"]')
    project.record("profile", "train.py", *TIMING)
    assert set(world.heard) == {"action"}


STREAM = """
import subprocess, threading, urllib.request
import torch
class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        lines = socket.create_connection(("127.0.0.1", {lines}))
        while True:
            lines.sendall(b"row\\n")
            values = [lines.recv(2), urllib.request.urlopen("http://127.0.0.1:{web}/?row").read()]
            shell = "exec 3<>/dev/tcp/127.0.0.1/{lines}; echo row >&3; head -n 1 <&3"
            values.append(subprocess.check_output(["bash", "-c", shell]))
            fetch = lambda: send_natively(native({lines}), b"native\\n")
            thread = threading.Thread(target=fetch)
            thread.start(), thread.join()
            yield torch.tensor(list(map(float, values)))
model = torch.nn.Linear(3, 1)
loaders = [torch.utils.data.DataLoader(Stream(), num_workers=workers) for workers in (0, 1)]
for first, second in zip(*loaders):
    assert first.tolist() == second.tolist() == [[7, 7, 7]]
    model(first).sum().backward()
"""


def test_a_dataset_goes_on_streaming(project, world):
    project.write("train.py", NATIVE + STREAM.format(lines=world.lines, web=world.web))
    record = project.record("profile", "train.py", *TIMING)
    assert not any("held back" in text for text in record["warnings"])
    assert world.heard.count("native") >= 14


def test_the_runs_own_processes_can_still_meet(project):
    step = """
        if step == 2:
            store = torch.distributed.TCPStore("127.0.0.1", 0, is_master=True)
            torch.distributed.TCPStore("127.0.0.1", store.port).set("native", "yes")
            assert store.get("native") == b"yes"
            with socket.create_server(("127.0.0.1", 0)) as server:
                socket.create_connection(server.getsockname()).sendall(b"yes")
                assert server.accept()[0].recv(3) == b"yes"
    """
    # As a rank does, the client calls before its server listens.
    setup = """
        with socket.socket() as trial:
            trial.bind(("127.0.0.1", 0))
            port = trial.getsockname()[1]
        native(port)
        first = torch.distributed.TCPStore("127.0.0.1", port, is_master=True)
        early = torch.distributed.TCPStore("127.0.0.1", port)
    """
    step += '    early.set("still", "open")'
    project.write("train.py", quick_script(imports=NATIVE, setup=setup, step=step))
    assert project.record("profile", "train.py", *TIMING)["timed_steps"] == 6


def test_another_program_cannot_replace_a_file_in_shared_memory(project, in_shared_memory):
    step = f"""
        os.environ["KEPT"] = "{in_shared_memory}"
        assert os.system("echo lost > $KEPT") and os.system("touch $KEPT.new; mv $KEPT.new $KEPT")
        os.system("rm $KEPT.new")
    """
    project.write("train.py", quick_script(imports="import os", step=step))
    project.record("profile", "train.py", *TIMING)
    assert in_shared_memory.read_text() == "trained"


CACHES = """
    import os, pathlib, numpy as np
    for folder in map(pathlib.Path, ("data", "new", "unfinished")):
        folder.mkdir(exist_ok=True)
        (folder / "download").write_text("whole")
    features = np.memmap("data/features", mode="w+", shape=3200)
    counts = np.memmap("data/counts", mode="r+")
    logs = open("data/log", "a", buffering=1), open("unfinished/log", "w")
"""


def test_a_shared_folder_keeps_only_what_was_finished_before_training(project):
    settings = 'shared_folders = ["data", "new", "unfinished"]\nallow_writes = ["free"]'
    project.write("pyproject.toml", f"[tool.profine]\n{settings}")
    for name in ("data/last.pt", "data/log", "data/counts", "free/last.pt"):
        project.write(name, "trained")
    step = """
        features[step], counts[0] = 1, 0
        logs[0].write("loss\\n")
        assert open("data/log").read().endswith("loss\\n") and open("data/counts").read(1) == "\\0"
        for folder in ("data", "new", "free"):
            pathlib.Path(folder, "last.pt").write_text("barely")
            assert pathlib.Path(folder, "last.pt").read_text() == "barely"
        assert os.system(f"echo lost > {real}/data/last.pt")
    """
    setup = f"real = {str(project.root)!r}"
    project.write("train.py", quick_script(imports=CACHES, setup=setup, step=step))
    before = contents_of(project.root)
    project.record("profile", "train.py", *TIMING)
    kept = {"data/download": b"whole", "new": None, "new/download": b"whole"}
    assert contents_of(project.root) == {**before, **kept, "free/last.pt": b"barely"}


def test_a_candidate_leaves_nothing_in_a_shared_folder(project, world):
    project.write("pyproject.toml", '[tool.profine]\nshared_folders = ["data"]')
    project.write("data/features", "right")
    project.write("train.py", quick_script())
    wrong = f"""
        import urllib.request as web
        open("data/features", "w").write("wrong")
        web.urlopen(web.Request("http://127.0.0.1:{world.web}/features", b"wrong", method="PUT"))
    """
    project.write("edited.py", quick_script(setup=wrong))
    project.record("benchmark", "train.py", "--optimized", "edited.py", *FEW_STEPS, "--budget", 0)
    assert (project.read("data/features"), world.heard) == ("right", [])


def without_landlock(*arguments):
    command = [PROFINE, "--json", *arguments]
    return subprocess.run(command, preexec_fn=lose_landlock, capture_output=True, text=True)


EPOCHS = """
    import os, torch
    model = torch.nn.Linear(4, 1)
    assert open("data/linked/row").read() == "row"
    os.system("echo lost > large.pt; echo lost > data/many/0; touch data/many/new")
    for epoch in range(9):
        for x in torch.utils.data.DataLoader(torch.randn(9999, 4)):
            model(x).sum().backward()
        raise SystemExit("An epoch was cut.")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="takes Landlock away")
def test_without_landlock_files_are_copies_and_epochs_stay_whole(project):
    project.write("train.py", EPOCHS)
    project.write("large.pt", LARGE)
    project.write("data/linked/row", "row")
    for index in range(1001):
        project.write(f"data/many/{index}", "sample")
    before = contents_of(project.root)
    result = without_landlock("profile", "train.py", *FEW_STEPS)
    assert result.returncode == 0, result.stderr
    assert any("barely trained" in text for text in json.loads(result.stdout)["warnings"])
    assert contents_of(project.root) == before
