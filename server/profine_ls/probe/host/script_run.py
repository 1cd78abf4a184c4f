"""Runs the script once, in its own mirror of the project."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import IO

from ..files import landlock, mirror, shared_folders
from ..files.overlay import Overlay
from ..files.removal import remove_tree
from ..files.shadow import Shadow
from ..wire import events
from ..wire.codec import encode
from ..wire.credentials import credentials_in
from ..wire.jobs import ForkRequest, Job, Machine, ProfilePlan, RunConfig, RunSpec
from . import aftermath, environment, processes, sharing
from .followed_run import Emit, FollowedRun, output_files
from .forked import ForkedProcess
from .output import OutputReader
from .resumed_run import offer

# multiprocessing puts sockets in the temporary folder, and their paths are limited.
_MAX_TEMPORARY_PATH = 60
_MAX_HELD = 20


class ScriptRun(FollowedRun):
    def __init__(self, job: Job, machine: Machine, spec: RunSpec, folder: Path, emit: Emit) -> None:
        super().__init__(folder, emit)
        self._job, self._machine, self._spec = job, machine, spec
        self._command: list[str] = []
        self._process: subprocess.Popen[bytes] | ForkedProcess | None = None
        self._fork_server = machine.fork_server if spec.can_be_forked else None
        self._not_forked_because: str | None = None
        self._output: OutputReader | None = None
        self._temporary = folder / "tmp"
        self._offer: IO[str] | None = None

    def start(self) -> None:
        job, project, scratch = self._job, self._machine.project, Path(self._machine.scratch)
        for name in ("events", "flags", "out", "tmp"):
            (self._folder / name).mkdir(parents=True)
        (self._flags / events.SUPERVISED_FLAG).touch()
        if self._machine.node_scratch:
            name = job.address_of(self._spec.name).replace("/", "-")
            self._temporary = Path(self._machine.node_scratch, name)
            self._temporary.mkdir(parents=True)
        elif len(str(self._temporary)) > _MAX_TEMPORARY_PATH and os.access("/tmp", os.W_OK):
            self._temporary = Path(tempfile.mkdtemp(prefix="profine-", dir="/tmp")).resolve()

        env = environment.variables(job.env, str(scratch / "probe"), job.seed)
        writable = sharing.link_compiler_headers(env, project, self._temporary)
        if self._spec.compile_cache is not None:
            caches = str(scratch / "caches" / self._spec.compile_cache)
            env.update(
                TORCHINDUCTOR_CACHE_DIR=caches, TRITON_CACHE_DIR=os.path.join(caches, "triton")
            )
        writable += sharing.writable_folders(env, project, job.allow_writes)
        writable += [str(self._folder), str(self._temporary)]
        shared, new_shared = sharing.shared_folders(env, project, job.shared_folders)
        is_altered = self._spec.is_altered
        self._config = config = RunConfig(
            *(replace(job, env={}), self._spec.plan, project, str(self._folder / "fs"), writable),
            shared=[] if is_altered else shared,
            new_shared=[] if is_altered else new_shared,
            is_altered=is_altered,
            is_disposable=self._machine.lease is not None,
        )
        self._overlay = overlay = self._mirror(config)
        cwd = os.path.normpath(os.path.join(project, job.cwd))
        overlay.open_up(cwd)
        self._mirror_built = time.time()

        (self._folder / "run.json").write_text(encode(config), encoding="utf-8")
        own = {"PROFINE_RUN": self._folder, "TMPDIR": self._temporary, "PWD": overlay.inside(cwd)}
        arguments = job.arguments if self._spec.arguments is None else self._spec.arguments
        request = ForkRequest(
            cwd=overlay.inside(cwd),
            env={name: str(value) for name, value in own.items()},
            arguments=[*self._target(cwd), *arguments],
            libraries=job.libraries,
        )
        self._cwd = request.cwd
        self._command = [*self._machine.command, *request.arguments]
        if self._fork_server is not None:
            self._process = ForkedProcess(self._fork_server, request, self._folder)
        else:
            self._process = subprocess.Popen(
                self._command,
                cwd=request.cwd,
                env={**env, **request.env},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                preexec_fn=None if sys.platform == "win32" else os.setpgrp,
            )
        assert self._process.stdout is not None
        hidden = [os.path.join(overlay.inside(project), ""), overlay.top]
        self._output = OutputReader(
            self._process.stdout, self._forward, hidden, credentials_in(env)
        )

    def _mirror(self, config: RunConfig) -> Overlay:
        project, scratch = config.project, Path(self._machine.scratch)
        overlay = Overlay(config.overlay, project, config.writable)
        overlay.share(config.shared, until=(self._flags / events.SEALED_FLAG).exists)
        mirror.build(overlay, project, str(scratch / "sets" / self._spec.files))
        mirror.hide(overlay, project, self._spec.absent)
        if not (config.is_disposable or landlock.is_available()):
            in_place = [sharing.located(name, project) for name in config.job.read_in_place]
            Shadow(str(scratch / "shadow"), project, in_place).take_over_stand_ins(overlay)
        return overlay

    def forward_output(self) -> None:
        if self._output is not None:
            self._output.start()

    @property
    def pid(self) -> int:
        is_alive = self.outcome is None or self.is_kept
        return self._process.pid if self._process is not None and is_alive else 0

    def poll(self) -> None:
        assert self._process is not None
        exit_code = self._process.poll()
        if self._process.pid:
            self._read_events()
        if self._fork_server is not None and (exit_code or self._needs_fresh_start):
            self._start_afresh()  # The fork itself may have caused the failure.
        elif self._refusal is not None:
            self.end("refused")
        elif self._has_finished:
            self.end("finished")
        elif exit_code is not None:
            self.end("exited")
        else:
            self._thaw_if_its_turn()
            self._end_if_deadlocked()

    @property
    def is_kept(self) -> bool:
        """Return whether it has finished its plan, and waits for a later job's."""
        return self._offer is not None and not self._offer.closed

    @property
    def is_still_wanted(self) -> bool:
        """Return whether a kept run is alive, and no job has released it."""
        assert self._process is not None
        return self._process.poll() is None and not (self._flags / events.RELEASED_FLAG).exists()

    def kill(self) -> None:
        assert self._process is not None
        if isinstance(self._process, ForkedProcess):
            self._process.kill()
        else:
            processes.kill_tree(self._process)
        if self._offer is not None:
            self._offer.close()
        (self._flags / events.SUPERVISED_FLAG).unlink()

    def end(self, outcome: events.Outcome) -> None:
        if self.outcome is not None or self._process is None or self._output is None:
            return
        if outcome == "finished" and self._can_go_on:
            self.freeze()
            self._offer = offer(self._folder, self.pid)
        else:
            self.kill()
        self.outcome = outcome
        if self._output.is_alive() and not self.is_kept:
            self._output.join(timeout=2)
        if self._machine.keeps_files:
            (self._folder / "output.log").write_text(self._output.tail, "utf-8")
        ended = events.Ended(
            run=self._spec.name,
            outcome=outcome,
            exit_code=self._process.returncode if outcome == "exited" else None,
            reached=self.reached,
            refusal=self._refusal,
            command=self._command,
            seconds=time.monotonic() - self._started,
            output_tail=self._output.tail,
            files=sorted(path.name for path in output_files(self._folder)),
            folder=self._cwd,
            was_forked=self._fork_server is not None,
            not_forked_because=self._not_forked_because,
            held=list(self._held)[-_MAX_HELD:],
            is_kept=self.is_kept,
            positions=self._stopped_at if outcome in ("timeout", "hung") else [],
        )
        self._emit(self._with_files_settled(ended))

    def remove_mirror(self) -> None:
        for folder in (self._folder / "fs", self._temporary):
            remove_tree(folder)

    def _with_files_settled(self, ended: events.Ended) -> events.Ended:
        overlay, project = self._overlay, self._machine.project
        if ended.exit_code:
            guarded = aftermath.guarded_path(overlay, ended.folder, ended.output_tail)
            logs = aftermath.written_logs(overlay, project, self._mirror_built)
            return replace(ended, guarded=guarded, logs=logs)
        if ended.outcome not in ("finished", "exited"):
            return ended
        shared_folders.publish_new(overlay, self._config, str(self._folder))
        if not isinstance(self._spec.plan, ProfilePlan):
            return ended
        times = self._mirror_built, self._first_step_ended or self._mirror_built
        return replace(ended, prepared=aftermath.prepared_folders(overlay, project, *times))

    def _start_afresh(self) -> None:
        assert isinstance(self._process, ForkedProcess)
        self._process.kill()
        asked = self._needs_fresh_start
        self._not_forked_because = asked.cause if asked else "its fork failed"
        self.remove_mirror()
        remove_tree(self._folder)
        self._fork_server, self._temporary = None, self._folder / "tmp"
        self._frozen = False
        self._forget_events()
        self.start()
        self.forward_output()

    def _target(self, cwd: str) -> list[str]:
        if self._job.module is not None:
            return ["-m", self._job.module]
        script = os.path.relpath(os.path.join(self._machine.project, self._job.script), cwd)
        return [os.path.join(os.curdir, script) if script.startswith("-") else script]

    def _forward(self, text: str) -> None:
        self._emit(events.Output(self._spec.name, text))
