"""Holds a Slurm allocation from its login node, and builds the commands that run in it."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from ..files.removal import remove_tree
from ..host import processes
from ..wire.link import Allocation, Waiting
from .channel import Channel, Refusal

# The controller is shared with a whole cluster, so it is asked less often as time passes.
_FIRST_POLL_S, _LONGEST_POLL_S, _SHORT_POLL_S = 0.25, 15.0, 0.1
_ANSWER_S, _ENDING_S = 60.0, 20.0
_PORTS = range(20_000, 30_000)  # The system does not hand these out by itself.
_ALL_CORES = ("--whole", "--cpu-bind=none")  # A task would otherwise get one.
_TORCHRUN = ("torchrun", "torch.distributed.run")
_ENDINGS = {
    "TIMEOUT": "reached its time limit. Raise `time` in [tool.profine.slurm]",
    "TimeLimit": "reached its time limit. Raise `time` in [tool.profine.slurm]",
    "CANCELLED": "was cancelled from outside",
    "PREEMPTED": "was preempted. Try again, or choose another partition",
    "NODE_FAIL": "lost a node. Try again",
    "OUT_OF_MEMORY": "ran out of host memory. Raise `memory` in [tool.profine.slurm]",
}
# torchrun takes the defaults of its options from such variables. When Slurm ends the job, nobody
# else can reach the node's temporary folder, which is $0.
_AS_A_NODE = (
    """trap 'rm -rf "$0"; exit 143' TERM; env PET_NODE_RANK="$SLURM_NODEID" "$@" & wait $!"""
)


class Slurm:
    def __init__(self, wanted: Allocation) -> None:
        if shutil.which("srun") is None:
            raise Refusal("Slurm's srun is not on the PATH. Name a login node as `host`")
        self._wanted, self._name = wanted, f"profine-{secrets.token_hex(4)}"
        self._job = wanted.job
        self._holder: subprocess.Popen[bytes] | None = None
        self._has_used_nodes = False
        self.shared_scratch = Path(os.path.expanduser(wanted.shared_scratch)).resolve()
        self.node_scratch = f"/tmp/{self._name}"

    def acquire(self, channel: Channel, number: int) -> None:
        """Wait until the allocation runs, and tell the server of its place in the queue."""
        with tempfile.TemporaryFile() as said:
            if self._job is None:
                # It is held for as long as `cat` can read, and so no longer than the agent lives.
                self._holder = subprocess.Popen(
                    ["salloc", f"--job-name={self._name}", *self._wanted.options, "cat"],
                    stdin=subprocess.PIPE,
                    stdout=said,
                    stderr=said,
                    preexec_fn=processes.hang_up_with_parent,
                )
            began = time.monotonic()
            while (state := self._state()) != "RUNNING":
                if self._holder is not None and self._holder.poll() is not None:
                    said.seek(0)
                    lines = said.read().decode(errors="replace").strip().splitlines()
                    raise Refusal(f"Slurm gave no allocation: {' '.join(lines[-2:])}")
                if state in ("PENDING", "CONFIGURING"):
                    waiting = (number, Waiting(self._place_in_queue()))
                    threading.Thread(target=channel.reply, args=waiting, daemon=True).start()
                elif self._job is not None and self._holder is None:
                    raise Refusal(f"You have no running Slurm job {self._job}")
                waited_s = time.monotonic() - began
                until = began + waited_s + min(max(_FIRST_POLL_S, waited_s / 4), _LONGEST_POLL_S)
                while time.monotonic() < until:
                    channel.require_open()
                    time.sleep(_SHORT_POLL_S)

    def spreads(self, launcher: list[str]) -> bool:
        """Return whether each run is a job step of its own, and not a process of the agent's."""
        return self._wanted.nodes > 1 or launcher[:1] == ["srun"]

    @property
    def on_first_node(self) -> list[str]:
        return [*self._step("agent"), "--nodes=1", "--ntasks=1", *_ALL_CORES]

    def on_every_node(self, launcher: list[str]) -> list[str]:
        """Return what precedes the script, for a run whose ranks meet through torchrun."""
        self._has_used_nodes = True
        if launcher and os.path.basename(launcher[0]) == "srun":
            return [*self._step("run"), "--kill-on-bad-exit", *launcher[1:], sys.executable]
        if launcher and not any(os.path.basename(word) in _TORCHRUN for word in launcher):
            raise Refusal("On several nodes, the launcher must be torchrun or srun")
        if "--standalone" in launcher:
            raise Refusal("torchrun's --standalone keeps the nodes apart. Leave it out")
        options = {
            "NNODES": self._wanted.nodes,
            "NPROC_PER_NODE": self._wanted.gpus or 1,
            "MASTER_ADDR": self._first_address,
            "MASTER_PORT": secrets.choice(_PORTS),
        }
        return [
            *(*self._once_on_each("run"), *_ALL_CORES, "--kill-on-bad-exit"),
            *("sh", "-c", _AS_A_NODE, self.node_scratch),
            *(f"PET_{name}={value}" for name, value in options.items()),
            *(launcher or [sys.executable, "-m", "torch.distributed.run"]),
        ]

    def require_shared(self, folders: list[str]) -> None:
        self._first_address = self._address_of_first_node()
        for folder in folders:
            if _ask(*self._once_on_each("check"), "test", "-d", folder) is None:
                self.require_running()
                raise Refusal(
                    f"Not every node sees {folder}. In [tool.profine.slurm], `folder` and "
                    "`scratch` must be on a shared file system"
                )

    def require_running(self) -> None:
        deadline = time.monotonic() + _ENDING_S
        # While a job's processes are being ended, Slurm does not say why.
        while self._state() == "COMPLETING" and time.monotonic() < deadline:
            time.sleep(_FIRST_POLL_S)
        state, _, reason = (self._field("%T|%r") or "COMPLETED").partition("|")
        if state != "RUNNING":
            ending = _ENDINGS.get(reason) or _ENDINGS.get(state, "has ended")
            raise Refusal(f"Slurm job {self._job} {ending}")

    def end_runs(self) -> None:
        """End the steps of our runs, which outlive an srun that is killed, and wait for them."""
        deadline = time.monotonic() + _ENDING_S
        while time.monotonic() < deadline:
            rows = _ask("squeue", "--noheader", "--steps", f"--jobs={self._job}", "-o", "%i %j")
            steps = [row.split()[0] for row in (rows or "").splitlines() if self._is_a_run(row)]
            if not steps:
                return
            _ask("scancel", "--signal=KILL", *steps)
            time.sleep(_FIRST_POLL_S)

    def close(self) -> None:
        """Give back an allocation of our own, and leave the user's as it was."""
        if self._has_used_nodes:
            self.end_runs()
            if self._state() == "RUNNING":
                _ask(*self._once_on_each("clean"), "rm", "-rf", self.node_scratch)
            remove_tree(self.node_scratch)
        if self._holder is not None:
            _ask("scancel", f"--name={self._name}", f"--user={os.getuid()}")
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._holder.communicate(timeout=_ENDING_S)
            self._holder.kill()

    def _is_a_run(self, row: str) -> bool:
        return row.endswith(f" {self._name}-run")

    def _step(self, name: str) -> list[str]:
        # With --overlap, it can share the nodes with the user's own steps, such as a shell.
        own = [f"--jobid={self._job}", f"--job-name={self._name}-{name}"]
        return ["srun", *own, "--overlap", "--export=ALL", "--mpi=none", "--quiet"]

    def _once_on_each(self, name: str) -> list[str]:
        nodes = self._wanted.nodes
        return [*self._step(name), f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1"]

    def _state(self) -> str | None:
        if self._job is None:
            own = _ask("squeue", "--noheader", "--states=all", f"--name={self._name}", "-o", "%i")
            self._job = own or None
        return self._field("%T") if self._job else None

    def _field(self, form: str) -> str | None:
        return _ask("squeue", "--noheader", "--states=all", f"--jobs={self._job}", "-o", form)

    def _place_in_queue(self) -> str:
        partition, reason, start = (self._field("%P|%r|%S") or "||").split("|")
        pending = ("--states=PENDING", f"--partition={partition}", "--sort=-p,i")
        queue = (_ask("squeue", "--noheader", *pending, "-o", "%i") or "").split()
        place = f"number {queue.index(self._job) + 1} of {len(queue)}" if self._job in queue else ""
        why = [reason] if reason not in ("", "None") else []
        why += [f"expected at {start.replace('T', ' ')}"] if start[:1].isdigit() else []
        told = f"Slurm job {self._job} is {place or 'waiting'} in the queue"
        return f"{told}: {', '.join(why)}" if why else told

    def _address_of_first_node(self) -> str:
        # Slurm may place a step on other nodes than the allocation's first, so the step is asked.
        show = '[ "$SLURM_NODEID" != 0 ] || echo "$SLURMD_NODENAME"'
        if (name := _ask(*self._once_on_each("check"), "sh", "-c", show)) is None:
            self.require_running()
            raise Refusal(
                f"Slurm job {self._job} cannot start a step on {self._wanted.nodes} nodes"
            )
        found = re.search(r"NodeAddr=(\S+)", _ask("scontrol", "show", "node", name) or "")
        return found[1] if found else name


def _ask(*command: str) -> str | None:
    """Return what a command prints, or None if it fails."""
    with contextlib.suppress(subprocess.SubprocessError):
        nothing = subprocess.DEVNULL
        return subprocess.check_output(
            command, stdin=nothing, stderr=nothing, text=True, timeout=_ANSWER_S
        ).strip()
    return None
