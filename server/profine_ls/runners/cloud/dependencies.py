"""Finds the real source of each dependency, since its name on PyPI may belong to a stranger."""

import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.utils import canonicalize_name

from profine_ls.errors import ProfineError
from profine_ls.runners.cloud.installed import LocalPackages, private_hosts
from profine_ls.runners.interpreter import split_command
from profine_ls.settings.files import pyproject_table, read_text
from profine_ls.settings.tables import Entry, load_table

FIRST_MATCH = "--index-strategy unsafe-first-match"

_MAX_INCLUDES = 8
_INSTALLATION = re.compile(r"[%!] ?(?:uv |\S*python\S* -m |\S+} -m )?pip3? install\s+(\S.*)", re.S)
_WITH_VALUES = """-i --index-url --extra-index-url -f --find-links --trusted-host --no-binary
--only-binary""".split()
# uv refuses pip's other options, such as --prefer-binary.
_OPTIONS_OF_UV = (*_WITH_VALUES, "--no-index", "--pre")
_OTHER_DEVICES = re.compile(r"/whl/(\w+/)?(cpu|rocm|xpu)")
_NAME = re.compile(r"(?P<name>[A-Za-z0-9][\w.-]*)(?P<extras>\[[^\]]*\])?(?=\s*([<>=!~;@(]|$))")
_PATH = re.compile(r"\.|/|[A-Za-z]:[\\/]|file:|[\w.-]+[/\\]|[\w.+-]+\.(whl|tar\.gz|zip)$")
_CONDA_BUILD = re.compile(r"@ file:.*(/work(/.*)?$|conda-bld|croot|feedstock_root)")
# These do not install on Linux, and `pip freeze` lists them without a platform marker.
_NOT_ON_LINUX = re.compile(
    r"pywin32|pypiwin32|pywinpty|wmi|windows-curses|pyreadline3?|triton-windows|torch-directml"
    r"|pyobjc.*|mlx.*|tensorflow-(intel|macos|metal)"
)


class Package(Entry):
    package: str
    brings: list[str] = []
    uses_hub: bool = False


def known_packages(root: Path) -> dict[str, Package]:
    return load_table(Package, "packages.yaml", root)


def name_of(requirement: str) -> str:
    found = _NAME.match(requirement)
    return canonicalize_name(found["name"]) if found else ""


