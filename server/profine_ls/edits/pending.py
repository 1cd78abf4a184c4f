"""The edit that the last search proved, for as long as the code still fits it."""

from profine_ls.context import Context
from profine_ls.edits.folder import load_edit
from profine_ls.edits.proposals import Proposal, between
from profine_ls.errors import ProfineError
from profine_ls.records.changes import OptimizeRecord
from profine_ls.report import sentences


def proven_edit(context: Context, script: str) -> Proposal:
    record = context.store.load(OptimizeRecord)
    current, edited, _, edits = load_edit(context, script, None)
    if not (record.benchmark and edits and edited.diff_from(current) == record.diff):
        raise ProfineError("The last search left no edit that fits this code. Optimize again.")
    evidence = f"When it was benchmarked: {sentences.benchmark_summary(record.benchmark)}"
    return between("What Optimize kept", current, edited, edits, evidence)
