"""The two halves of a writer's loop, for a writer outside Profine: the hot code, and its judge."""

from dataclasses import dataclass

from profine_ls.assist.briefing import Briefing
from profine_ls.assist.hot_spots import Region, regions
from profine_ls.assist.surroundings import callers_of, helpers_of, told_of
from profine_ls.context import Context
from profine_ls.edits.suggestions import program_with_profile
from profine_ls.errors import ProfineError
from profine_ls.measure.baselines import baseline_of
from profine_ls.measure.shadows.shadowing import Shadowing
from profine_ls.measure.standing_by import open_comparer
from profine_ls.measure.versions import current_version
from profine_ls.records.base import Location
from profine_ls.settings.project import RunSettings
from profine_ls.store.measurements import latest_measurements

_MAX_REGIONS, _MIN_SHARE = 4, 0.05
_WORK_S = 60.0  # A rented machine is priced for this long.


@dataclass(frozen=True)
class HotFunction:
    region: Region
    values: list[str]
    callers: list[Location]
    helpers: list[Location]


def hot_functions(context: Context, script: str, overrides: RunSettings) -> list[HotFunction]:
    """Describe the code that the latest profile found costly, with what it is really given."""
    if (measured := latest_measurements(context.store, script)) is None:
        raise ProfineError("Nothing was measured yet. Profile the script first.", script)
    version = current_version(context, script, also=measured.snapshot)
    program = program_with_profile(context, script, measured)
    found = regions(program, Briefing(script, version.files, measured))
    hot = [region for region in found if region.share >= _MIN_SHARE or region.acts_outside][
        :_MAX_REGIONS
    ]
    with open_comparer(context, script, overrides, _WORK_S, version) as comparer:
        calls = comparer.shadows.describe(version, [region.unit for region in hot])
    return [
        HotFunction(
            region,
            told_of(calls.get(region.unit), with_samples=False),
            callers_of(program, region),
            helpers_of(program, region),
        )
        for region in hot
    ]


def try_rewrite(context: Context, script: str, overrides: RunSettings) -> Shadowing:
    """Judge the saved code against its baseline by shadow calls. Nothing is stored."""
    found = baseline_of(context, script)
    with open_comparer(context, script, overrides, _WORK_S, found.stored) as comparer:
        return comparer.shadows.judge(found.stored, found.current)
