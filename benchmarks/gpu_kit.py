"""Packs all that on_gpu.py needs on a machine without a network, into one folder.

    python benchmarks/gpu_kit.py KIT [--checkouts FOLDER] [--python-version 3.12]

FOLDER is as for public_scripts.py. Without it, the kit can run only the tests and the examples.
"""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Iterable
from importlib.metadata import distribution
from pathlib import Path

from checkouts import load_table
from commands import REPOSITORY
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

# No part starts a language server, rents a machine or asks an LLM.
UNUSED = {"anthropic", "lsprotocol", "mcp", "modal", "openai", "pygls"}
COMES_WITH_TORCH = {"jinja2", "numpy", "scipy"}
FOR_TESTS = ["pytest-timeout", "pytest-xdist"]
# These are what the public scripts import, beyond the usual scientific packages.
FOR_CHECKOUTS = """cloudpickle docstring-parser farama-notifications gymnasium==0.29.1 orjson pyvers
    shtab tensordict tqdm typeguard tyro""".split()
PLATFORMS = [f"manylinux_2_{glibc}_x86_64" for glibc in range(34, 16, -1)]
MARK = ".profine-gpu-kit"


def with_dependencies(names: Iterable[str], python: str) -> dict[str, str]:
    """The versions are those that are installed here, with which the tests have passed."""
    versions, waiting = {}, list(names)
    while waiting:
        name = canonicalize_name(waiting.pop())
        if name not in {*versions, *UNUSED, *COMES_WITH_TORCH}:
            versions[name] = distribution(name).version
            for needed in map(Requirement, distribution(name).requires or []):
                if not needed.marker or needed.marker.evaluate({"python_version": python}):
                    waiting.append(needed.name)
    return versions


def pack_wheels(folder: Path, python: str, more: list[str]) -> None:
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder]
    subprocess.run([*build, REPOSITORY], check=True, stdout=subprocess.DEVNULL)
    versions = with_dependencies(["profine-ls", *FOR_TESTS], python)
    del versions["profine-ls"]
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder]
    download += ["--only-binary=:all:", "--python-version", python]
    download += [f"--platform={name}" for name in [*PLATFORMS, "manylinux2014_x86_64"]]
    subprocess.run([*download, *(f"{n}=={v}" for n, v in versions.items()), *more], check=True)


def pack_checkouts(source: Path, target: Path) -> None:
    """Only their Python files are needed, since the data is made up."""
    for name in {entry["checkout"] for entry in load_table().values()}:
        for file in (source / name).rglob("*.py"):
            copy = target / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("kit", type=Path)
    parser.add_argument("--checkouts", type=Path)
    parser.add_argument("--python-version", default="3.12")
    options = parser.parse_args()
    kit = options.kit
    if (kit / MARK).exists():
        shutil.rmtree(kit)
    elif kit.exists():
        parser.error(f"{kit} exists, and is not a kit")
    kit.mkdir(parents=True)
    (kit / MARK).touch()
    skipped = shutil.ignore_patterns("__pycache__", "profine_output", "released", "traces")
    for name in ("benchmarks", "examples", "tests"):
        shutil.copytree(REPOSITORY / name, kit / name, ignore=skipped)
    shutil.copy(REPOSITORY / "pyproject.toml", kit)
    pack_wheels(kit / "wheels", options.python_version, FOR_CHECKOUTS if options.checkouts else [])
    if options.checkouts:
        pack_checkouts(options.checkouts, kit / "checkouts")
    size = sum(path.stat().st_size for path in kit.rglob("*"))
    print(f"{kit} holds {size / 1e6:.0f} MB. On the GPU's machine, run:")
    print(f"python {kit}/benchmarks/on_gpu.py results.json --parts 1")


if __name__ == "__main__":
    main()
