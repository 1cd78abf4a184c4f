"""Loads Profine's YAML tables, which a project's `profine_config/` can extend or override."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, TypeVar

import yaml
from pydantic import ConfigDict, ValidationError

from profine_ls.errors import ProfineError
from profine_ls.probe.wire.training import ModeName
from profine_ls.records.analysis import Level
from profine_ls.records.base import EditClass, Model, describe_invalid
from profine_ls.records.profile import Bound
from profine_ls.settings.files import parse_yaml

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the tables inside the package; a checkout holds them at its top.
_SHIPPED = _PACKAGE if (_PACKAGE / "config").is_dir() else _PACKAGE.parents[1]
_BUILT_IN = _SHIPPED / "config"

PROMPTS = _BUILT_IN / "prompts"
RULES_PAGE = _SHIPPED / "docs" / "rules.md"


class Entry(Model):
    model_config = ConfigDict(extra="forbid")


RuleKind = Literal["lint", "switch", "step", "transformation"]
GpuKind = Literal["cuda", "ampere"]
OptionValue = bool | int | str | None


class FrameworkOption(Entry):
    framework: Literal["lightning", "transformers", "accelerate"]
    option: str
    off_values: list[OptionValue] = [False]
    on_value: OptionValue = True
    only_on: GpuKind | None = None  # In code, the value is set only on such a GPU.
    unless: dict[str, OptionValue] = {}  # It is left alone if another option has this value.
    also: dict[str, str] = {}  # These arguments are added with it, as code.


class Optimization(Entry):
    kind: RuleKind = "lint"
    title: str
    explanation: str
    edit_class: EditClass = EditClass.CHANGES_TRAINING
    level: Level = "warning"
    example: str = ""  # This is written as a diff.
    limits: str = ""  # This says when the rule stays quiet, or has no fix.
    advice_only: bool = False
    goals: list[Literal["speed", "memory"]] = ["speed"]
    relieves: list[Bound] = []  # A switch for the whole step can reduce these kinds of time.
    turns_off: ModeName | None = None  # The measured cost of this mode ranks the rule instead.
    group: str | None = None  # Entries of the same group exclude each other.
    prerequisites: list[str] = []  # These rules are applied first, where they find anything.
    startup_s: float = 0  # It compiles for about this long.
    may_outdo_others: bool = False  # If true, the search judges the earlier edits again.
    needs_gpu: bool = False
    verified_on_gpu: bool = False
    min_compute_capability: float | None = None
    min_torch: tuple[int, int] | None = None
    min_torch_on_cpu: tuple[int, int] | None = None
    needs_tool: Literal["bitsandbytes", "flash_attn", "compiler"] | None = None
    options: list[FrameworkOption] = []  # The first that a run shows to be off is turned on.
    turned_on_by: list[str] = []  # These are attributes, imports and keywords of the libraries.
    hint: str | None = None  # Before a profile, the hint calls it this if no code turns it on.
    applies_to: list[str] = []  # The hint then needs a use of one of these.
    is_main: bool = False  # Users are always told why it was not tried.
    calls: list[str] = []  # A project's own entry is shown at calls of these dotted names.

    @property
    def needed_tool(self) -> str | None:
        return "a C++ compiler" if self.needs_tool == "compiler" else self.needs_tool

    def excludes(self, other: "Optimization") -> bool:
        return self.group is not None and self.group == other.group and self != other


class Extractor(Entry):
    component: Literal["optimizers", "loaders", "precision", "distributed", "compilation", "models"]
    calls: list[str]


class KernelCategory(Entry):
    bound: Bound
    patterns: list[re.Pattern[str]]


EntryT = TypeVar("EntryT", bound=Entry)


def load_catalog(root: Path) -> dict[str, Optimization]:
    catalog = load_table(Optimization, "catalog.yaml", root)
    for name, entry in catalog.items():
        for unknown in set(entry.prerequisites) - catalog.keys():
            message = f"{name}.prerequisites: there is no rule {unknown!r}"
            raise ProfineError(message, str(root / "profine_config" / "catalog.yaml"))
    return catalog


def load_template(name: str) -> str:
    """Return the text of a helper file that an edit adds to the user's project."""
    return (_BUILT_IN / "templates" / name).read_text("utf-8")


def load_extractors(root: Path) -> dict[str, Extractor]:
    return load_table(Extractor, "extractors.yaml", root)


def load_kernel_categories(root: Path) -> dict[str, KernelCategory]:
    return load_table(KernelCategory, "kernels.yaml", root, own_first=True)


def matches(pattern: re.Pattern[str], name: str) -> bool:
    return re.search(pattern.pattern, name, re.IGNORECASE) is not None


def load_table(
    kind: type[EntryT], name: str, root: Path, own_first: bool = False
) -> dict[str, EntryT]:
    paths = (_BUILT_IN / name, root / "profine_config" / name)
    files = tuple((str(path), path.read_bytes()) for path in paths if path.is_file())
    return dict(_entries(kind, files, own_first))


@lru_cache(maxsize=32)
def _entries(kind: Any, files: tuple[tuple[str, bytes], ...], own_first: bool) -> dict[str, Any]:
    fields: dict[str, dict[str, Any]] = {}
    entries = {}
    tables = {path: _parse(data, path) for path, data in files}
    for path, table in tables.items():
        for key, given in table.items():
            fields[key] = {**fields.get(key, {}), **given}
            try:
                entries[key] = kind.model_validate(fields[key])
            except ValidationError as error:
                raise ProfineError(f"{key}.{describe_invalid(error)}", path) from error
    if not own_first:
        return entries
    built_in = tables[files[0][0]]
    return dict(sorted(entries.items(), key=lambda item: item[0] in built_in))


def _parse(data: bytes, name: str) -> dict[str, dict[str, Any]]:
    # The C parser is much faster, but deep nesting in a user's file would crash it.
    is_ours = name.startswith(str(_BUILT_IN)) and yaml.__with_libyaml__
    table = parse_yaml(data, name, yaml.CSafeLoader if is_ours else yaml.SafeLoader) or {}
    if not isinstance(table, dict) or not all(isinstance(row, dict) for row in table.values()):
        raise ProfineError("Expected entries of the form `id: {key: value}`.", name)
    return {str(key): row for key, row in table.items()}