class Dependencies:
    def __init__(self, root: Path, installed: LocalPackages, chosen: list[str]) -> None:
        """Start with the user's `chosen` requirements, which replace others of the same name."""
        self.packages, self.options = list(chosen), list[str]()
        self.own_packages: list[str] = []
        self.unresolved: list[str] = []
        self._root, self._installed = root, installed
        self._chosen = set(filter(None, map(name_of, chosen)))
        self._known = known_packages(root)
        self._known_names = {name_of(entry.package) for entry in self._known.values()}
        poetry = pyproject_table(root, "tool", "poetry").get("source", [])
        addresses = [str(source.get("url")) for source in poetry]
        self._unseen_indexes = [*installed.private_indexes, *private_hosts(addresses)]

    def add_imports(self, libraries: list[str]) -> None:
        """Add the package of each import, unless something else has named it."""
        for name in libraries:
            known = self._known[name].package if name in self._known else None
            requirement = self._installed.pins.get(name, known)
            named = set(map(name_of, self.packages))
            if requirement and name_of(requirement) not in named:
                self._add(requirement)
            elif not requirement and name_of(name) not in named:
                self.unresolved.append(name)

    def add_installations(self, commands: list[str]) -> None:
        """Add what a notebook's `%pip install` lines name."""
        for found in filter(None, map(_INSTALLATION.match, commands)):
            words, lines = iter(split_command(found[1])), list[str]()
            for word in words:
                takes_a_value = word in ("-r", "--requirement", "-e", *_WITH_VALUES)
                lines.append(f"{word} {next(words, '')}" if takes_a_value else word)
            # What follows a pipe is the shell's, and a variable's value is known only to the run.
            own = takewhile(lambda line: line[0] not in "|>&#" and line != "2>&1", lines)
            plain = (line for line in own if not re.search(r"[${]", line))
            self._add_lines(list(_lines_in("\n".join(plain), self._root, 0)))

    def add_requirements(self, file: Path) -> None:
        self._add_lines(list(_lines_of(file, 0)))

    def _add_lines(self, lines: list[str]) -> None:
        options = (line for line in lines if re.split(r"[\s=]", line)[0] in _OPTIONS_OF_UV)
        self.options += [option for option in options if not _OTHER_DEVICES.search(option)]
        has_extra_index = any(option.startswith("--extra-index-url") for option in self.options)
        if has_extra_index and FIRST_MATCH not in self.options:
            # Like pip, uv then goes on to PyPI if the extra index lacks a fitting version.
            self.options.append(FIRST_MATCH)
        for line in (line for line in lines if line[0] != "-"):
            if not _CONDA_BUILD.search(line):
                self._add(line)
            elif name_of(line) in self._known_names:
                self._add(name_of(line))

    def add_pyproject(self, requirements: list[str]) -> None:
        uv = pyproject_table(self._root, "tool", "uv")
        indexes = uv.get("index", [])
        self.options += [
            f"{'--index-url' if index.get('default') else '--extra-index-url'} {index['url']}"
            for index in indexes
            if not index.get("explicit") and not _OTHER_DEVICES.search(index["url"])
        ]
        self.options += [f"--extra-index-url {url}" for url in uv.get("extra-index-url", [])]
        self.options += [
            f"--{key} {uv[key]}" for key in ("index-url", "index-strategy") if key in uv
        ]
        sources = {name_of(name): source for name, source in uv.get("sources", {}).items()}
        for requirement in requirements:
            name = name_of(requirement)
            if name in sources and name not in self._chosen:
                self._add_from_source(requirement, sources[name], indexes)
            else:
                self._add(requirement)

    def _add_from_source(self, requirement: str, source: Any, indexes: list[Any]) -> None:
        source, name = source[0] if isinstance(source, list) else source, name_of(requirement)
        if "git" in source:
            revision = source.get("rev") or source.get("tag") or source.get("branch")
            self._add_address(requirement, f"git+{source['git']}", revision, source)
        elif "url" in source:
            self._add_address(requirement, source["url"], None, source)
        elif "path" in source:
            self.add_path(name, source["path"])
        elif "index" in source:
            urls = [index["url"] for index in indexes if index.get("name") == source["index"]]
            if not urls or private_hosts(urls):
                raise _refusal(name, f"the index {source['index']}", "Run `uv lock`, or name")
            self.packages.append(requirement)
        else:
            raise _refusal(name, "the uv workspace", "Name")

    def _add(self, requirement: str) -> None:
        name, (_, _, address) = name_of(requirement), requirement.partition("@")
        origin, is_known = self._installed.origins.get(name), name in self._known_names
        if name in self._chosen or (_NOT_ON_LINUX.fullmatch(name) and ";" not in requirement):
            return
        if _PATH.match(path := address.strip() if name else requirement):
            self.add_path(name or path, path)
        elif address or not name:
            self.packages.append(requirement)
        elif origin and not (is_known and "archive_info" in origin):
            self._add_as_installed(requirement, origin)
        elif self._unseen_indexes and not is_known:
            raise _refusal(name, f"PyPI or from {self._unseen_indexes[0]}", "Name")
        else:
            self.packages.append(requirement)

    def _add_as_installed(self, requirement: str, origin: Any) -> None:
        if origin["url"].startswith("file:"):
            self.add_path(name_of(requirement), origin["url"])
        elif vcs := origin.get("vcs_info"):
            address = f"{vcs['vcs']}+{origin['url']}"
            self._add_address(requirement, address, vcs["commit_id"], origin)
        else:
            self._add_address(requirement, origin["url"], None, origin)

    def _add_address(self, requirement: str, address: str, revision: Any, source: Any) -> None:
        named, (_, _, marker) = _NAME.match(requirement), requirement.partition(";")
        address += f"@{revision}" if revision else ""
        address += f"#subdirectory={source['subdirectory']}" if source.get("subdirectory") else ""
        address += f" ;{marker}" if marker else ""
        self.packages.append(f"{named and named[0]} @ {address}")

    def add_path(self, name: str, path: str) -> None:
        """Accept a folder within the project, which is uploaded and imported without installing."""
        path = re.sub(r"\[[^\]]*\]$|\s*;.*|#egg=.*", "", path)
        local = url2pathname(urlsplit(path).path) if path.startswith("file:") else path
        folder = (self._root / local).resolve()
        if not (folder.is_relative_to(self._root) and folder.is_dir()):
            raise _refusal(name, f"{local}, which is not sent", "Move it into the project, or name")
        if folder != self._root:
            self.own_packages.append(folder.relative_to(self._root).as_posix())


def _refusal(name: str, source: str, way_out: str) -> ProfineError:
    return ProfineError(
        f"{name} comes from {source}, and a package of that name on PyPI may be a stranger's. "
        f"{way_out} the package or its address in `pip` in [tool.profine.modal]."
    )


def _lines_of(file: Path, depth: int) -> Iterator[str]:
    """Yield the requirements and options in a requirements file and in those that it includes."""
    return _lines_in(read_text(file, str(file), "replace"), file.parent, depth)


def _lines_in(text: str, folder: Path, depth: int) -> Iterator[str]:
    for raw in re.sub(r"\\\r?\n", " ", text).splitlines():
        line = re.sub(r"(^|\s)#.*|\s--hash=\S+", "", raw).strip()
        if included := re.fullmatch(r"(?:-r|--requirement)[\s=]*(.+)", line):
            if depth < _MAX_INCLUDES:
                yield from _lines_of(folder / included[1], depth + 1)
        elif line and not line.startswith(("-c", "--constraint")):
            yield re.sub(r"^(-e|--editable)[\s=]*", "", line)
