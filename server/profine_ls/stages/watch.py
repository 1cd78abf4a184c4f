"""The watch stage, which follows the user's real training and stores it as a run."""

import contextlib
import subprocess
from collections.abc import Callable
from typing import NamedTuple

from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.measure.versions import current_version, with_files_of_run
from profine_ls.measure.watching.training import Training
from profine_ls.measure.watching.watch import Watch
from profine_ls.probe.host.scratch import scratch_folder
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.runs import RunRecord
from profine_ls.records.watch import WatchRecord
from profine_ls.settings.project import RunSettings
from profine_ls.source.notebooks.notebook import is_notebook
from profine_ls.source.parsing import InvalidSyntax
from profine_ls.source.versions import CURRENT, Version
from profine_ls.store import watching
from profine_ls.store.folder import file_name, serialize

_REFRESH_S = 2.0


class Viewer(NamedTuple):
    started: Callable[[subprocess.Popen[bytes]], None]
    show: Callable[[WatchRecord], None]
    failed: Callable[[Exception], None]
    stdout: int | None = None  # The script writes to this descriptor, in place of our stdout.


def watch(
    context: Context, script: str, overrides: RunSettings, viewer: Viewer
) -> tuple[int, WatchRecord | None]:
    """Run the training to its end, whatever fails here. Return its exit status and the record."""
    if is_notebook(script):
        raise ProfineError("`watch` runs a script as it is, which a notebook is not.", script)
    settings = context.settings.for_script(script).overridden_by(overrides)
    try:
        version = current_version(context, script)
    except InvalidSyntax:  # The script's Python may know newer syntax, and will say if not.
        version = Version(CURRENT, {script: context.project.read(script)})
    context.store.prepare()
    with scratch_folder() as scratch:
        state = Watch(context, script, settings.args or [], settings.total_steps)
        training = Training(context, script, settings, scratch, viewer.stdout)
        try:
            viewer.started(training.process)
            record = _follow(context, state, training, version, viewer)
        except Exception as error:
            record = None
            viewer.failed(error)
        return training.process.wait(), record


def _follow(
    context: Context, state: Watch, training: Training, version: Version, viewer: Viewer
) -> WatchRecord:
    has_its_files, exit_code = False, None
    try:
        while True:
            state.read(training)
            if state.leader and not has_its_files:  # The user may edit them while it trains.
                version = with_files_of_run(context, version, state.leader.beginning.imported)
                has_its_files = True
            record = state.record(exit_code)
            if exit_code is not None:
                _store(context, record, version)
                return record
            viewer.show(record)
            with contextlib.suppress(OSError, ProfineError):  # A full disk may get room again.
                watching.publish(context.store, record)
            with contextlib.suppress(subprocess.TimeoutExpired):
                exit_code = training.process.wait(_REFRESH_S)
    finally:
        watching.withdraw(context.store, state.run_id)


def _store(context: Context, record: WatchRecord, version: Version) -> None:
    if (profile := record.profile) is None:
        return
    run = RunRecord(
        id=record.run_id,
        kind="watch",
        script=record.script,
        arguments=profile.arguments,
        hardware=profile.hardware,
        environment=profile.environment,
    )
    files = {
        file_name(ProfileRecord): serialize(profile),
        file_name(WatchRecord): serialize(record),
    }
    context.store.add_run(run, version, files, context.settings.keep_runs)
    context.store.save(record)
