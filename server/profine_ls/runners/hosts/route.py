"""Describes how an agent is reached and started, and what it means if that fails."""

import math
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from profine_ls.errors import ProfineError
from profine_ls.probe.wire.link import BOOTSTRAP, FOLDER, Allocation
from profine_ls.runners.hosts.link import Ending
from profine_ls.settings.hardware import Hardware
from profine_ls.settings.project import DEFAULT_TIMEOUT_S, HostSettings, RunSettings

# Nobody could answer a prompt, and a second connection could not take the first one's ports.
_SSH = ("-T", "-oBatchMode=yes", "-oClearAllForwardings=yes", "-oRemoteCommand=none")
_CONNECT_S = 30
# Any login shell can read this. Set-up lines are mostly written for bash.
_SHELL = 'exec "$(command -v bash || echo sh)"'
_HAS_TORCH = (
    "import sys, importlib.util as u; "
    "sys.exit(sys.version_info < (3, 9) or u.find_spec('torch') is None)"
)
_ENVIRONMENTS = ('"$VIRTUAL_ENV"', ".venv", "venv", '"$CONDA_PREFIX"')
_ON_THE_PATH = ("python", "python3")
_OWN_REMARK = "profine: "
_SSH_ADVICE = {
    "Host key verification failed": "Run `ssh {host}` once, and check its key.",
    "Permission denied": (
        "Profine cannot type a password. Use a key, or share an open connection with ControlMaster."
    ),
}


@dataclass(frozen=True)
class Route:
    host: str | None  # With None, this machine is the login node.
    table: str  # The user's settings for it are in this table of pyproject.toml.
    wishes: HostSettings
    folders: Sequence[str]  # The project is in the first of these that exists.
    pythons: Sequence[str]  # These are words of the shell.
    allocation: Allocation | None

    @property
    def name(self) -> str:
        return self.host or "Slurm"

    @property
    def command(self) -> list[str]:
        if self.host is None:
            return ["sh", "-c", f"{_SHELL} -s"]
        if (ssh := shutil.which("ssh")) is None:
            raise ProfineError("There is no ssh on the PATH. Install OpenSSH's client.")
        shell = f"sh -c {shlex.quote(f'{_SHELL} -ls')}"
        return [ssh, *_SSH, f"-oConnectTimeout={_CONNECT_S}", "--", self.host, shell]

    @property
    def script(self) -> str:
        """Return the shell's part. It is one block, so all of it is read before any of it runs."""
        entering = [f"cd {_word(folder)} 2>/dev/null" for folder in self.folders]
        missing = _failing(f"there is no folder {self.wishes.folder}. Set `folder`")
        steps = [
            f'{{ {" || ".join(entering)}; }} && export {FOLDER}="$PWD" || '
            + (missing if self.wishes.folder else "true"),
            *map(_set_up, self.wishes.setup),
            f"for python in {' '.join(self.pythons)}; do",
            f'  "$python" -c {shlex.quote(_HAS_TORCH)} </dev/null 2>/dev/null &&',
            f'  exec "$python" -c {shlex.quote(BOOTSTRAP)}',
            "done",
            _failing("found no Python 3.9 or newer that has torch. Set `python` or `setup`"),
        ]
        return "\n".join(["{", *steps, "}", ""])

    def explain(self, ending: Ending) -> ProfineError:
        last = ending.remarks[-1].rstrip(".") if ending.remarks else "it said nothing"
        if ending.fault is not None:
            return ProfineError(
                f"{f'On {self.host}: ' if self.host else ''}{ending.fault.rstrip('.')}."
            )
        if last.startswith(_OWN_REMARK):
            cause, _, advice = last.removeprefix(_OWN_REMARK).rpartition(". ")
            said = f" ({ending.remarks[-2]})" if "`setup`" in advice and ending.remarks[:-1] else ""
            return ProfineError(f"On {self.name}: {cause}{said}. {advice} in [{self.table}].")
        if not ending.was_ready:
            advice = next((text for key, text in _SSH_ADVICE.items() if key in last), "")
            message = f"Could not reach {self.name}: {last}. {advice.format(host=self.host)}"
            return ProfineError(message.strip())
        patience_s = self.wishes.patience
        how = f"was closed ({last})" if ending.is_closed else f"was silent for {patience_s:g} s"
        has_own_job = self.allocation is not None and self.allocation.job is None
        held = " and gives its allocation back" * has_own_job
        ends = f"Profine ends its processes there{held} by itself"
        return ProfineError(f"The connection to {self.name} {how}. {ends}.")


def route_to(root: Path, preset: Hardware, settings: RunSettings, work_s: float) -> Route:
    is_slurm = preset.runner == "slurm"
    wishes = settings.slurm if is_slurm else settings.ssh
    host = host_of(preset, settings)
    # The project is most likely where it is here, or at the same place in the home folder.
    in_home = [
        f"~/{root.relative_to(home).as_posix()}"
        for home in [Path.home()]
        if root.is_relative_to(home)
    ]
    folders = [wishes.folder] if wishes.folder else [root.as_posix(), *in_home, f"~/{root.name}"]
    chosen = wishes.python or (None if host else settings.python)
    pythons = [*(f"{folder}/bin/python" for folder in _ENVIRONMENTS), *_ON_THE_PATH]
    if chosen is not None:
        pythons = [_word(chosen), _word(f"{chosen}/bin/python")]
    elif host is None and not wishes.setup:  # This machine's own choices apply.
        preferred = [_word(settings.preferred_python)] if settings.preferred_python else []
        pythons = [*preferred, *pythons, _word(sys.executable)]
    allocation = _allocation(preset, settings, work_s) if is_slurm else None
    return Route(host, f"tool.profine.{preset.runner}", wishes, folders, pythons, allocation)


def host_of(preset: Hardware, settings: RunSettings) -> str | None:
    return preset.host or (settings.slurm.host if preset.runner == "slurm" else None)


def _allocation(preset: Hardware, settings: RunSettings, work_s: float) -> Allocation:
    wishes = settings.slurm
    minutes = math.ceil((2 * work_s + (settings.timeout or DEFAULT_TIMEOUT_S)) / 60)
    gpus = int(wishes.gpus.rpartition(":")[2])
    options = {
        "nodes": wishes.nodes,
        "ntasks-per-node": 1,
        "time": wishes.time or minutes,
        "partition": wishes.partition,
        "account": wishes.account,
        "gres": f"gpu:{wishes.gpus}" if gpus else None,
        "cpus-per-task": wishes.cpus,
        "mem": wishes.memory,
    }
    given = [f"--{name}={value}" for name, value in options.items() if value is not None]
    around = None if host_of(preset, settings) else os.environ.get("SLURM_JOB_ID")
    job = preset.job or around
    return Allocation([*given, *wishes.options], job, wishes.nodes, gpus or None, wishes.scratch)


def _word(path: str) -> str:
    """Quote a path for the shell, which is still to expand a leading tilde."""
    return f'"$HOME"/{shlex.quote(path[2:])}' if path.startswith("~/") else shlex.quote(path)


def _set_up(line: str) -> str:
    return f"eval {shlex.quote(line)} </dev/null || {_failing(f'`{line}` failed. See `setup`')}"


def _failing(message: str) -> str:
    return f"{{ echo {shlex.quote(_OWN_REMARK + message)} >&2; exit 1; }}"
