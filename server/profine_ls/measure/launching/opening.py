"""Checks the settings of a run, and opens a launcher on the machine that they name."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.measure.launching.launcher import Launcher
from profine_ls.measure.launching.machines import open_machines
from profine_ls.measure.launching.notebooks import as_in_jupyter
from profine_ls.measure.launching.starting import named_loop
from profine_ls.settings.project import MIN_TIMED_STEPS, RunSettings


def open_launcher(
    context: Context, script: str, overrides: RunSettings, work_s: float = 0.0, machines: int = 1
) -> AbstractContextManager[Launcher]:
    """Open a launcher for the script. `work_s` is the expected duration, for the price."""
    settings = context.settings.for_script(script).overridden_by(overrides)
    return launcher_with(context, script, settings, work_s, machines)


@contextmanager
def launcher_with(
    context: Context, script: str, settings: RunSettings, work_s: float, machines: int = 1
) -> Iterator[Launcher]:
    """Open a launcher with settings that are final."""
    settings = as_in_jupyter(context, script, settings)
    if (settings.warmup or 0) + MIN_TIMED_STEPS > (settings.steps or float("inf")):
        message = f"--steps includes the warm-up, and must exceed it by at least {MIN_TIMED_STEPS}."
        raise ProfineError(message)
    if not (context.project.root / (settings.cwd or ".")).is_dir():
        raise ProfineError(f"The working directory {settings.cwd} does not exist.")
    # It is better to fail now than after a run, or after renting a machine.
    context.store.prepare()
    named_loop(context, script, settings)
    if context.standby:
        context.standby.stop()
    with (
        open_machines(context, script, settings, work_s, machines) as open_workspace,
        ExitStack() as opened,
    ):

        def another() -> Launcher:
            launcher = Launcher(context, script, settings, opened.enter_context(open_workspace()))
            opened.callback(launcher.kept.release_all)
            return launcher

        first = another()
        first.another = another
        yield first
