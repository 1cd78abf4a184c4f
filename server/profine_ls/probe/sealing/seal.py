"""Closes the seal when training begins, so that the model of an altered run never gets out."""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import Any, Callable

from ..files import landlock, shared_folders
from ..files.overlay import Overlay
from ..frames import ProjectPaths
from ..hub.torch_hooks import hook
from ..imports import ImportWatcher, ProjectFiles
from ..run import Run
from ..wire.events import SEALED_FLAG, HeldBack
from . import gate, reading
from .peers import FIRST_PROCESS, OTHER_NODES_FLAG, Peers
from .sockets import Sockets
from .web import Web

_PROGRAM_EVENTS = ("subprocess.Popen", "os.system")
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


class Seal:
    def __init__(self, run: Run, overlay: Overlay) -> None:
        """Create the seal before anything else, because this forks in the run's first process."""
        self._run, self._overlay, self._peers = run, overlay, Peers(run)
        self._sockets = Sockets(self._peers, self.is_closed, self._note_held)
        self._was_closed_here = False
        self._held: set[HeldBack] = set()
        if FIRST_PROCESS not in os.environ:
            os.environ[FIRST_PROCESS] = str(os.getpid())
            gate.open_gate(run, self._peers)

    def install(self, files: ProjectFiles, imports: ImportWatcher) -> None:
        config = self._run.config
        self._files, self._paths = files, ProjectPaths(files)
        # A process that starts later is sealed from its start.
        landlock.restrict_writes([*config.writable, *([] if self.is_closed() else config.shared)])
        self._overlay.share(config.shared, until=self.is_closed)
        self._sockets.install(imports)
        web = Web(self._peers, self._sockets, config.is_altered, self.is_closed, self._note_held)
        web.install(imports)
        reading.follow_threads()
        imports.after("torch.utils.data.dataloader", reading.follow_loaders)

    @property
    def is_tight(self) -> bool:
        """Return whether native code and other programs are held too, so that epochs may be cut."""
        config = self._run.config
        holds_network = gate.is_open() and not has_other_nodes()
        holds_files = landlock.is_applied() or config.is_disposable
        return holds_files and (holds_network or "*" in config.job.allow_hosts)

    def is_closed(self) -> bool:
        return self._run.has_flag(SEALED_FLAG)

    def training_is_near(self) -> None:
        """Seal an altered run now, since it may report a loss before its first backward pass."""
        if self._run.config.is_altered:
            self.close()

    def close_at_backward(self, _: Any) -> None:
        """Close the seal at the first backward pass, for a run whose steps nothing else watches."""

        def differentiate(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            self.close()
            return original(*args, **kwargs)

        hook("torch.autograd.backward", differentiate)

    def close(self) -> None:
        if self._was_closed_here:
            return
        self._was_closed_here, run = True, self._run
        if has_other_nodes():
            run.set_flag(OTHER_NODES_FLAG)
        run.set_flag(SEALED_FLAG)
        readers = self._sockets.cut_all_but_readers()
        if gate.is_open() and not has_other_nodes():
            gate.cut_native_connections(run, self._peers, spared=readers)
        shared_folders.stop_sharing(self._overlay, run.config, run.folder)
        # Ranks in separate sandboxes could no longer read each other's memory, as MPI does.
        is_rank = "RANK" in os.environ or "OMPI_COMM_WORLD_RANK" in os.environ
        if run.config.shared and (run.config.job.shared_folders or not is_rank):
            landlock.restrict_further(run.config.writable)

    def before_own_programs(self, act: Callable[[], None]) -> None:
        """Call `act` before the project's code starts another program.

        A script that has been hurried to its end may start a job, or shut the machine down.
        """
        process = os.getpid()

        def hear(event: str, _: tuple[Any, ...]) -> None:
            if event not in _PROGRAM_EVENTS or os.getpid() != process or reading.is_reading():
                return
            if self._files.relative(_caller(sys._getframe(1))):  # Compilers start some too.
                act()

        sys.addaudithook(hear)

    def _note_held(self, peer: str) -> None:
        event = HeldBack(peer, *self._paths.running_line(sys._getframe()))
        if event not in self._held:
            self._held.add(event)
            self._run.emit(event)


def has_other_nodes() -> bool:
    """Return whether the job spans other nodes, whose ranks cannot be told from other hosts."""
    ranks = os.environ.get("WORLD_SIZE", "1")
    slurms = os.environ.get("SLURM_STEP_NUM_NODES", "1")
    return os.environ.get("LOCAL_WORLD_SIZE", ranks) != ranks or slurms != "1"


def _caller(frame: FrameType) -> str:
    """Return the file of the innermost frame that is not in the standard library."""
    name = frame.f_code.co_filename
    is_standard = name.startswith((_STANDARD_LIBRARY, "<")) and "-packages" not in name
    return _caller(frame.f_back) if is_standard and frame.f_back else name
