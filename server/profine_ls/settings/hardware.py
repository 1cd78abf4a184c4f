"""Loads the hardware presets that a script can run on, and the known devices."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from profine_ls.errors import ProfineError
from profine_ls.records.profile import Precision
from profine_ls.settings.project import HOST_NAME
from profine_ls.settings.tables import Entry, load_table, matches

LOCAL, SSH, SLURM = "local", "ssh", "slurm"

_MAX_GPUS = 8


class Device(Entry):
    pattern: re.Pattern[str]
    tflops: dict[Precision, PositiveFloat] = {}
    dollars_per_hour: PositiveFloat | None = None


class Hardware(Entry):
    description: str
    runner: Literal["local", "modal", "ssh", "slurm"]
    host: str | None = Field(None, pattern=f"^{HOST_NAME}$")
    job: str | None = Field(None, pattern=r"^\d+$")  # This allocation of the user's is joined.
    gpu: str | None = None
    count: int = Field(1, ge=1, le=_MAX_GPUS)
    max_count: int = Field(_MAX_GPUS, ge=1, le=_MAX_GPUS)
    # This is the first release whose build on PyPI supports the GPU.
    min_torch: str | None = Field(None, pattern=r"^\d+\.\d+$")
    pattern: re.Pattern[str] | None = None
    memory_gb: PositiveFloat | None = None
    compute_capability: PositiveFloat | None = None
    tflops: dict[Precision, PositiveFloat] = {}
    dollars_per_hour: PositiveFloat | None = None
    dollars_per_core_hour: NonNegativeFloat = 0
    dollars_per_gib_hour: NonNegativeFloat = 0
    priced: str | None = None
    rate_key: str | None = None

    @model_validator(mode="after")
    def _has_a_price(self) -> Self:
        if self.runner == "modal" and not (self.gpu and self.dollars_per_hour):
            raise ValueError("a Modal preset needs gpu and dollars_per_hour")
        if self.runner == SSH and not self.host:
            raise ValueError("an SSH preset needs a host")
        return self


def is_host_name(text: str) -> bool:
    return re.fullmatch(HOST_NAME, text) is not None


def all_hardware(root: Path) -> dict[str, Hardware]:
    return load_table(Hardware, "hardware.yaml", root)


def find_hardware(root: Path, name: str) -> Hardware:
    presets = all_hardware(root)
    count, _, kind = name.partition("x_")
    if name in presets:
        return presets[name]
    runner, _, where = name.partition(":")
    if runner == SSH and is_host_name(where):
        return Hardware(description=f"{where}, through SSH", runner="ssh", host=where)
    if runner == SLURM and (not where or (where.isascii() and where.isdigit())):
        described = f"Your Slurm job {where}" if where else "An allocation from Slurm"
        return Hardware(description=described, runner="slurm", job=where or None)
    if f"1x_{kind}" in presets and count in map(str, range(2, _MAX_GPUS + 1)):
        preset = presets[f"1x_{kind}"]
        if int(count) > preset.max_count:
            raise ProfineError(
                f"Modal has at most {preset.max_count} of the {preset.gpu} in one machine."
            )
        return preset.model_copy(update={"count": int(count)})
    choices = f"{', '.join(presets)}; or up to {_MAX_GPUS} GPUs, as in 4x_h100"
    choices += "; or ssh:HOST, slurm or slurm:JOB"
    raise ProfineError(f"Unknown hardware {name!r}. Choose from: {choices}.")


def find_device(root: Path, name: str | None) -> Device | None:
    devices = list(load_table(Device, "devices.yaml", root, own_first=True).values())
    for preset in load_table(Hardware, "hardware.yaml", root, own_first=True).values():
        if preset.pattern is not None:
            devices.append(Device(**preset.model_dump(include=set(Device.model_fields))))
    return next((device for device in devices if matches(device.pattern, name or "")), None)
