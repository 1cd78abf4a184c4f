"""Builds the view that was asked for, or says why the run has none."""

from dataclasses import dataclass

from profine_ls.errors import ProfineError
from profine_ls.records.cells import with_cells
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.views import Counts, ViewName, ViewRecord, ViewTable
from profine_ls.report.views.actions import actions
from profine_ls.report.views.functions import functions
from profine_ls.report.views.lines import listing
from profine_ls.report.views.operators import operators
from profine_ls.report.views.tables import Options
from profine_ls.source.project import Files


@dataclass(frozen=True)
class Rank:
    number: int
    counts: Counts
    is_shown: bool  # The record's costs are this rank's.


def view_of(
    name: ViewName, profile: ProfileRecord, sources: Files, rank: Rank, options: Options
) -> ViewRecord:
    if options.group_by != "name" and name != "operators":
        raise ProfineError("--group-by is for the operators view.")
    counts = rank.counts
    found: tuple[str, list[ViewTable]] = ("", [])
    if name == "lines" and counts.lines:
        has_costs = rank.is_shown and profile.traced_steps
        costs = {(c.file, c.line): c.cost_ms for c in profile.lines} if has_costs else {}
        found = listing(counts.lines, sources, costs, options)
    elif name == "actions":
        found = actions(counts.actions, profile if rank.is_shown else None, options)
    elif name == "functions" and counts.functions:
        found = functions(counts.functions, options)
    elif name == "operators" and counts.operators:
        found = operators(counts.operators, options)
    note, tables = found
    if not note:
        raise ProfineError(f"This profile has no {name}: {why_missing(name, profile, rank)}.")
    view = ViewRecord(view=name, run_id=profile.run_id, rank=rank.number, note=note, tables=tables)
    return with_cells(view, sources)


def why_missing(name: ViewName, profile: ProfileRecord, rank: Rank) -> str:
    needed = "full" if name in ("functions", "operators") else "lines"
    if profile.step_timing == "traced":
        return "an imported trace holds only phases and operators"
    if profile.detail not in (needed, "full"):
        return f"it was taken with --detail {profile.detail}, and that needs --detail {needed}"
    if rank.counts == Counts():
        return "its run was pruned, or is from an earlier Profine; profile again"
    if name == "operators" and profile.traced_steps:
        return f"rank {rank.number} was not traced; see --trace-ranks"
    if name == "operators":
        return "there is no trace of a whole run, on XLA, or with --nvtx"
    if name == "actions" and (profile.whole_run or rank.counts.actions):
        return "no Lightning hook and no record_function range ran"
    return "the script had no steps to spare, or ran a cProfile of its own; try --whole-run"
