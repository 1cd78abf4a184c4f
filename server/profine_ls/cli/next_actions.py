"""The one next action, with which each command's output ends."""

import shlex
from pathlib import Path

from profine_ls.cli.console import short_path
from profine_ls.context import Context
from profine_ls.records.changes import BenchmarkRecord, ChangeManifest, OptimizeRecord
from profine_ls.records.profile import ProfileRecord
from profine_ls.report import sentences
from profine_ls.report.run_comparison import accept_command
from profine_ls.settings.project import RunSettings
from profine_ls.source.versions import CURRENT
from profine_ls.stages.benchmark import rejects_own_code
from profine_ls.store.folder import PATCH, UNDECIDED_PATCH

REPORT = "Next: `profine report` writes a page with all the details."


def after_profile(record: ProfileRecord, script: Path, flags: RunSettings) -> str:
    if record.target or record.whole_run:
        return REPORT
    words = ["profine", "optimize", str(script)]
    for name in ("hardware", "python", "launcher", "step_line", "total_steps"):
        if (value := getattr(flags, name)) is not None:
            words += [f"--{name.replace('_', '-')}", str(value)]
    words += ["-m"] * bool(flags.module) + (["--", *flags.args] if flags.args else [])
    return f"Next: `{shlex.join(words)}` looks for faster code, and proves it."


def after_benchmark(context: Context, record: BenchmarkRecord, may_accept: bool) -> str:
    if rejects_own_code(record) and may_accept:
        command = accept_command(record.run_id or "")
        return f"Next: undo or correct the edit. If you meant it, {command} makes it the baseline."
    if record.verdict == "faster" and record.candidate.name != CURRENT and record.diff:
        return _applying(context, context.store.folder_of(BenchmarkRecord) / PATCH)
    if record.undecided_cause and record.undecided_cause.code == "too_few_pairs":
        return "Next: run it again with a larger --budget."
    if record.verdict == "inconclusive":
        return REPORT
    return f"Next: {'keep' if record.verdict == 'faster' else 'do without'} this change."


def after_optimize(context: Context, record: OptimizeRecord) -> str:
    store, said = context.store, []
    if record.applied:
        said.append("The edits were written to your files.")
    elif record.diff:
        said.append(_applying(context, store.folder_of(ChangeManifest) / PATCH))
    if record.arguments is not None:
        said.append(sentences.needs_arguments(record.arguments))
    if record.undecided:
        patch = store.folder_of(OptimizeRecord) / UNDECIDED_PATCH
        said.append(f"The undecided edits are in {short_path(patch)}.")
    return " ".join(filter(None, [*said, sentences.how_to_go_on(record)])) or REPORT


def _applying(context: Context, patch: Path) -> str:
    words = ["git", "apply", short_path(patch)]
    if Path.cwd() != context.project.root:  # A patch's paths begin at the project's folder.
        words = ["git", "-C", short_path(context.project.root), "apply", str(patch.resolve())]
    return f"Your files are unchanged. Next: `{shlex.join(words)}` makes the edit."
