"""The description of a stored run."""

from datetime import datetime
from typing import Literal

from profine_ls.records.base import Record
from profine_ls.records.probe import Environment

RunKind = Literal["profile", "benchmark", "import"]


class RunRecord(Record):
    id: str
    kind: RunKind
    created: datetime
    script: str | None
    arguments: list[str]
    hardware: str | None
    environment: Environment
    profine_version: str
    files: list[str]  # the snapshot, under source/
