"""Lists the packages of the local training environment, if there is one, and their sources."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name

from profine_ls.errors import ProfineError
from profine_ls.runners.interpreter import ask_python, find_interpreter
from profine_ls.settings.project import RunSettings

_PUBLIC_INDEXES = ("pypi.org", "download.pytorch.org", "pypi.nvidia.com", "pypi.ngc.nvidia.com")
_INSPECT = """
import configparser, json, os, sys
from importlib import metadata
owners = getattr(metadata, "packages_distributions", dict)()
def owner_of(name):
    top = name.split(".")[0]
    if "." not in name:
        return owners[top][0] if top in owners else None
    # Several packages share a namespace such as `google`, so their files tell.
    start = name.replace(".", "/")
    files = ((p, str(file)) for p in owners.get(top, []) for file in metadata.files(p) or [])
    return next((package for package, file in files if file.startswith(start)), None)
found = {name: owner for name in sys.argv[1:] if (owner := owner_of(name))}
versions = {d.metadata["Name"]: d.version for d in reversed(list(metadata.distributions()))}
pins = {name: f"{package}=={versions[package]}" for name, package in found.items()}
origins = {
    d.metadata["Name"]: json.loads(d.read_text("direct_url.json"))
    for d in metadata.distributions()
    if d.read_text("direct_url.json") and "conda" not in (d.read_text("INSTALLER") or "")
}
pip = configparser.RawConfigParser(strict=False)
files = ["/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf", "~/pip/pip.ini"]
files += [os.path.join(sys.prefix, "pip.conf"), os.environ.get("PIP_CONFIG_FILE", "")]
pip.read(map(os.path.expanduser, files))
indexes = [pip.get(section, "extra-index-url", fallback="") for section in pip.sections()]
names = "PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX"
indexes += [os.environ.get(name, "") for name in names]
print(json.dumps(["%d.%d" % sys.version_info[:2], pins, origins, " ".join(indexes).split()]))
"""


@dataclass(frozen=True)
class LocalPackages:
    python: str | None = None
    pins: dict[str, str] = field(default_factory=dict)  # The keys are import names.
    origins: dict[str, Any] = field(default_factory=dict)  # These are direct URLs (PEP 610).
    private_indexes: list[str] = field(default_factory=list)  # Pip or uv also asks these hosts.


def installed_here(root: Path, settings: RunSettings, libraries: list[str]) -> LocalPackages:
    try:
        command = find_interpreter(root, settings)
        if len(command) > 1:
            return LocalPackages()
        answer = ask_python([*command, "-I"], _INSPECT, libraries).stdout
        python, pins, origins, indexes = json.loads(answer)
    except (ProfineError, ValueError):
        return LocalPackages()
    by_name: dict[str, Any] = {canonicalize_name(name): origin for name, origin in origins.items()}
    return LocalPackages(python, pins, by_name, private_hosts(indexes))


def private_hosts(addresses: list[str]) -> list[str]:
    hosts = (urlsplit(address[address.find("http") :]).hostname for address in addresses)
    return [host for host in hosts if host and host not in _PUBLIC_INDEXES]
