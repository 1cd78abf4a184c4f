"""How much memory does it take to send 100,000 small files to a Volume?

It runs the command line against the loopback stand-in for Modal. The target is 300 MB.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "helpers"))

from modal_loopback.server import TOKEN, serve, variables

FILES, FILE_BYTES, TARGET_BYTES = 100_000, 4400, 300e6


def main() -> int:
    with (
        tempfile.TemporaryDirectory() as scratch,
        serve(Path(scratch).resolve() / "modal") as modal,
    ):
        project = Path(scratch) / "project"
        for number in range(FILES):
            folder = project / "data" / str(number % 100)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.bin").write_bytes(os.urandom(FILE_BYTES))
        (project / "pyproject.toml").write_text("[tool.profine.modal]\ndata = ['data']\n")
        (project / "train.py").write_text("open('data/99/99999.bin').close()\n")
        command = [sys.executable, "-m", "profine_ls.cli", "profile", "train.py", "--whole-run"]
        own = {name: value for name, value in os.environ.items() if not name.startswith("MODAL_")}
        env = {**own, **variables(modal), **TOKEN}
        client = psutil.Popen([*command, "--hardware", "1x_t4"], cwd=project, env=env)
        peak = 0
        while client.poll() is None:
            peak = max(peak, client.memory_info().rss)
            time.sleep(0.05)
        if client.returncode:
            raise subprocess.CalledProcessError(client.returncode, command)
    print(f"{FILES:,} files of {FILES * FILE_BYTES / 1e6:.0f} MB in all took {peak / 1e6:.0f} MB.")
    return int(peak > TARGET_BYTES)


if __name__ == "__main__":
    sys.exit(main())
