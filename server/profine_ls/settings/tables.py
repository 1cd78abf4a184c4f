"""The YAML tables: Profine's own, extended or overridden by a project's `profine_config/`."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, TypeVar

import yaml
from pydantic import ConfigDict, PositiveFloat, ValidationError

from profine_ls.errors import ProfineError
from profine_ls.records.base import EditClass, Model, describe_invalid
from profine_ls.records.profile import Bound, Precision

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the tables inside the package; a checkout holds them at its top.
_BUILT_IN = (
    _PACKAGE / "config" if (_PACKAGE / "config").is_dir() else _PACKAGE.parents[1] / "config"
)


class Entry(Model):
    model_config = ConfigDict(extra="forbid")


class Optimization(Entry):
    title: str
    explanation: str
    edit_class: EditClass
    needs_gpu: bool = False
    min_torch_on_cpu: tuple[int, int] | None = None


class Hardware(Entry):
    description: str
    runner: Literal["local"]


class Extractor(Entry):
    component: Literal["optimizers", "loaders", "precision", "distributed", "compilation", "models"]
    calls: list[str]


class KernelCategory(Entry):
    bound: Bound
    patterns: list[re.Pattern[str]]


class Device(Entry):
    pattern: re.Pattern[str]
    tflops: dict[Precision, PositiveFloat] = {}
    dollars_per_hour: PositiveFloat | None = None


EntryT = TypeVar("EntryT", bound=Entry)


def load_catalog(root: Path) -> dict[str, Optimization]:
    return _load(Optimization, "catalog.yaml", root)


def load_hardware(root: Path) -> dict[str, Hardware]:
    return _load(Hardware, "hardware.yaml", root)


def load_extractors(root: Path) -> dict[str, Extractor]:
    return _load(Extractor, "extractors.yaml", root)


def load_kernel_categories(root: Path) -> dict[str, KernelCategory]:
    return _load(KernelCategory, "kernels.yaml", root, own_first=True)


def find_device(root: Path, name: str | None) -> Device | None:
    devices = _load(Device, "devices.yaml", root, own_first=True).values()
    return next((device for device in devices if matches(device.pattern, name or "")), None)


def matches(pattern: re.Pattern[str], name: str) -> bool:
    return re.search(pattern.pattern, name, re.IGNORECASE) is not None


def _load(kind: type[EntryT], name: str, root: Path, own_first: bool = False) -> dict[str, EntryT]:
    fields: dict[str, dict[str, Any]] = {}
    entries = {}
    for path in (_BUILT_IN / name, root / "profine_config" / name):
        if not path.is_file():
            continue
        for key, given in _parse(path.read_bytes(), str(path)).items():
            fields[key] = {**fields.get(key, {}), **given}
            try:
                entries[key] = kind.model_validate(fields[key])
            except ValidationError as error:
                raise ProfineError(f"{key}.{describe_invalid(error)}", str(path)) from error
    if not own_first:
        return entries
    built_in = _parse((_BUILT_IN / name).read_bytes(), str(_BUILT_IN / name))
    return dict(sorted(entries.items(), key=lambda item: item[0] in built_in))


@lru_cache(maxsize=32)
def _parse(data: bytes, name: str) -> dict[str, dict[str, Any]]:
    try:
        table = yaml.safe_load(data) or {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise ProfineError(f"Invalid YAML: {error.problem}", name, line) from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ProfineError(f"Invalid YAML: {error}", name) from error
    if not isinstance(table, dict) or not all(isinstance(row, dict) for row in table.values()):
        raise ProfineError("Expected entries of the form `id: {key: value}`.", name)
    return {str(key): row for key, row in table.items()}
