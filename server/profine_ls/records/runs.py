"""The description of a stored run."""

from datetime import datetime
from typing import Literal

from profine_ls.records.base import Record
from profine_ls.records.probe import Environment

RunKind = Literal["profile", "benchmark", "import", "timing", "module", "sweep"]

# The kinds that tell about the lines of a training script, and those that hold its versions.
PROFILE_KINDS: tuple[RunKind, ...] = ("profile", "import")
SCRIPT_KINDS: tuple[RunKind, ...] = (*PROFILE_KINDS, "benchmark")


class RunRecord(Record):
    id: str
    kind: RunKind
    created: datetime
    script: str | None  # None for a target, which is nobody's entry script
    arguments: list[str]
    hardware: str | None
    environment: Environment
    profine_version: str
    files: list[str]  # the snapshot, under source/
    target: str | None = None  # such as model.py:Attention
