"""Decides what goes into the image, which holds the project's dependencies but not its code."""

import re
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from profine_ls.errors import ProfineError
from profine_ls.records.cloud import ImageRecipe
from profine_ls.runners.cloud.dependencies import Dependencies, name_of
from profine_ls.runners.cloud.installed import installed_here
from profine_ls.settings.files import pyproject_table, read_text, toml_table
from profine_ls.settings.hardware import Hardware
from profine_ls.settings.project import RunSettings

UV_LOCK = "uv.lock"

_PYTHONS = ("3.12", "3.13", "3.11", "3.14", "3.10", "3.9")  # The preferred ones come first.
# Dependencies from git need the first, and OpenCV needs the others.
_SYSTEM_PACKAGES = ["git", "libgl1", "libglib2.0-0"]


def image_recipe(root: Path, settings: RunSettings, imports: Collection[str]) -> ImageRecipe:
    wishes, project = settings.modal, pyproject_table(root, "project")
    libraries = sorted({"torch", "numpy", *imports} - sys.stdlib_module_names)
    installed = installed_here(root, settings, libraries)
    found = Dependencies(root, installed, wishes.pip)
    if (root / UV_LOCK).is_file():
        source = UV_LOCK
    elif project.get("dependencies"):
        source = "pyproject.toml"
        found.add_pyproject(project["dependencies"])
    elif (root / "requirements.txt").is_file():
        source = "requirements.txt"
        found.add_requirements(root / source)
    elif wishes.image:
        source = "the image"
    else:
        source = "the script's imports"
        found.add_imports(libraries)
    if not (source == UV_LOCK or wishes.image or "torch" in map(name_of, found.packages)):
        found.add_imports(["torch"])
    return ImageRecipe(
        python=wishes.python or _python_version(root, project, installed.python),
        base=wishes.image,
        apt=wishes.apt if wishes.image else [*dict.fromkeys(_SYSTEM_PACKAGES + wishes.apt)],
        source=source,
        # A laptop's build of torch, such as 2.5.1+cpu, would not see the GPU.
        packages=sorted({re.sub(r"(==[\w.]+)\+[\w.]+", r"\1", p) for p in found.packages}),
        pip_options=found.options,
        own_packages=found.own_packages,
    )


def require_fitting_torch(root: Path, recipe: ImageRecipe, preset: Hardware) -> None:
    """Refuse a torch that is too old for the GPU, before it fails on a rented machine."""
    requirements = (package.partition(" --")[0] for package in recipe.packages)
    wanted = [each for each in requirements if name_of(each) == "torch" and "://" not in each]
    if not wanted and recipe.source == UV_LOCK:
        packages = toml_table(root / UV_LOCK).get("package", [])
        locked = [each["version"] for each in packages if each.get("name") == "torch"]
        wanted = [f"torch=={version}" for version in locked if "+cu" not in version]
    has_own_build = any("download.pytorch.org" in option for option in recipe.pip_options)
    if preset.min_torch is None or not wanted or has_own_build:
        return
    try:
        allowed = [Requirement(each).specifier for each in wanted]
    except InvalidRequirement as error:
        raise ProfineError(f"Invalid requirement: {error}", recipe.source) from error
    if not any(_allows_from(each, preset.min_torch) for each in allowed):
        raise ProfineError(
            f"The {preset.gpu} needs torch {preset.min_torch} or newer, and the image would have "
            f'{wanted[0]}. Set pip = ["torch>={preset.min_torch}"] in [tool.profine.modal], or '
            "choose another preset."
        )


def _allows_from(allowed: SpecifierSet, oldest: str) -> bool:
    named = [oldest, "999", *(part.version.removesuffix(".*") for part in allowed)]
    return any(version in allowed and Version(version) >= Version(oldest) for version in named)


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
