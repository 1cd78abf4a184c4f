"""Works out what a machine costs, and how long a spending cap lets it run."""

import math
from collections.abc import Mapping

from profine_ls.errors import ProfineError
from profine_ls.records.cloud import Price, Quote
from profine_ls.settings.hardware import Hardware
from profine_ls.settings.project import DEFAULT_TIMEOUT_S, RunSettings

_CORES_PER_GPU, _GIB_PER_GPU = 8.0, 32.0
_START_S = 60.0
# Without a cap of the user's, a run may take this many times as long as expected.
_DEFAULT_CAP_FACTOR = 4
_MAX_LIFETIME_S = 24 * 3600


def resources(preset: Hardware, settings: RunSettings) -> tuple[float, float]:
    """Return the cores and the GiB of host memory to ask for."""
    wishes = settings.modal
    return (
        wishes.cores or _CORES_PER_GPU * preset.count,
        wishes.memory_gib or _GIB_PER_GPU * preset.count,
    )


def price_of(preset: Hardware, settings: RunSettings, live: Mapping[str, float]) -> Price:
    cores, gib = resources(preset, settings)
    return Price(
        gpu=preset.count * live.get(preset.rate_key or "", preset.dollars_per_hour or 0.0),
        cpu=cores * live.get("cpu_hour_cost_sandbox", preset.dollars_per_core_hour),
        memory=gib * live.get("mem_gib_hour_cost_sandbox", preset.dollars_per_gib_hour),
        source="Modal's live rates"
        if preset.rate_key in live
        else f"list prices of {preset.priced}",
    )


def quote(
    hardware: str, price: Price, settings: RunSettings, work_s: float, machines: int = 1
) -> Quote:
    seconds = _START_S + work_s + (settings.modal.warm_seconds if settings.warmstart else 0)
    dollars = machines * price.of(seconds)
    # A run that may take long, by the user's own word, must not meet the cap before its timeout.
    allowed_s = settings.timeout or (DEFAULT_TIMEOUT_S if settings.whole_run else 0.0)
    usual_cap = max(_DEFAULT_CAP_FACTOR * dollars, machines * price.of(seconds + allowed_s))
    cap = settings.max_cost or math.ceil(usual_cap)
    return Quote(
        hardware=hardware,
        price=price,
        machines=machines,
        seconds=seconds,
        dollars=min(dollars, cap),
        cap_dollars=cap,
    )


def lifetime_s(agreed: Quote) -> float:
    """Return how long each machine may run, so that together they stay within the cap."""
    seconds = 3600 * agreed.cap_dollars / agreed.machines / agreed.price.per_hour
    if seconds < 1:
        raise ProfineError(
            f"The cap of ${agreed.cap_dollars:g} pays for less than a second. Raise --max-cost."
        )
    return min(seconds, _MAX_LIFETIME_S)
