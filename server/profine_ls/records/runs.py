"""The description of a stored run."""

from datetime import UTC, datetime
from importlib.metadata import version
from typing import Literal

from pydantic import Field

from profine_ls.probe.wire.results import Environment
from profine_ls.records.base import Record

RunKind = Literal["profile", "benchmark", "import", "timing", "module", "sweep", "watch"]

# The first kinds measure the lines of a training script, and the second hold its versions.
PROFILE_KINDS: tuple[RunKind, ...] = ("profile", "import")
SCRIPT_KINDS: tuple[RunKind, ...] = (*PROFILE_KINDS, "benchmark")


class RunRecord(Record):
    id: str
    kind: RunKind
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    script: str | None  # This is None for a target, which is not an entry script.
    arguments: list[str]
    hardware: str | None
    environment: Environment
    profine_version: str = Field(default_factory=lambda: version("profine-ls"))
    files: list[str] = []  # These make up the snapshot under source/.
    configuration: list[str] = []  # The script read these files, which are under source/ too.
    target: str | None = None  # An example is model.py:Attention.
    conditions: str | None = None  # This is a digest of the settings and the machine.


class Judgement(Record):
    """This holds what a benchmark found of its candidate, for choosing later baselines."""

    outcome: Literal["proven", "rejected"]
    baseline_run: str | None  # This stored run has the baseline's code.
    marks: list[str]  # These are digests of the lines that the edit made.
    offered: list[str]  # The user did not yet have these files, which are under proven/.


class Acceptances(Record):
    """This lists the runs whose code the user has made a baseline, and when."""

    runs: dict[str, datetime]
