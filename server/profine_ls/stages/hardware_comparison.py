"""Profiles one script on several hardware presets."""

from collections.abc import Callable
from dataclasses import replace

from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.measure.launching import machines
from profine_ls.measure.profiles.profiling import EXPECTED_S
from profine_ls.records.cloud import HardwareComparison, HardwareRow
from profine_ls.records.profile import ProfileRecord
from profine_ls.settings.project import RunSettings

Measure = Callable[[Context, RunSettings], ProfileRecord]


def compare_hardware(
    context: Context, script: str, overrides: RunSettings, measure: Measure
) -> HardwareComparison:
    """Profile the script on each preset. One that fails becomes a row with its reason."""
    settings = context.settings.for_script(script).overridden_by(overrides)
    quotes = machines.quotes_for(context, settings, EXPECTED_S)
    if quotes:
        machines.agree(context, settings, quotes)
    caps = {quote.hardware: quote.cap_dollars for quote in quotes}
    agreed = replace(context, is_price_agreed=True)
    rows = [
        _row(
            agreed,
            measure,
            overrides.model_copy(update={"hardware": name, "max_cost": caps.get(name)}),
        )
        for name in machines.preset_names(settings)
    ]
    if all(row.error for row in rows):
        raise ProfineError(f"{rows[0].hardware}: {rows[0].error}")
    fastest = min(row.step_ms.mean for row in rows if row.step_ms)
    cheapest = min(filter(None, (row.dollars_per_1000_steps for row in rows)), default=-1.0)
    marked = [
        row.model_copy(
            update={
                "fastest": row.step_ms is not None and row.step_ms.mean == fastest,
                "cheapest": row.dollars_per_1000_steps == cheapest,
            }
        )
        for row in rows
    ]
    return context.store.save(
        HardwareComparison(script=script, project_root=context.root_from_output, rows=marked)
    )


def _row(context: Context, measure: Measure, settings: RunSettings) -> HardwareRow:
    name = settings.hardware or ""
    try:
        record = measure(context, settings)
    except ProfineError as error:
        return HardwareRow(hardware=name, error=str(error))
    return HardwareRow(
        hardware=name,
        device_name=record.environment.device_name,
        step_ms=record.step_ms,
        dollars_per_1000_steps=record.dollars_per_1000_steps,
        run_id=record.run_id,
    )
