"""Reads from a uv.lock what `uv sync` needs in order to give a torch that sees the GPU."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from profine_ls.errors import ProfineError
from profine_ls.runners.cloud.dependencies import Dependencies
from profine_ls.settings.files import pyproject_table, toml_table

UV_LOCK = "uv.lock"

_NOT_FOR_CUDA = re.compile(r"[+/](cpu|rocm|xpu)")
_PATHS = ("editable", "directory", "path", "virtual")

_Package = dict[str, Any]


class Lock:
    def __init__(self, root: Path, found: Dependencies) -> None:
        """Read the lock, and add to `found` whatever must be installed or sent beside it."""
        if pyproject_table(root, "tool", "uv", "workspace"):
            raise ProfineError("Modal cannot install a uv workspace. Name an `image`.", UV_LOCK)
        self._packages: list[_Package] = toml_table(root / UV_LOCK).get("package", [])
        self.sync_options: list[str] = []
        own: _Package = next((each for each in self._packages if _path_of(each) == "."), {})
        installed = self._with_torch(own)
        self.torch = [each["version"] for each in installed if each["name"] == "torch"]
        for package in installed:
            name = package["name"]
            if path := _path_of(package):
                found.add_path(name, path)
            elif not _is_for_cuda(package) and not any(
                each["name"] == name and _is_for_cuda(each) for each in installed
            ):
                found.packages.append(f"{name}=={package['version'].partition('+')[0]}")
            else:
                continue
            self.sync_options.append(f"--no-install-package={name}")
        self.sync_options = list(dict.fromkeys(self.sync_options))

    def _with_torch(self, own: _Package) -> list[_Package]:
        """Return the packages that are installed, with the extra or group that has torch."""
        groups = own.get("dev-dependencies", {})
        usual = [*own.get("dependencies", []), *groups.get("dev", [])]
        choices = {None: usual} | {
            f"--{flag}={name}": [*usual, *more]
            for flag, table in (("extra", own.get("optional-dependencies", {})), ("group", groups))
            for name, more in table.items()
        }
        closures = {option: list(self._closure(wanted, [])) for option, wanted in choices.items()}

        def fitness(option: str | None) -> tuple[bool, bool]:
            builds = [each for each in closures[option] if each["name"] == "torch"]
            return any(map(_is_for_cuda, builds)), bool(builds)

        if (best := max(closures, key=fitness)) is not None:
            self.sync_options.append(best)
        return closures[best]

    def _closure(self, wanted: list[_Package], seen: list[object]) -> Iterator[_Package]:
        for wish in wanted:
            # A wish has a version and a source only if the lock holds several of its name.
            for package in self._packages:
                keys = wish.keys() & {"name", "version", "source"}
                state = id(package), wish.get("extra")
                if state not in seen and all(wish[key] == package.get(key) for key in keys):
                    seen.append(state)
                    yield package
                    extras = package.get("optional-dependencies", {})
                    more = [each for name in wish.get("extra", []) for each in extras.get(name, [])]
                    yield from self._closure([*package.get("dependencies", []), *more], seen)


def _path_of(package: _Package) -> str | None:
    source = package.get("source", {})
    return next((source[kind] for kind in _PATHS if kind in source), None)


def _is_for_cuda(package: _Package) -> bool:
    """Return False for one of torch's own packages that is built for another device."""
    source = f"{package.get('version')} {package.get('source', {}).get('registry')}"
    return not (package["name"].startswith("torch") and _NOT_FOR_CUDA.search(source))
