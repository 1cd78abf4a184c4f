"""Headless Neovim, set up with the lines that the manual gives."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import PROFINE, REPOSITORY, TRACES

NVIM = shutil.which("nvim", path=REPOSITORY / ".tools/nvim/bin") or shutil.which("nvim")


@pytest.mark.skipif(not NVIM and "CI" not in os.environ, reason="Neovim is not installed")
def test_diagnostics_hover_hints_and_a_fix(project, tmp_path):
    project.copy_example("starved_cnn.py")
    # Neovim counts columns in bytes.
    data = "[np.ones(2)]"  # which has a safe fix
    script = project.read("starved_cnn.py").replace("(planes)", f"({data})")
    project.write("starved_cnn.py", script.replace("image =", "é = image ="))
    project.record("import-trace", TRACES / "starved_cnn.json.gz")
    manual = (REPOSITORY / "docs/editor.md").read_text("utf-8")
    (tmp_path / "init.lua").write_text(re.search(r"```lua\n(.*?)```", manual, re.DOTALL)[1])
    homes = {f"XDG_{name}_HOME": str(tmp_path) for name in ("CONFIG", "DATA", "STATE", "CACHE")}
    path = os.pathsep.join([str(PROFINE.parent), os.environ["PATH"]])

    script = Path(__file__).with_name("neovim.lua")
    finished = subprocess.run(
        [NVIM, "--headless", "-u", tmp_path / "init.lua", "-l", script],
        env={**os.environ, **homes, "PATH": path},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert finished.returncode == 0, finished.stderr
    seen = json.loads(finished.stdout)
    assert seen["marked"] == f"torch.tensor({data})"
    assert "loading and moving data" in seen["hover"]
    assert any(re.fullmatch(r"[\d.]+ ms · \d+%", label) for label in seen["hints"])
    assert f"é = image = torch.tensor(np.array({data}))" in project.read("starved_cnn.py")
