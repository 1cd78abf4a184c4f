"""Lets a benchmark use the baseline's process and evidence from the one before it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.measure.comparer import Comparer
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.report.sentences import stays_loaded
from profine_ls.runners.load import gpu_processes
from profine_ls.settings.project import RunSettings
from profine_ls.source.versions import Version
from profine_ls.standby import Waiting

_IDLE_S, _IDLE_ON_GPU_S = 600, 120


@contextmanager
def open_comparer(
    context: Context, script: str, overrides: RunSettings, work_s: float, baseline: Version
) -> Iterator[Comparer]:
    """Open a comparer. If the front end has a standby, its kept runs wait there afterwards."""
    identity = context.project.root, context.store.folder, script, context.settings, overrides
    with ExitStack() as opened:
        waiting = context.standby.take(identity) if context.standby else None
        if waiting and isinstance(comparer := waiting.held, Comparer):
            opened.callback(waiting.close)
            comparer.launcher.context = context
            comparer.carry_over(baseline)
        else:
            launcher = opened.enter_context(open_launcher(context, script, overrides, work_s))
            comparer = Comparer(launcher)
        try:
            yield comparer
        except ProfineError:  # The edit may have crashed, and its repair will come next.
            _stand_by(comparer, identity, opened)
            raise
        _stand_by(comparer, identity, opened)


def _stand_by(comparer: Comparer, identity: object, opened: ExitStack) -> None:
    launcher, context = comparer.launcher, comparer.launcher.context
    runs = [run.first_steps for run in launcher.kept.runs.values()]
    if context.standby is None or not runs or not launcher.may_stand_by or context.cancel.is_set():
        return
    gpu_bytes = sum(run.reserved_memory_bytes or 0 for run in runs)
    seconds, known = (_IDLE_ON_GPU_S, gpu_processes()) if gpu_bytes else (_IDLE_S, set())

    def is_in_the_way() -> bool:
        return bool(gpu_bytes and gpu_processes() - known)

    description = stays_loaded(launcher.script, seconds, gpu_bytes)
    close = opened.pop_all().close
    context.standby.keep(Waiting(identity, comparer, close, description, seconds, is_in_the_way))
