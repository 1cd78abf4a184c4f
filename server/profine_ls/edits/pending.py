"""Loads the edit that a script's last successful search proved, if the code still fits it."""

from profine_ls.context import Context
from profine_ls.edits.folder import EDIT_IN_RUN, load_edit
from profine_ls.edits.proposals import Proposal, between
from profine_ls.errors import ProfineError
from profine_ls.records.changes import OptimizeRecord
from profine_ls.report import sentences
from profine_ls.store.history import stored_runs


def proven_edit(context: Context, script: str) -> Proposal:
    store = context.store
    runs = (run for run in stored_runs(store) if run.script == script and store.has_search(run))
    # A search that has no run of its own left only the latest results.
    folder = next((store.run_folder(run.id) for run in runs), None)
    record = store.load(OptimizeRecord, folder)
    current, edited, _, edits = load_edit(context, script, folder and folder / EDIT_IN_RUN)
    if not (record.benchmark and edits and edited.diff_from(current) == record.diff):
        raise ProfineError("The last search left no edit that fits this code. Optimize again.")
    evidence = f"When it was benchmarked: {sentences.benchmark_summary(record.benchmark)}"
    if record.arguments is not None:
        evidence += f" {sentences.needs_arguments(record.arguments)}"
    if not record.diff:
        raise ProfineError(f"The last search changed no file. {evidence}")
    return between("What Optimize kept", current, edited, edits, evidence)
