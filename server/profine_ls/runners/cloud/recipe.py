"""Decides what goes into the image, which holds the project's dependencies but not its code."""

import re
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from profine_ls.errors import ProfineError
from profine_ls.records.cloud import ImageRecipe
from profine_ls.runners.cloud.dependencies import FIRST_MATCH, Dependencies, known_packages, name_of
from profine_ls.runners.cloud.installed import installed_here
from profine_ls.runners.cloud.locked import UV_LOCK, Lock
from profine_ls.settings.files import pyproject_table, read_text
from profine_ls.settings.hardware import Hardware
from profine_ls.settings.project import RunSettings

_PYTHONS = ("3.12", "3.13", "3.11", "3.14", "3.10", "3.9")  # The preferred ones come first.
# Dependencies from git need the first, and OpenCV needs the others.
_SYSTEM_PACKAGES = ["git", "libgl1", "libglib2.0-0"]
_THE_IMPORTS = "the script's imports"
_PARTS = (".", "src")  # A package of the project has its modules in one of these.
_NAMESPACES = ("google", "azure", "nvidia", "ruamel", "zope")  # Many packages share each of these.
_TORCH_INDEX = "https://download.pytorch.org/whl"
_CUDA_BUILD = re.compile(r"(?:\+|/whl/(?:nightly/)?)cu(\d+)")
_OTHER_BUILD = re.compile(r"(==[\w.]+)\+(?!cu\d)[\w.]+")
_FIRST_CUDA_FOR_NEW_GPUS = 128


class Imports(NamedTuple):
    """This is what a script's own code says about the libraries that it needs."""

    names: Collection[str]  # These are dotted.
    certain: Collection[str]  # These are imported whatever happens.
    installations: list[str]  # These are a notebook's commands.


def image_recipe(root: Path, settings: RunSettings, imports: Imports) -> ImageRecipe:
    wishes, project = settings.modal, pyproject_table(root, "project")
    known = known_packages(root)
    named = _libraries({"torch", "numpy", *imports.names}, known)
    libraries = sorted({*named, *(n for name in named & known.keys() for n in known[name].brings)})
    installed = installed_here(root, settings, libraries)
    found, lock = Dependencies(root, installed, wishes.pip), None
    if (root / UV_LOCK).is_file():
        source, lock = UV_LOCK, Lock(root, found)
    elif project.get("dependencies"):
        source = "pyproject.toml"
        found.add_pyproject(project["dependencies"])
    elif (root / "requirements.txt").is_file():
        source = "requirements.txt"
        found.add_requirements(root / source)
    else:
        source = "the image" if wishes.image else _THE_IMPORTS
    found.add_installations(imports.installations)
    if source == _THE_IMPORTS:
        found.add_imports(libraries)
    elif not (wishes.image or (lock and lock.torch)):
        found.add_imports(["torch"])
    packages, options = _for_cuda(found.packages, found.options)
    tops = [
        root / "src",
        *(root / folder / part for folder in found.own_packages for part in _PARTS),
    ]
    certain = _libraries(imports.certain, known) | {"torch"}
    return ImageRecipe(
        python=wishes.python or _python_version(root, project, installed.python),
        base=wishes.image,
        apt=wishes.apt if wishes.image else [*dict.fromkeys(_SYSTEM_PACKAGES + wishes.apt)],
        source=source,
        packages=packages,
        pip_options=options,
        own_packages=found.own_packages,
        sync_options=lock.sync_options if lock else [],
        locked_torch=lock.torch if lock else [],
        imports=sorted(name for name in certain if not _is_in(name, tops)),
        unresolved=[name for name in found.unresolved if not _is_in(name, tops)],
        uses_hub=any(known[name].uses_hub for name in named & known.keys()),
    )


def _libraries(names: Collection[str], known: Collection[str]) -> set[str]:
    """Return the part of each dotted name that a package provides."""
    found = set()
    for parts in (name.split(".") for name in names):
        found.add(".".join(parts[: 2 if parts[0] in _NAMESPACES else 1]))
        found |= {".".join(parts[:end]) for end in range(2, len(parts) + 1)}.intersection(known)
    return found - sys.stdlib_module_names


def _is_in(library: str, folders: Sequence[Path]) -> bool:
    name = library.partition(".")[0]
    return any((top / name).is_dir() or (top / f"{name}.py").is_file() for top in folders)


def _for_cuda(packages: Collection[str], options: list[str]) -> tuple[list[str], list[str]]:
    """Keep a CUDA build and give it its index. Replace any other, such as +cpu, with PyPI's."""
    chosen = sorted({_OTHER_BUILD.sub(r"\1", package) for package in packages})
    builds = {build for package in chosen for build in _CUDA_BUILD.findall(package)}
    # That page lists every build, of which a bare version would take ROCm's.
    options = [option for option in options if builds or "torch_stable.html" not in option]
    for index in (f"{_TORCH_INDEX}/cu{build}" for build in sorted(builds)):
        if not any(index in option or "torch_stable.html" in option for option in options):
            options += [f"--extra-index-url {index}", FIRST_MATCH]
    return chosen, list(dict.fromkeys(options))


def require_fitting_torch(recipe: ImageRecipe, preset: Hardware) -> None:
    """Refuse a torch that is too old for the GPU, before it fails on a rented machine."""
    requirements = (package.partition(" --")[0] for package in recipe.packages)
    wanted = [each for each in requirements if name_of(each) == "torch" and "://" not in each]
    wanted = wanted or [f"torch=={version}" for version in recipe.locked_torch]
    builds = list(map(int, _CUDA_BUILD.findall(" ".join([*wanted, *recipe.pip_options]))))
    if preset.min_torch is None or not wanted or max(builds, default=0) >= _FIRST_CUDA_FOR_NEW_GPUS:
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
