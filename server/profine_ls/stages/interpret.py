"""The interpret stage, which finds what bounds the step."""

from profine_ls.assist.assistant import assistant_for
from profine_ls.assist.briefing import Briefing
from profine_ls.assist.explaining import explanation
from profine_ls.attribution import bottlenecks
from profine_ls.context import Context
from profine_ls.records.analysis import BottleneckReport
from profine_ls.records.cells import with_cells
from profine_ls.records.profile import ProfileRecord
from profine_ls.store.folder import Store
from profine_ls.store.measurements import Measurements


def interpret(
    context: Context, profile: ProfileRecord, origin: Store | None = None
) -> BottleneckReport:
    """Report the bottlenecks. `origin` holds the run, if the context's own store does not."""
    moved = profile.model_copy(update={"project_root": context.root_from_output})
    report = bottlenecks.interpret(moved)
    measurements = Measurements.of(origin or context.store, profile)
    if assistant := assistant_for(context):
        said = explanation(assistant, Briefing(profile.script, measurements.snapshot, measurements))
        report = report.model_copy(update={"llm_explanation": said, "llm": assistant.use})
    return context.store.save(with_cells(report, measurements.snapshot))
