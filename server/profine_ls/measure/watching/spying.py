"""Samples a job that is already running, through py-spy."""

import json
import linecache
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import psutil

from profine_ls.errors import ProfineError
from profine_ls.probe.wire.stalls import WORKER_LOOP
from profine_ls.records.watch import RunningJob, SampledLine, SampledProcess, StackFrame

_RATE, _MAX_LINES, _LEAST_SHARE = 50, 8, 0.02
_LIBRARY = re.compile(r"^<|[\\/](site|dist)-packages[\\/]|[\\/][Ll]ib[\\/]python\d")
_MAIN_THREAD = re.compile(r'Process (\d+) Thread .*"MainThread"')
_NEEDS_PERMISSION = (
    "The system does not let Profine read process {pid}. Run this with sudo, or give the "
    "container the capability SYS_PTRACE."
)


def sample_job(pid: int, seconds: int) -> RunningJob:
    """Sample a process and its descendants, without pausing them."""
    if not psutil.pid_exists(pid):
        raise ProfineError(f"There is no process {pid}.")
    program = shutil.which("py-spy", path=sysconfig.get_path("scripts")) or "py-spy"
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "samples.json")
        options = f"--pid {pid} --duration {seconds} --rate {_RATE} --format speedscope".split()
        options += "--subprocesses --idle --nonblocking --full-filenames --output".split()
        ended = subprocess.run(
            [program, "record", *options, output], capture_output=True, text=True
        )
        if not output.is_file():
            if "ermission" in ended.stderr or "root" in ended.stderr:
                raise ProfineError(_NEEDS_PERMISSION.format(pid=pid))
            cause = ended.stderr.strip().partition("\n")[0].removeprefix("Error: ")
            raise ProfineError(f"py-spy could not sample process {pid}: {cause}")
        sampled = json.loads(output.read_bytes())
    frames = [
        StackFrame(function=frame["name"], file=frame["file"] or "", line=frame["line"] or 0)
        for frame in sampled["shared"]["frames"]
    ]
    processes = [
        _process(int(named[1]), profile, frames)
        for profile in sampled["profiles"]
        if (named := _MAIN_THREAD.match(profile["name"])) and profile["samples"]
    ]
    if not processes:
        raise ProfineError(f"Process {pid} and its descendants run no Python.")
    return RunningJob(seconds=seconds, processes=sorted(processes, key=lambda each: each.pid))


def _process(pid: int, profile: dict[str, Any], frames: list[StackFrame]) -> SampledProcess:
    stacks: Counter[tuple[StackFrame, ...]] = Counter()
    for sample in profile["samples"]:
        stack = [frames[index] for index in sample if frames[index].file]
        names = [frame.function for frame in stack]
        # A forked worker still has the training process's frames below its own.
        stacks[tuple(stack[names.index(WORKER_LOOP) :] if WORKER_LOOP in names else stack)] += 1
    own: Counter[StackFrame] = Counter()
    for each, count in stacks.items():
        for frame in [frame for frame in each if not _LIBRARY.search(frame.file)][-1:]:
            own[frame] += count
    usual, count = stacks.most_common(1)[0]
    return SampledProcess(
        pid=pid,
        is_worker=any(frame.function == WORKER_LOOP for frame in usual[:1]),
        lines=[
            SampledLine(**dict(frame), share=times / stacks.total(), source=_source(pid, frame))
            for frame, times in own.most_common(_MAX_LINES)
            if times >= _LEAST_SHARE * stacks.total()
        ],
        stack=list(usual),
        stack_share=count / stacks.total(),
    )


def _source(pid: int, frame: StackFrame) -> str:
    return linecache.getline(os.path.join(f"/proc/{pid}/cwd", frame.file), frame.line).strip()
