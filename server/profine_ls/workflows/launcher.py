"""Runs versions of one script on one machine, and collects what the probe wrote."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass

from profine_ls.errors import ProfineError
from profine_ls.records.probe import Environment, Plan, ProbeResult, WorkerResult
from profine_ls.records.runs import RunKind
from profine_ls.runners.failures import failure_of
from profine_ls.runners.interpreter import find_command
from profine_ls.runners.local import LocalRunner
from profine_ls.runners.protocol import (
    Ended,
    Failed,
    Job,
    Output,
    Progress,
    Runner,
    RunSpec,
    Workspace,
)
from profine_ls.settings.project import DEFAULT_TIMEOUT_S, MIN_TIMED_STEPS, RunSettings
from profine_ls.settings.tables import load_hardware
from profine_ls.workflows.context import Context
from profine_ls.workflows.targets import module_name, named_loop, with_import_hint
from profine_ls.workflows.versions import Version, store_run


@dataclass(frozen=True)
class Outcome:
    job: Job
    ended: Ended
    ranks: list[ProbeResult]
    workers: list[WorkerResult]

    @property
    def result(self) -> ProbeResult:
        return self.ranks[0]


@contextmanager
def open_launcher(context: Context, script: str, overrides: RunSettings) -> Iterator["Launcher"]:
    settings = context.settings.for_script(script).overridden_by(overrides)
    root = context.project.root
    presets = load_hardware(root)
    hardware = settings.hardware or "local"
    if hardware not in presets:
        raise ProfineError(f"Unknown hardware {hardware!r}. Choose from: {', '.join(presets)}.")
    if (settings.warmup or 0) + MIN_TIMED_STEPS > (settings.steps or float("inf")):
        message = f"--steps includes the warm-up, and must exceed it by at least {MIN_TIMED_STEPS}."
        raise ProfineError(message)
    if not (root / (settings.cwd or ".")).is_dir():
        raise ProfineError(f"The working directory {settings.cwd} does not exist.")
    context.store.prepare()  # better to fail now than after the run
    runner: Runner = LocalRunner(root, find_command(root, settings))
    with runner.open() as workspace:
        yield Launcher(context, script, settings, hardware, workspace)


class Launcher:
    def __init__(
        self,
        context: Context,
        script: str,
        settings: RunSettings,
        hardware: str,
        workspace: Workspace,
    ) -> None:
        self.context, self.script, self.settings, self.hardware = (
            context,
            script,
            settings,
            hardware,
        )
        self.arguments = settings.args or []
        self.timeout_s = settings.timeout or DEFAULT_TIMEOUT_S
        self._module = module_name(context, script, settings)
        self._loop = named_loop(context, script, settings)
        self._workspace = workspace
        self._sent: set[str] = set()
        self._job_numbers = itertools.count(1)

    @property
    def can_take_turns(self) -> bool:
        return self._workspace.can_take_turns

    def requested_steps(self) -> tuple[int | None, int | None]:
        """Warm-up and timed steps. None where the user left the choice to Profine."""
        steps, warmup = self.settings.steps, self.settings.warmup
        if warmup is None and steps is not None:
            warmup = steps // 2
        if warmup is None:
            return None, None
        warmup = max(1, warmup)  # the first step has no known start
        return warmup, None if steps is None else steps - warmup

    def run(
        self, activity: str, versions: Mapping[str, Version], plan: Plan, seed: int | None = None
    ) -> dict[str, Outcome]:
        """Start the versions together. The first that fails raises, and ends the others."""
        self.context.raise_if_cancelled()
        job = Job(
            id=str(next(self._job_numbers)),
            runs=[
                RunSpec(name=name, files=self._send(v), plan=plan) for name, v in versions.items()
            ],
            script=self.script,
            module=self._module,
            loop=self._loop,
            cwd=self.settings.cwd or ".",
            arguments=self.arguments,
            env=self.settings.env,
            shared_folders=self.settings.shared_folders or [],
            seed=seed,
            timeout_s=self.timeout_s,
        )
        observer = self.context.observer
        observer.progress(f"{activity}: starting {self.script}")
        outcomes = {}
        with closing(self._workspace.execute(job, self.context.cancel)) as events:
            for event in events:
                match event:
                    case Output():
                        observer.output(event.text)
                    case Progress():
                        observer.progress(f"{activity}: {event.phase}, step {event.step}")
                    case Failed():
                        raise ProfineError(f"The run could not be set up: {event.message}")
                    case Ended():
                        outcomes[event.run] = self._collect(job, event)
        return outcomes

    def fetch(self, outcome: Outcome, name: str) -> Iterator[bytes]:
        return self._workspace.fetch(outcome.job, outcome.ended.run, name)

    def store_run(
        self,
        run_id: str,
        kind: RunKind,
        environment: Environment,
        version: Version,
        files: Mapping[str, bytes],
    ) -> None:
        store_run(
            self.context,
            run_id,
            kind,
            script=self.script,
            arguments=self.arguments,
            hardware=self.hardware,
            environment=environment,
            snapshot=version.files,
            files=files,
        )

    def _send(self, version: Version) -> str:
        if version.key not in self._sent:
            files = {**self.context.project.overlays, **version.files}
            self._workspace.put(version.key, {path: file.encode() for path, file in files.items()})
            self._sent.add(version.key)
        return version.key

    def _collect(self, job: Job, ended: Ended) -> Outcome:
        if failure := failure_of(ended, job):
            raise with_import_hint(failure, self.context)

        def contents(prefix: str) -> list[bytes]:
            names = (name for name in ended.files if name.startswith(prefix))
            return [b"".join(self._workspace.fetch(job, ended.run, name)) for name in names]

        ranks = sorted(
            map(ProbeResult.model_validate_json, contents("result-")), key=lambda r: r.rank
        )
        workers = [WorkerResult.model_validate_json(data) for data in contents("worker-")]
        return Outcome(job, ended, ranks, workers)
