"""Defines what the user asks of a search."""

from typing import Literal

from pydantic import ConfigDict, Field

from profine_ls.records.base import Model

# A machine is rented before the script's pace is known, and so by default for this long.
_RENTED_S = 600.0


class SearchOptions(Model):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    budget: float | None = Field(None, ge=0)  # It is in seconds. With None, it follows the script.
    goal: Literal["speed", "memory"] = "speed"
    full_precision: bool = False
    allow_training_changes: bool = False
    parallel: int = Field(1, ge=1, le=8)  # This many machines screen candidates.

    @property
    def priced_s(self) -> float:
        return _RENTED_S if self.budget is None else self.budget
