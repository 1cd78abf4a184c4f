"""Reads `[tool.profine]` from the project's pyproject.toml."""

import posixpath
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

from profine_ls.probe.wire.jobs import Detail
from profine_ls.records.base import Model, validated
from profine_ls.settings.files import pyproject_table

DEFAULT_OUTPUT = "profine_output"
DEFAULT_TIMEOUT_S = 900.0
MIN_TIMED_STEPS = 2
HOST_NAME = r"\w[\w.@:-]*"  # It cannot be taken for an option of ssh.
_TABLES = ("modal", "ssh", "slurm")


def _within_the_project(path: str) -> str:
    normal = posixpath.normpath(path)
    if normal == "." or normal.split("/")[0] in ("", ".."):
        raise ValueError("must be a folder within the project")
    return normal


class ModalSettings(Model):
    """Holds the settings of `[tool.profine.modal]`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    image: str | None = None
    python: str | None = Field(None, pattern=r"^3\.\d+$")
    pip: list[str] = []
    apt: list[str] = []
    secrets: list[str] = []
    build_secrets: list[str] = []  # Packages are installed with these, and no run has them.
    image_secret: str | None = None  # It logs in to the registry of `image`.
    variables: list[str] = []  # These environment variables are sent too.
    volumes: dict[Annotated[str, Field(pattern="^/.")], str] = {}  # The keys are mount points.
    include: list[str] = []  # Files that match these are sent even if they are ignored.
    data: list[Annotated[str, AfterValidator(_within_the_project)]] = []
    max_upload_mb: PositiveFloat = 200
    cores: PositiveFloat | None = None
    memory_gib: PositiveFloat | None = None
    confirm_above: float = Field(2, ge=0)  # This is in dollars.
    warm_seconds: int = Field(300, ge=10, le=3600)


class HostSettings(Model):
    """Holds the settings of `[tool.profine.ssh]`. Paths are those of the far side."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    folder: str | None = Field(None, min_length=1)
    python: str | None = Field(None, min_length=1)
    setup: list[str] = []  # These lines of the shell come before the Python starts.
    patience: float = Field(45, ge=5)  # The link is lost after this many seconds of silence.


class SlurmSettings(HostSettings):
    """Holds the settings of `[tool.profine.slurm]`. GPUs, cores and memory are for each node."""

    host: str | None = Field(None, pattern=f"^{HOST_NAME}$")  # The login node is behind SSH.
    partition: str | None = None
    account: str | None = None
    nodes: PositiveInt = 1
    gpus: str = Field("1", pattern=r"^([\w.-]+:)?\d{1,3}$")
    cpus: PositiveInt | None = None
    memory: str | None = None
    time: str | None = None
    options: list[Annotated[str, Field(pattern="^-")]] = []  # salloc gets these too.
    scratch: str = "~/.profine"  # On several nodes, the runs' files are in this shared folder.


class RunSettings(Model):
    """Says how to run a script. None leaves the choice to a lower level, or to Profine."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    args: list[str] | None = None
    env: dict[str, str] = {}
    local_env: dict[str, str] = {}  # These come from an editor's envFile, and stay on this machine.
    cwd: str | None = None  # This is relative to the project root.
    python: str | None = None
    preferred_python: str | None = None  # An editor's choice is used only if it has torch.
    launcher: str | None = None  # An example is `torchrun --nproc-per-node 2`.
    module: bool | None = None  # If true, the script is run with `python -m`.
    step_line: str | None = Field(None, pattern=r"^(.+:)?\d{1,9}$")
    trace_ranks: list[NonNegativeInt] | None = Field(None, min_length=1)
    dollars_per_hour: float | None = Field(None, ge=0)
    total_steps: int | None = Field(None, ge=1)  # The whole training takes this many.
    hardware: str | None = None
    steps: int | None = Field(None, ge=MIN_TIMED_STEPS + 1, le=1_000_000)
    warmup: int | None = Field(None, ge=0, le=1_000_000)
    # These steps come before those that `steps` counts.
    wait: int | None = Field(None, ge=0, le=1_000_000)
    trace_steps: int | None = Field(None, ge=1, le=1000)
    detail: Detail | None = None
    whole_run: bool | None = None
    nvtx: bool | None = None
    xla_trace: bool | PositiveInt | None = None  # A port number is accepted, and means true.
    timeout: float | None = Field(None, gt=0)
    shared_folders: list[str] | None = None  # A run really writes there until it begins to train.
    allow_writes: list[str] | None = None  # Every run really writes to these folders, at any time.
    allow_hosts: list[str] | None = None  # Every run may send to these.
    read_in_place: list[str] | None = None  # These are not copied where the kernel has no guard.
    warmstart: bool | None = None
    max_cost: PositiveFloat | None = None  # One command may spend this many dollars.
    modal: ModalSettings = ModalSettings()
    ssh: HostSettings = HostSettings()
    slurm: SlurmSettings = SlurmSettings()

    def overridden_by(self, other: "RunSettings") -> "RunSettings":
        values = {
            name: getattr(self if getattr(other, name) is None else other, name)
            for name in RunSettings.model_fields
        }
        for table in _TABLES:
            own, others = (getattr(s, table).model_dump(exclude_unset=True) for s in (self, other))
            values[table] = own | others
        values["env"] = {**self.env, **other.env}
        values["local_env"] = {**self.local_env, **other.local_env}
        return RunSettings(**values)


class ProjectSettings(RunSettings):
    select: list[str] | None = None
    ignore: list[str] = []
    keep_runs: int = Field(20, ge=2)
    scripts: dict[str, RunSettings] = {}

    def for_script(self, script: str) -> RunSettings:
        by_path = {posixpath.normpath(path): own for path, own in self.scripts.items()}
        return self.overridden_by(by_path.get(script, RunSettings()))


def run_settings(**values: object) -> RunSettings:
    """Validate the settings that come from flags or from an editor."""
    return validated(RunSettings, values)


def load_settings(root: Path) -> ProjectSettings:
    own = pyproject_table(root, "tool", "profine")
    return validated(ProjectSettings, own, "[tool.profine] {}", "pyproject.toml")
