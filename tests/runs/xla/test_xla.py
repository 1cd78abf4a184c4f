"""torch_xla's CPU device. PROFINE_XLA_PYTHON names a Python with torch_xla and psutil."""

import os

import pytest

from profine_ls.records.profile import ProfileRecord

PYTHON = os.environ.get("PROFINE_XLA_PYTHON")

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not PYTHON, reason="set PROFINE_XLA_PYTHON")]

SCRIPT = """
import sys
import psutil, torch, torch_xla
from torch_xla.debug import metrics

size = 64 if "small" in sys.argv else 1024
model = torch.nn.Sequential(*(torch.nn.Linear(size, size) for _ in range(4))).to("xla")
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
x = torch.randn(size, size, device="xla")
for step in range(100_000):
    optimizer.zero_grad()
    model(x[: step + 1] if "growing" in sys.argv else x).square().mean().backward()
    optimizer.step()
    if "fallback" in sys.argv:
        torch.unique(x[0])
        assert not [each for each in psutil.Process().net_connections() if each.status == "LISTEN"]
    if "unsynced" not in sys.argv:
        torch_xla.sync()
        assert step < 2 or metrics.metric_data("ExecuteTime")[0] >= step
"""


@pytest.fixture
def flags(project):
    project.write("train.py", SCRIPT)
    project.write("pyproject.toml", '[tool.profine]\nenv = {PJRT_DEVICE = "CPU"}')
    return "train.py", "--python", PYTHON, "--steps", 12, "--warmup", 6


def test_a_step_ends_at_its_execution_and_adds_no_compilation(project, flags):
    result = project.profine("profile", *flags, "--detail", "timing")
    assert result.code == 0, result.err
    assert "XLA device (CPU)" in result.out
    found = project.context.store.load(ProfileRecord)
    assert found.step_source == "XLA's execution after SGD.step()"
    assert (found.xla.timed_compilations, found.xla.fallbacks) == (0, {})


def test_compilations_fallbacks_and_xlas_own_trace(project, flags):
    record = project.record("profile", *flags, "--xla-trace", "--", "small", "growing", "fallback")
    assert record["xla"]["timed_compilations"] >= 6
    assert record["xla"]["fallbacks"]["aten::_unique2"] == 1
    assert "host time only" in record["warnings"][0]
    (trace,) = project.record("report", "--export", "trace")["files"]
    assert b"/host:CPU" in (project.root / trace).read_bytes()


def test_what_cannot_be_timed_is_refused(project, flags):
    assert "Call torch_xla.sync()" in project.error("profile", *flags, "--", "small", "unsynced")
    project.write("part.py", "import torch, torch_xla\ndef step(): torch.ones(2, device='xla') + 1")
    assert "only queues" in project.error("profile", "part.py:step", *flags[1:])
    project.write("other.py", f"{SCRIPT}\npass")
    message = project.error("benchmark", *flags, "--optimized", "other.py", "--", "small")
    assert "torch_xla" in message
