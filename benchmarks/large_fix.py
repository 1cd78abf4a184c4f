"""What fixing costs in a large file: `check --diff` against `check`, for four one-line fixes."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

MAX_RATIO = 3
PLAIN = "def scale_{0}(x):\n    y = x * {0}\n    return torch.relu(y) + x\n\n\n"
SLOW = "def load_{0}():\n    return torch.tensor([np.ones(3) for _ in range(2)])\n\n\n"


def seconds(folder: Path, *flags: str) -> float:
    command = [
        sys.executable,
        "-c",
        "from profine_ls.cli.main import main; main()",
        "check",
        *flags,
    ]
    started = time.perf_counter()
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.stdout.count("np.array(" if flags else "tensor_from_arrays") == 4, result.stderr
    return time.perf_counter() - started


def main() -> int:
    functions = ((PLAIN if number % 1500 else SLOW).format(number) for number in range(6000))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "large.py").write_text(
            "import numpy as np\nimport torch\n" + "".join(functions)
        )
        checking, fixing = seconds(Path(folder)), seconds(Path(folder), "--diff")
    print(f"30,000 lines: check {checking:.1f} s, --diff {fixing:.1f} s, {fixing / checking:.1f}×")
    return int(fixing > MAX_RATIO * checking)


if __name__ == "__main__":
    sys.exit(main())
