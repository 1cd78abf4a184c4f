"""A real sshd and a real Slurm, on three hosts that are namespaces of this machine.

The hosts share a network of their own, and one folder. Each has its own processes and its own /tmp.
`programs` holds an `ssh` that runs on a fourth host, the laptop, and Slurm's commands, which run on
the login node. As a program, this serves the cluster until its stdin closes.
"""

import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

ADDRESSES = {"login": "10.9.0.1", "node1": "10.9.0.2", "node2": "10.9.0.3", "laptop": "10.9.0.9"}
SSHD, SLURMD, SLURMCTLD = (f"/usr/sbin/{name}" for name in ("sshd", "slurmd", "slurmctld"))
SLURM_COMMANDS = ("salloc", "sbatch", "scancel", "scontrol", "squeue", "srun")
SLURM_CONF = """
ClusterName=test
SlurmctldHost=login({login})
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
StateSaveLocation={state}
SlurmdSpoolDir={state}/%n
SlurmctldPidFile={state}/controller.pid
SlurmdPidFile={state}/%n.pid
ReturnToService=2
KillWait=2
GresTypes=gpu
NodeName=node1 NodeAddr={node1} CPUs=2 Gres=gpu:1
NodeName=node2 NodeAddr={node2} CPUs=2 Gres=gpu:1
PartitionName=train Nodes=node1,node2 Default=YES
"""
# The host's own /tmp has only the shared folder, if that lies there. `cat` is its first process.
BOOT = """
set -e
hostname "$1"
ip link set lo up
mount -t tmpfs none /run
mkdir /run/sshd /run/shared
mount --bind "$2" /run/shared
mount -t tmpfs none /tmp
mkdir -p "$2"
mount --bind /run/shared "$2"
mount --bind "$3" /etc/hosts
echo ready
exec sh -c 'cat; exit'
"""


def why_not_possible():
    if missing := [p for p in (SSHD, SLURMD, SLURMCTLD, "srun", "ip") if not shutil.which(p)]:
        return f"needs {', '.join(missing)}"
    trial = subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True)
    return "needs root, for namespaces" if trial.returncode else None


