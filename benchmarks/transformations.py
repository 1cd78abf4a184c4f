"""What `optimize` gains without an LLM, on hot code that only a transformation fits.

python benchmarks/transformations.py
"""

import shutil
import sys

from commands import REPOSITORY
from search_time import empty_project, search

DATA = REPOSITORY / "tests" / "data"
SCRIPTS = (DATA / "rewrites" / "fill_by_element.py", DATA / "proof" / "padded.py")
MIN_GAIN = 2.0


def main() -> int:
    is_met = True
    for script in SCRIPTS:
        with empty_project() as root:
            shutil.copy(script, root)
            _, gain = search(script.name, root, script.name, checkout=REPOSITORY)
        is_met &= bool(gain and gain["estimate"] >= MIN_GAIN)
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
