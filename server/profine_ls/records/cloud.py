"""What a run on rented hardware sends, costs and leaves behind."""

import re
from datetime import datetime

from profine_ls.records.base import Model, Record, ScriptRecord
from profine_ls.records.profile import StepTime


class Price(Model):
    """Prices are in dollars an hour for one machine."""

    gpu: float
    cpu: float
    memory: float
    source: str

    @property
    def per_hour(self) -> float:
        return self.gpu + self.cpu + self.memory

    def of(self, seconds: float) -> float:
        return self.per_hour * seconds / 3600


class Quote(Model):
    hardware: str
    price: Price
    machines: int
    seconds: float  # This is the expected time on each machine.
    dollars: float
    cap_dollars: float


class ImageRecipe(Model):
    python: str
    base: str | None  # This names an image in a registry.
    apt: list[str]
    source: str  # This says where the packages come from.
    packages: list[str]  # These are in addition to those of a uv.lock.
    pip_options: list[str] = []
    own_packages: list[str] = []  # These project folders go on the import path instead.
    sync_options: list[str] = []  # `uv sync` gets these.
    locked_torch: list[str] = []  # It installs one of these versions.
    uses_hub: bool = False  # A library may download from Hugging Face.
    imports: list[str] = []  # These are tried in the image before a GPU is rented.
    unresolved: list[str] = []  # No package is known for these imports.

    def without_passwords(self) -> "ImageRecipe":
        return self.model_validate_json(re.sub(r'://[^/@"\s]+@', "://***@", self.model_dump_json()))


class SentFile(Model):
    path: str
    size: int


class DryRun(ScriptRecord):
    quotes: list[Quote]
    image: ImageRecipe
    files: list[SentFile]
    data: list[SentFile]  # These are sent to a Volume, once.
    withheld: list[str]  # These files look like secrets.
    variables: list[str] = []  # These are the names of the variables that are sent.


class HardwareRow(Model):
    hardware: str
    device_name: str | None = None
    step_ms: StepTime | None = None
    dollars_per_1000_steps: float | None = None
    cheapest: bool = False
    fastest: bool = False
    run_id: str | None = None
    error: str | None = None


class HardwareComparison(ScriptRecord):
    rows: list[HardwareRow]


class SandboxInfo(Model):
    id: str
    hardware: str | None
    project: str | None
    ends_by: datetime | None


class SandboxList(Record):
    sandboxes: list[SandboxInfo]
    stopped: bool
