"""Holds the settings of a sweep: what it varies, and when it stops."""

from dataclasses import asdict
from typing import get_args

from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt

from profine_ls.errors import ProfineError
from profine_ls.probe.wire.jobs import Runtime, StoppingRules
from profine_ls.records.base import Model, validated

RUNTIMES: tuple[Runtime, ...] = get_args(Runtime)
USUAL_RUNTIMES: tuple[Runtime, ...] = (
    "eager",
    "autocast",
    "compile",
    "torchscript",
    "export",
    "onnx",
    "tensorrt",
)
MAX_VALUES = 64


class SweepSettings(Model):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    runtimes: list[Runtime] | None = Field(None, min_length=1)
    batch_sizes: list[PositiveInt] | None = Field(None, min_length=1, max_length=MAX_VALUES)
    max_batch_size: int = Field(4096, ge=1, le=1 << 30)
    argument: str | None = Field(None, min_length=1)
    values: list[str] | None = Field(None, min_length=1, max_length=MAX_VALUES)
    rtol: PositiveFloat | None = None
    rules: StoppingRules = StoppingRules()


def sweep_settings(**values: object) -> SweepSettings:
    """Validate a sweep's flags, in which None stands for the default."""
    given = {name: value for name, value in values.items() if value is not None}
    own = {name: given.pop(name) for name in asdict(StoppingRules()) if name in given}
    settings = validated(SweepSettings, {**given, "rules": own})
    rules = settings.rules
    if rules.max_trials < max(rules.min_trials, rules.stabilization_windows):
        message = "--max-trials must be at least --min-trials and --stabilization-windows."
        raise ProfineError(message)
    return settings