class Cluster:
    def __init__(self, shared, opened):
        self.shared, self.folder, self._opened = shared, shared / "cluster", opened
        self.programs, self._first = self.folder / "bin", {}
        (self.folder / "state").mkdir(parents=True)
        self.programs.mkdir()
        hosts = "".join(f"{address} {name}\n" for name, address in ADDRESSES.items())
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost\n{hosts}")
        for name in ADDRESSES:
            self._boot(name)
        self._connect()
        self._start_ssh()
        self._start_slurm()

    def on(self, host):
        """The start of a command that runs on a host."""
        return ["nsenter", f"--target={self._first[host]}", "--net", "--uts", "--mount", "--pid"]

    def run(self, host, *command):
        return subprocess.check_output([*self.on(host), *map(str, command)], text=True).strip()

    def slurm(self, program, *arguments):
        return subprocess.check_output([self.programs / program, *arguments], text=True).strip()

    def jobs(self):
        return self.slurm("squeue", "--noheader", "-o", "%i %T").splitlines()

    def processes(self):
        """The command lines of the Pythons and of Slurm's clients and steps, on any host."""
        found = []
        for process in (p for first in self._daemons for p in first.children(recursive=True)):
            with suppress(psutil.Error):
                is_ours = process.name().startswith(
                    ("python", "pt_", "srun", "salloc", "slurmstepd")
                )
                found += [process.cmdline()] if is_ours and process.status() != "zombie" else []
        return found

    def files(self):
        """What Profine has left in any host's /tmp."""
        tops = (Path(f"/proc/{first}/root/tmp") for first in self._first.values())
        return [path for top in tops for path in top.glob("profine-*")]

    def set_link(self, state):
        self.run("login", "ip", "link", "set", "laptop", state)

    @property
    def _daemons(self):
        return [psutil.Process(pid) for pid in (*self._first.values(), *self._started)]

    def _boot(self, name):
        kinds = ("--net", "--uts", "--mount", "--pid", "--mount-proc", "--kill-child")
        command = [
            "unshare",
            *kinds,
            "sh",
            "-c",
            BOOT,
            "sh",
            name,
            self.shared,
            self.folder / "hosts",
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        host = self._opened.enter_context(subprocess.Popen(command, **pipes))
        assert host.stdout.readline() == b"ready\n"
        (first,) = psutil.Process(host.pid).children()
        self._first[name], self._started = first.pid, []

    def _connect(self):
        def ip(host, words):
            # Only the network is entered, so that other hosts' process ids can be named.
            subprocess.check_call([*self.on(host)[:3], "ip", *words.split()])

        ip("login", "link add eth0 type bridge")
        for name, address in ADDRESSES.items():
            if name != "login":
                ip("login", f"link add {name} type veth peer eth0 netns {self._first[name]}")
                ip("login", f"link set {name} master eth0 up")
            ip(name, f"address add {address}/24 dev eth0")
            ip(name, "link set eth0 up")

    def _start_ssh(self):
        folder = self.folder
        for key in ("host_key", "key"):
            subprocess.check_call(
                ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key]
            )
        (folder / "known_hosts").write_text(f"box,gateway {(folder / 'host_key.pub').read_text()}")
        (folder / "sshd_config").write_text(
            f"HostKey {folder}/host_key\nAuthorizedKeysFile {folder}/key.pub\nStrictModes no\n"
            f"PidFile none\nSetEnv SLURM_CONF={folder}/slurm.conf OMP_NUM_THREADS=1 HOME={folder}\n"
        )
        names = {"box": "node1", "gateway": "login", "stranger": "node1"}
        entries = (
            f"Host {n}\nHostName {ADDRESSES[h]}\nHostKeyAlias {n}\n" for n, h in names.items()
        )
        own = f"IdentityFile {folder}/key\nUserKnownHostsFile {folder}/known_hosts\nUser root\n"
        (folder / "ssh_config").write_text(own + "".join(entries))
        (folder / ".profile").write_text("printf 'Welcome, without a new line'\n")
        self._wrap("ssh", "laptop", shutil.which("ssh"), "-F", folder / "ssh_config")
        for host in ("login", "node1"):
            self._daemon(host, SSHD, "-D", "-e", "-f", folder / "sshd_config")

    def _start_slurm(self):
        conf = self.folder / "slurm.conf"
        conf.write_text(SLURM_CONF.format(state=self.folder / "state", **ADDRESSES))
        (self.folder / "gres.conf").write_text("Name=gpu File=/dev/zero\n")
        for program in SLURM_COMMANDS:
            self._wrap(
                program, "login", 'env -C "$(pwd -P)"', f"SLURM_CONF={conf}", shutil.which(program)
            )
        self._daemon("login", SLURMCTLD, "-D", "-f", conf)
        for node in ("node1", "node2"):
            self._daemon(node, SLURMD, "-D", "-N", node, "-f", conf)
        deadline = time.monotonic() + 60
        while self.slurm("scontrol", "show", "nodes").count("State=IDLE ") < 2:
            assert time.monotonic() < deadline, (self.folder / "daemons.log").read_text()
            time.sleep(0.2)

    def _wrap(self, name, host, *command):
        words = " ".join(map(str, [*self.on(host)[:4], *command]))
        (self.programs / name).write_text(f'#!/bin/sh\nexec {words} "$@"\n')
        (self.programs / name).chmod(0o755)

    def _daemon(self, host, *command):
        with (self.folder / "daemons.log").open("a") as log:
            pipes = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._started.append(subprocess.Popen([*self.on(host), *command], **pipes).pid)


@contextmanager
def serve(shared):
    with ExitStack() as opened:
        yield Cluster(shared, opened)


if __name__ == "__main__":
    with serve(Path(sys.argv[1])) as cluster:
        print(cluster.programs, flush=True)
        os.read(0, 1)
