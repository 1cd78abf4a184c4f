import json
import subprocess
import sys

import pytest

from support import cuda_script

pytestmark = pytest.mark.gpu


def test_a_watched_gpu_training_has_its_memory_and_no_false_pauses(project):
    step = "torch.cuda._sleep(5_000_000)\nif step % 20 == 0: loss.item()"
    project.write("train.py", cuda_script(step=step, steps=400))
    command = [sys.executable, "-m", "profine_ls.cli", "--json", "watch", "train.py"]
    record = json.loads(subprocess.check_output(command))
    assert (record["steps"], record["profile"]["environment"]["device"]) == (400, "cuda")
    assert record["history"][-1]["device_bytes"] > 0
    parts = record["profile"]["training"]["parts_ms"]
    assert parts.get("other", 0) < 0.1 * parts["steps"]
