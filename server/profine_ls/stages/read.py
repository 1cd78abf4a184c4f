"""The read stage, which finds the parts of a training script."""

from profine_ls.analysis.architecture import confirm, read_architecture
from profine_ls.assist.assistant import assistant_for
from profine_ls.assist.briefing import Briefing
from profine_ls.assist.completing import completed
from profine_ls.context import Context
from profine_ls.records.analysis import ArchitectureRecord
from profine_ls.records.cells import with_cells
from profine_ls.settings.tables import load_extractors
from profine_ls.store.measurements import latest_measurements


def read(context: Context, script: str) -> ArchitectureRecord:
    extractors, program = load_extractors(context.project.root), context.program(script)
    record = read_architecture(program, extractors, script, context.root_from_output)
    if measurements := latest_measurements(context.store, script):
        record = confirm(record, measurements.profile)
    if assistant := assistant_for(context):
        record = completed(assistant, record, Briefing(script, program.sources, measurements))
    return context.store.save(with_cells(record, program.sources))
