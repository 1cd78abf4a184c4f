"""Defines what the user asks of a search."""

from typing import Literal

from pydantic import ConfigDict, Field

from profine_ls.records.base import Model

DEFAULT_BUDGET_S = 600.0


class SearchOptions(Model):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    budget: float = Field(DEFAULT_BUDGET_S, ge=0)  # The budget is in seconds.
    goal: Literal["speed", "memory"] = "speed"
    full_precision: bool = False
    allow_training_changes: bool = False
    parallel: int = Field(1, ge=1, le=8)  # This many machines screen candidates.
