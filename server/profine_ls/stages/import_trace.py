"""Makes a profile from a trace that was recorded elsewhere."""

from pathlib import Path

from profine_ls.attribution.attribute import attribute
from profine_ls.attribution.costs import traced_costs
from profine_ls.attribution.spikes import step_time
from profine_ls.attribution.trace.chrome import read_trace
from profine_ls.attribution.trace.foreign_paths import own_files
from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.measure.versions import readable_files
from profine_ls.probe.wire.results import Environment
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.runs import RunRecord
from profine_ls.records.views import Counts
from profine_ls.settings.hardware import find_device
from profine_ls.settings.kernels import Categories
from profine_ls.settings.tables import load_kernel_categories
from profine_ls.source.versions import CURRENT, Version
from profine_ls.store.folder import file_name, new_run_id, serialize
from profine_ls.store.traces import trace_chunks


def import_trace(context: Context, path: Path) -> ProfileRecord:
    project = context.project
    trace = read_trace(trace_chunks(path), str(path))
    paths = own_files(trace, project.exists)
    attribution = attribute(trace, Categories(load_kernel_categories(project.root)), paths.get)
    if not sum(attribution.step_ms) > 0:
        raise ProfineError("The trace's steps take no time.", str(path))
    known = find_device(project.root, trace.device_name if attribution.has_device else None)
    costs = traced_costs(attribution, known.tflops if known else {})
    snapshot = readable_files(project, filter(_is_inside_project, paths.values()))

    warnings = ["The step time is traced: the profiler slows the host, so real steps are faster."]
    if not costs.lines:
        warnings.append("The trace names no source of yours. Record it with with_stack=True.")
    elif attribution.granularity == "function":
        warnings.append("The trace has no line marks, so each cost is a whole function's.")
    if costs.lines and not snapshot:
        warnings.append(
            f"The trace's files are not in {project.root}. Name their folder with --root."
        )
    device = "cuda" if attribution.has_device else "cpu"
    record = ProfileRecord(
        **dict(costs),
        script=attribution.entry_file if attribution.entry_file in snapshot else None,
        project_root=context.root_from_output,
        run_id=new_run_id(),
        hardware=None,
        environment=Environment(
            device=device, device_name=trace.device_name if attribution.has_device else None
        ),
        step_source=attribution.step_source,
        step_ms=step_time(attribution.step_ms),
        step_timing="traced",
        warmup_steps=None,
        timed_steps=len(attribution.step_ms),
        losses=[],
        chronology=attribution.chronology,
        warnings=warnings,
    )
    counts = Counts(operators=attribution.operator_totals)
    run = RunRecord(
        id=record.run_id,
        kind="import",
        script=record.script,
        arguments=[],
        hardware=None,
        environment=record.environment,
    )
    files = {
        file_name(ProfileRecord): serialize(record),
        f"ranks/0/{file_name(Counts)}": serialize(counts),
    }
    context.store.add_run(run, Version(CURRENT, snapshot), files, context.settings.keep_runs)
    return context.store.save(record)


def _is_inside_project(path: str) -> bool:
    return path.endswith(".py") and not Path(path).anchor and ".." not in Path(path).parts
