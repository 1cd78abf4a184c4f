"""The description of a stored run."""

from datetime import UTC, datetime
from importlib.metadata import version
from typing import Literal

from pydantic import Field

from profine_ls.probe.wire.results import Environment
from profine_ls.records.base import Record

RunKind = Literal["profile", "benchmark", "import", "timing", "module", "sweep"]

# The kinds that tell about the lines of a training script, and those that hold its versions.
PROFILE_KINDS: tuple[RunKind, ...] = ("profile", "import")
SCRIPT_KINDS: tuple[RunKind, ...] = (*PROFILE_KINDS, "benchmark")


class RunRecord(Record):
    id: str
    kind: RunKind
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    script: str | None  # None for a target, which is nobody's entry script
    arguments: list[str]
    hardware: str | None
    environment: Environment
    profine_version: str = Field(default_factory=lambda: version("profine-ls"))
    files: list[str] = []  # the snapshot, under source/
    configuration: list[str] = []  # files that the script read, also under source/
    target: str | None = None  # such as model.py:Attention
    conditions: str | None = None  # a digest of the settings and the machine


class Judgement(Record):
    """What a benchmark found of its candidate, as far as later baselines depend on it."""

    outcome: Literal["proven", "rejected"]
    baseline_run: str | None  # a stored run with the baseline's code
    marks: list[str]  # digests of the lines that the edit made
    offered: list[str]  # proven files that the user did not have yet, under proven/


class Acceptances(Record):
    """The runs whose code the user has made a baseline, and when."""

    runs: dict[str, datetime]
