"""What goes into the image. It depends on the project's dependencies alone, never on its code."""

import json
import re
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from profine_ls.errors import ProfineError
from profine_ls.records.cloud import ImageRecipe
from profine_ls.runners.interpreter import ask_python, find_interpreter
from profine_ls.settings.files import pyproject_table, read_text
from profine_ls.settings.project import RunSettings
from profine_ls.settings.tables import Entry, load_table

UV_LOCK = "uv.lock"

_PYTHONS = ("3.12", "3.13", "3.11", "3.14", "3.10", "3.9")  # by preference
_MAX_INCLUDES = 8
_NOT_PACKAGES = (".", "/", "-c", "--constraint")
_INSPECT = """
import json, sys
from importlib import metadata
owners = getattr(metadata, "packages_distributions", dict)()
found = {name: owners[name][0] for name in sys.argv[1:] if name in owners}
pins = {name: package + "==" + metadata.version(package) for name, package in found.items()}
print(json.dumps(["%d.%d" % sys.version_info[:2], pins]))
"""


class Package(Entry):
    package: str


def image_recipe(root: Path, settings: RunSettings, imports: Collection[str]) -> ImageRecipe:
    wishes, project = settings.modal, pyproject_table(root, "project")
    libraries = sorted({"torch", "numpy", *imports} - sys.stdlib_module_names)
    local_python, pins = _installed_here(root, settings, libraries)
    options: list[str] = []
    if (root / UV_LOCK).is_file():
        source, packages = UV_LOCK, []
    elif project.get("dependencies"):
        source, packages = "pyproject.toml", list(project["dependencies"])
    elif (root / "requirements.txt").is_file():
        lines = list(_requirements(root / "requirements.txt", 0))
        source, packages = "requirements.txt", [line for line in lines if line[0] != "-"]
        options = [line for line in lines if line[0] == "-" and "/whl/cpu" not in line]
    elif wishes.image:
        source, packages = "the image", []
    else:
        known = load_table(Package, "packages.yaml", root)
        source = "the script's imports"
        packages = [
            pins.get(name) or known[name].package for name in libraries if name in {**known, **pins}
        ]
    has_torch = source == UV_LOCK or any(re.match(r"torch\b(?!-)", p) for p in packages)
    if not (has_torch or wishes.image):
        packages.append(pins.get("torch", "torch"))
    return ImageRecipe(
        python=wishes.python or _python_version(root, project, local_python),
        base=wishes.image,
        apt=wishes.apt,
        source=source,
        # A laptop's build of torch, such as 2.5.1+cpu, would not see the GPU.
        packages=sorted(
            {re.sub(r"(==[\w.]+)\+[\w.]+", r"\1", p) for p in [*packages, *wishes.pip]}
        ),
        pip_options=options,
    )


def _python_version(root: Path, project: dict[str, Any], local: str | None) -> str:
    pinned = root / ".python-version"
    if pinned.is_file() and (found := re.search(r"3\.\d+", read_text(pinned, pinned.name))):
        return found[0]
    try:
        allowed = SpecifierSet(str(project.get("requires-python", "")))
    except InvalidSpecifier as error:
        raise ProfineError(f"requires-python: {error}", "pyproject.toml") from error
    versions = filter(None, (local, *_PYTHONS))
    return next((v for v in versions if v in allowed or f"{v}.99" in allowed), _PYTHONS[0])


def _requirements(file: Path, depth: int) -> Iterator[str]:
    """With included files followed, and without the project itself or its local paths."""
    text = read_text(file, str(file), "replace")
    for raw in re.sub(r"\\\r?\n", " ", text).splitlines():
        line = re.sub(r"(^|\s)#.*|\s--hash=\S+", "", raw).strip()
        if included := re.fullmatch(r"(?:-r|--requirement)[\s=]*(.+)", line):
            if depth < _MAX_INCLUDES:
                yield from _requirements(file.parent / included[1], depth + 1)
        elif (line := line.removeprefix("-e ").strip()) and not line.startswith(_NOT_PACKAGES):
            yield line


def _installed_here(
    root: Path, settings: RunSettings, libraries: list[str]
) -> tuple[str | None, dict[str, str]]:
    """The local environment's Python and versions. A laptop may well have none."""
    try:
        command = find_interpreter(root, settings)
        if len(command) > 1:
            return None, {}
        version, pins = json.loads(ask_python([*command, "-I"], _INSPECT, libraries).stdout)
    except (ProfineError, ValueError):
        return None, {}
    return version, pins
