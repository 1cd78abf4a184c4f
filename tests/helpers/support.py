"""What several test folders share."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from profine_ls.cli.main import run
from profine_ls.context import Context, UserInterface
from profine_ls.edits.stack import Stack
from profine_ls.measure.profiles.profiling import rough_profile
from profine_ls.measure.versions import current_version
from profine_ls.source.project import Project
from profine_ls.store.folder import Store
from profine_ls.store.measurements import Measurements

REPOSITORY = Path(__file__).parents[2]
EXAMPLES = REPOSITORY / "examples"
TRACES = REPOSITORY / "tests" / "data" / "traces"
PROFINE = Path(sys.executable).with_name("profine")

IS_SIMULATED = "simulated_gpu" in sys.modules

FEW_STEPS = ("--steps", "8", "--warmup", "2")


def training_script(setup="", step="", steps=10_000, imports=""):
    """A small, complete script, with room for a test's own lines."""
    return (
        f"{textwrap.dedent(imports)}\nimport torch\n"
        "model = torch.nn.Linear(4, 1)\n"
        "optimizer = torch.optim.SGD(model.parameters(), lr=0.01)\n"
        f"{textwrap.dedent(setup)}\n"
        f"for step in range({steps}):\n"
        "    loss = model(torch.randn(8, 4)).square().mean()\n"
        "    optimizer.zero_grad()\n"
        "    loss.backward()\n"
        "    optimizer.step()\n"
        f"{textwrap.indent(textwrap.dedent(step), '    ')}\n"
    )


def cuda_script(**parts):
    script = training_script(**parts).replace("Linear(4, 1)", "Linear(4, 1).cuda()")
    return script.replace("randn(8, 4)", "randn(8, 4, device='cuda')")


def quick_script(**parts):
    """The same without an optimizer, whose first use imports the compiler and doubles the start."""
    script = training_script(**parts).replace("optimizer.zero_grad()", "model.zero_grad()")
    script = re.sub(r"optimizer = .*", "rate = 0.01", script)
    return script.replace(
        "optimizer.step()", "for p in model.parameters(): p.data -= rate * p.grad"
    )


@dataclass
class Result:
    code: int
    out: str
    err: str


class Sandbox:
    def __init__(self, root, capsys=None):
        self.root = root
        self._capsys = capsys
        root.mkdir(parents=True, exist_ok=True)
        (root / "pyproject.toml").touch()

    @property
    def context(self):
        return Context(Project(self.root), Store(self.root / "profine_output"))

    def write(self, path, contents):
        location = self.root / path
        location.parent.mkdir(parents=True, exist_ok=True)
        data = contents if isinstance(contents, bytes) else textwrap.dedent(contents).encode()
        location.write_bytes(data)
        return location

    def read(self, path):
        return (self.root / path).read_bytes().decode()

    def copy_example(self, name):
        source = EXAMPLES / name
        for file in source.glob("*.py") if source.is_dir() else [source]:
            shutil.copy(file, self.root)

    def place_of(self, path, text):
        """The file and line number of the only line that holds `text`."""
        (line,) = (n for n, line in enumerate(self.read(path).split("\n"), 1) if text in line)
        return path, line

    def profine(self, *arguments):
        self._capsys.readouterr()
        code = run([str(argument) for argument in arguments])
        return Result(code, *self._capsys.readouterr())

    def record(self, *arguments):
        result = self.profine("--json", *arguments)
        assert result.code in (0, 1), result.err
        return json.loads(result.out)

    def error(self, *arguments):
        result = self.profine(*arguments)
        assert result.code == 2, result.out
        assert "Traceback" not in result.err
        (message,) = (line for line in result.err.splitlines() if line.startswith("error: "))
        return message.removeprefix("error: ")


def profiled_stack(launcher):
    """A stack without edits, with the facts that switches and step rewrites are built from."""
    version = current_version(launcher.context, launcher.script)
    profile = rough_profile(launcher, version, step_s=0)
    return Stack(version, measured=Measurements(profile, version.files))


def top_line(profile):
    return profile["lines"][0]["file"], profile["lines"][0]["line"]


def cost_at(profile, place):
    (cost,) = (line for line in profile["lines"] if (line["file"], line["line"]) == place)
    return cost


def contents_of(folder):
    """Everything below a folder, apart from Profine's output."""
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
        if "profine_output" not in path.parts
    }


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


def assert_took_effect(rules, result):
    """An edit that is switched off on this machine would pass any check."""
    signs = {
        "bf16_mixed_precision": "bfloat16" in result.evidence.precisions,
        "fp16_mixed_precision": "float16" in result.evidence.precisions,
        "cuda_graph_step": result.replays_graphs,
        "dataloader_workers": result.evidence.loader_workers,
        "torch_compile": result.compiles,
    }
    assert [rule for rule in rules if not signs.get(rule, True)] == []


_MISSING_HOOKS = """
import importlib, torch
from profine_ls.probe.hub import torch_hooks as hub
for module in "_dynamo _inductor.ir _inductor.output_code utils.checkpoint".split():
    try:
        importlib.import_module("torch." + module)
    except ImportError:
        pass
for owner, names in hub.HOOKS.items():
    for name in names:
        dotted = owner + "." + name
        is_due = torch.__version__ >= hub.ADDED.get(dotted, (2, 1))
        is_built = torch.version.cuda or dotted not in hub.ONLY_WITH_CUDA
        if is_due and is_built and not hasattr(hub.owner_named(owner), name):
            print(dotted)
"""


def hooks_missing_in(python):
    environment = {**os.environ, "PYTHONPATH": str(REPOSITORY / "server")}
    command = [python, "-B", "-c", _MISSING_HOOKS]
    return subprocess.check_output(command, text=True, env=environment).split()


class Starts(UserInterface):
    """Collects the process ids of a script that prints "start" and its own."""

    def __init__(self):
        self._printed = ""

    def output(self, text):
        self._printed += text

    @property
    def pids(self):
        return [int(pid) for pid in re.findall(r"start (\d+)", self._printed)]

    def alive(self):
        found = psutil.process_iter(["status"])
        running = {each.pid for each in found if each.info["status"] != psutil.STATUS_ZOMBIE}
        return [pid for pid in self.pids if pid in running]
