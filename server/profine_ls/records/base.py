"""What all records share."""

from enum import StrEnum
from functools import cache
from typing import Annotated, Any, TypeVar

from packaging.version import InvalidVersion, Version
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from profine_ls.errors import ProfineError
from profine_ls.source.text import CellLine, FileLine, SourceFile, place_name

SCHEMA_VERSION = 1


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Record(Model):
    schema_version: int = SCHEMA_VERSION


class ScriptRecord(Record):
    script: str | None
    # This is relative to the output folder, so that the two can move together.
    project_root: str


_InNotebooks = Annotated[int | None, Field(exclude_if=lambda number: number is None)]


class Location(Model):
    file: str
    line: int  # In a notebook, this is a line of the script that its cells make.
    cell: _InNotebooks = None
    cell_line: _InNotebooks = None

    @staticmethod
    def at(source: SourceFile, line: int) -> "Location":
        cell, cell_line = source.cell_line(line) or (None, None)
        return Location(file=source.path, line=line, cell=cell, cell_line=cell_line)

    @property
    def key(self) -> FileLine:
        return self.file, self.line

    def __str__(self) -> str:
        in_cell = CellLine(self.cell, self.cell_line) if self.cell and self.cell_line else None
        return place_name(self.file, self.line, in_cell)


class EditClass(StrEnum):
    """An edit's class says how far it may change the numerical results, from least to most."""

    EXACT = "exact"
    REORDERED = "reordered_arithmetic"
    REDUCED_PRECISION = "reduced_precision"
    CHANGES_TRAINING = "changes_training"

    @classmethod
    def loosest(cls, *classes: "EditClass") -> "EditClass":
        return max(classes, key=list(cls).index, default=cls.EXACT)


T = TypeVar("T")
ModelT = TypeVar("ModelT", bound=Model)
RecordT = TypeVar("RecordT", bound=Record)


def load_record(kind: type[RecordT], data: bytes, name: str) -> RecordT:
    try:
        if Record.model_validate_json(data).schema_version > SCHEMA_VERSION:
            raise ProfineError("A newer Profine wrote this record. Upgrade to read it.", name)
        return kind.model_validate_json(data)
    except ValidationError as error:
        raise ProfineError(f"The record is damaged: {describe_invalid(error)}", name) from error


def parse_result(kind: type[T], data: bytes) -> T:
    """Parse one of the probe's results, and validate it against its type hints."""
    result: T = _adapter(kind).validate_json(data)  # type: ignore[arg-type]
    return result


def dump_result(result: object) -> bytes:
    return _adapter(type(result)).dump_json(result)  # type: ignore[arg-type]


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def validated(
    kind: type[ModelT],
    values: object,
    message: str = "Invalid setting {}.",
    file: str | None = None,
) -> ModelT:
    try:
        return kind.model_validate(values)
    except ValidationError as error:  # Its own text may quote a secret.
        raise ProfineError(message.format(describe_invalid(error)), file) from None


def describe_invalid(error: ValidationError) -> str:
    first = error.errors()[0]
    key = ".".join(str(part) for part in first["loc"])
    problem = "unknown key" if first["type"] == "extra_forbidden" else first["msg"]
    return f"{key}: {problem}" if key else problem


def release_of(version: str) -> tuple[int, ...]:
    """Return a version's major and minor number, also for a nightly or a vendor's build."""
    try:
        return Version(version).release[:2]
    except InvalidVersion:
        return ()
