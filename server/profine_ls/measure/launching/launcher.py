"""Runs versions of one script on one machine, and collects what the probe wrote."""

import itertools
import json
import logging
import math
import os
import shlex
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from profine_ls.context import Context
from profine_ls.errors import OutOfBudget, ProfineError
from profine_ls.measure.launching.compile_caches import CompileCaches
from profine_ls.measure.launching.conditions import conditions_of
from profine_ls.measure.launching.keeping import KeptRuns, key_of, memory_growth
from profine_ls.measure.launching.machines import preset_names
from profine_ls.measure.launching.results import Execution, Results, RunResult
from profine_ls.measure.launching.starting import (
    folder_name,
    module_name,
    named_loop,
    with_cell,
    with_folder_hint,
    with_import_hint,
)
from profine_ls.probe.host.station import PROBE_NAME
from profine_ls.probe.wire.events import (
    Ended,
    Failed,
    Keeping,
    Output,
    Progress,
    Stalled,
    SweptSoFar,
)
from profine_ls.probe.wire.jobs import (
    EvidencePlan,
    Job,
    Library,
    Plan,
    ProfilePlan,
    RunSpec,
    SweepPlan,
)
from profine_ls.probe.wire.results import Environment, ProbeResult, WorkerResult
from profine_ls.records import stalls
from profine_ls.records.base import parse_result
from profine_ls.records.runs import RunKind, RunRecord
from profine_ls.report.sentences import fewer_threads
from profine_ls.runners.failures import ScriptFailed, failure_of
from profine_ls.runners.protocol import Workspace
from profine_ls.settings.hardware import SLURM, find_device, find_hardware
from profine_ls.settings.project import DEFAULT_TIMEOUT_S, RunSettings
from profine_ls.source.versions import Version

T = TypeVar("T")

BASELINE, CANDIDATE = "baseline", "candidate"
SEED = 0

_ONLY = "only"  # This names a run that is compared with no other.
_log = logging.getLogger(__name__)
_TARGET_DRIVER = f"{PROBE_NAME}.target_driver"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS")


class Launcher:
    def __init__(
        self,
        context: Context,
        script: str,
        settings: RunSettings,
        workspace: Workspace,
    ) -> None:
        self.context, self.script, self.settings = context, script, settings
        self.hardware = preset_names(settings)[0]
        # This opens a launcher on a further machine, as many times as were asked for.
        self.another: Callable[[], Launcher] | None = None
        self.arguments = settings.args or []
        self.timeout_s = settings.timeout or DEFAULT_TIMEOUT_S
        self.forks_follow = False
        self.compile_caches, self.kept = CompileCaches(), KeptRuns()
        self.describe: Callable[[str], str] = str  # This adds to a progress message.
        self.swept: SweptSoFar | None = None  # This is the latest report of a module's sweep.
        self._deadline = math.inf
        self._module = module_name(context, script, settings)
        self._loop = named_loop(context, script, settings)
        self._workspace = workspace
        self._folder = folder_name(context, settings)
        self._libraries: list[Library] | None = None  # The first run gives them.
        self._sent: dict[str, Version] = {}
        self._job_numbers = itertools.count(1)

    @property
    def can_take_turns(self) -> bool:
        return self._workspace.can_take_turns

    @property
    def may_stand_by(self) -> bool:
        return self._workspace.may_stand_by

    @property
    def nodes(self) -> int:
        is_on_slurm = find_hardware(self.context.project.root, self.hardware).runner == SLURM
        return self.settings.slurm.nodes if is_on_slurm else 1

    @property
    def spent_dollars(self) -> float | None:
        return self._workspace.spent_dollars

    @property
    def conditions(self) -> str:
        return conditions_of(self.script, self.settings)

    def other_load(self, run: ProbeResult) -> float:
        """Return how many of the cores that a run needs are kept busy by other programs."""
        load = self._workspace.load()
        return load.competing_with(run) if load else 0.0

    def leave_busy_cores(self) -> None:
        """Limit the threads to the free cores, since more would make the times erratic."""
        given = {**os.environ, **self.settings.local_env, **self.settings.env}
        if self._sent or any(name in given for name in _THREAD_VARIABLES):
            return
        if (load := self._workspace.load()) and load.fitting_threads:
            env = dict.fromkeys(_THREAD_VARIABLES, str(load.fitting_threads))
            self.settings = self.settings.overridden_by(RunSettings(env=env))
            self.context.ui.notice(fewer_threads(load.busy_cores, load.fitting_threads))

    def requested_steps(self) -> tuple[int | None, int | None]:
        """Return the warm-up and timed steps, with None where the user did not choose."""
        steps, warmup = self.settings.steps, self.settings.warmup
        if warmup is None and steps is not None:
            warmup = steps // 2
        if warmup is None:
            return None, None
        warmup = max(1, warmup)  # The first step has no known start.
        return warmup, None if steps is None else steps - warmup

    @contextmanager
    def limited_to(self, seconds: float) -> Iterator[float]:
        """Shorten the timeout of each run, and yield the timeout that is in force."""
        usual, self.timeout_s = self.timeout_s, min(self.timeout_s, seconds)
        try:
            yield self.timeout_s
        finally:
            self.timeout_s = usual

    @contextmanager
    def until(self, deadline: float) -> Iterator[None]:
        """Make any job that has not ended by the deadline raise OutOfBudget."""
        usual, self._deadline = self._deadline, min(self._deadline, deadline)
        try:
            yield
        finally:
            self._deadline = usual

    @contextmanager
    def with_arguments(self, arguments: list[str]) -> Iterator[None]:
        usual, self.arguments = self.arguments, arguments
        try:
            yield
        finally:
            self.arguments = usual

    def dollars_per_hour(self, outcome: Results) -> float | None:
        if self._workspace.dollars_per_hour is not None:
            return self._workspace.dollars_per_hour
        known = find_device(self.context.project.root, outcome.result.environment.device_name)
        if self.settings.dollars_per_hour is None and known and known.dollars_per_hour:
            return known.dollars_per_hour * len(outcome.ranks)
        return self.settings.dollars_per_hour

    def run(
        self,
        activity: str,
        versions: Mapping[str, Version],
        plan: Plan,
        seed: int | None = None,
        keeps: bool = False,
    ) -> dict[str, RunResult]:
        """Start the versions together. The first that fails raises, and ends the others.

        With `keeps`, a run that was slow to start may be kept, and the caller must adopt it.
        """
        job = self._job(versions, plan, seed, keeps)
        try:
            with closing(self._endings(activity, job)) as endings:
                return {ended.run: self.collect(Execution(job, ended)) for ended in endings}
        except ScriptFailed as error:
            # A kept run may have held the memory or the port that this one needed.
            if not (error.lacked_room and self.kept.release_all()):
                raise
        return self.run(activity, versions, plan, seed, keeps)

    def attempt(self, activity: str, version: Version, plan: Plan) -> Execution:
        """Make one run, whose files can be fetched however it ends."""
        return self.attempts(activity, {_ONLY: version}, plan)[0]

    def attempts(
        self,
        activity: str,
        versions: Mapping[str, Version],
        plan: Plan,
        seed: int | None = None,
        keeps: bool = False,
    ) -> list[Execution]:
        """Start the versions together, and let each end in its own way."""
        job = self._job(versions, plan, seed, keeps)
        return [Execution(job, ended) for ended in self._endings(activity, job)]

    def resume(
        self, activity: str, versions: Mapping[str, Version], plan: Plan, keeps: bool
    ) -> list[ProbeResult] | None:
        """Give the versions' kept runs a plan. Return None if one ends or fails before its end."""
        kept = {name: self.kept.runs[key_of(version, plan)] for name, version in versions.items()}
        job = self._job(versions, plan, SEED, keeps, starts=False)
        job = replace(job, runs=[replace(run, resumes=kept[run.name].address) for run in job.runs])
        results: dict[str, ProbeResult] = {}
        try:
            with closing(self._endings(activity, job)) as endings:
                for ended in endings:
                    if ended.outcome != "finished":
                        return None
                    result = results[ended.run] = self.collect(Execution(job, ended)).result
                    kept[ended.run].steps = len(result.step_ms) + len(result.spread_ms)
        finally:
            for version in () if keeps and len(results) == len(kept) else versions.values():
                self.kept.release(key_of(version, plan))
        return [results[name] for name in versions]

    def failure_of(self, execution: Execution) -> ProfineError | None:
        failure = failure_of(execution.ended, execution.job)
        if failure is None:
            return None
        spec = next(spec for spec in execution.job.runs if spec.name == execution.ended.run)
        failure = with_folder_hint(with_cell(failure, self._sent[spec.files]), self._folder)
        return with_import_hint(failure, self.context)

    def collect(self, execution: Execution) -> RunResult:
        if failure := self.failure_of(execution):
            raise failure
        ranks = sorted(self.results(execution, "result-", ProbeResult), key=lambda r: r.rank)
        if self._libraries is None:
            self._libraries = ranks[0].libraries
        # A worker may have been killed in the middle of its last line.
        files = self._contents(execution, "lines-")
        noted = (line for data in files for line in data.split(b"\n")[:-1])
        lines_run = sorted({(path, line) for path, line in map(json.loads, noted)})
        for rank in ranks:
            rank.lines_run = lines_run
        workers = self.results(execution, "worker-", WorkerResult)
        return RunResult(execution.job, execution.ended, ranks, workers)

    def results(self, execution: Execution, prefix: str, kind: type[T]) -> list[T]:
        return [parse_result(kind, data) for data in self._contents(execution, prefix)]

    def _contents(self, execution: Execution, prefix: str) -> list[bytes]:
        names = (name for name in execution.ended.files if name.startswith(prefix))
        return [b"".join(self.fetch(execution, name)) for name in names]

    def _job(
        self,
        versions: Mapping[str, Version],
        plan: Plan,
        seed: int | None,
        keeps: bool,
        starts: bool = True,
    ) -> Job:
        self.context.raise_if_cancelled()
        if (left_s := self._deadline - time.monotonic()) <= 0:
            raise OutOfBudget
        _log.debug("Plan for %s: %s", ", ".join(versions), plan)
        room = len(versions) * memory_growth(plan) if starts else 0
        return Job(
            id=str(next(self._job_numbers)),
            runs=[
                RunSpec(
                    name,
                    self._send(version),
                    plan,
                    self.compile_caches.of(version),
                    None if version.arguments is None else list(version.arguments),
                    [path for path, data in version.other_files.items() if data is None],
                    _is_altered(name, plan),
                )
                for name, version in versions.items()
            ],
            script=self.script,
            module=_TARGET_DRIVER if getattr(plan, "target", None) else self._module,
            loop=self._loop,
            cwd=self.settings.cwd or ".",
            arguments=self.arguments,
            env=self.settings.env,
            shared_folders=self.settings.shared_folders or [],
            seed=seed,
            timeout_s=min(self.timeout_s, left_s / len(versions)),
            forks_follow=self.forks_follow,
            allow_hosts=self.settings.allow_hosts or [],
            allow_writes=self.settings.allow_writes or [],
            read_in_place=self.settings.read_in_place or [],
            keeps_runs=keeps and self._workspace.can_keep_runs,
            libraries=self._libraries or [],
            releases=self.kept.make_room(room),
        )

    def _endings(self, activity: str, job: Job) -> Generator[Ended, None, None]:
        ui, is_profile = self.context.ui, isinstance(job.runs[0].plan, ProfilePlan | SweepPlan)

        def tell(detail: str) -> None:
            ui.progress(self.describe(f"{activity}{',' if ':' in activity else ':'} {detail}"))

        tell("resuming" if job.runs[0].resumes else f"starting {self.script} in {self._folder}")
        with ExitStack() as running:
            events = self._workspace.execute(job, self.context.cancel)
            running.callback(events.close)
            for event in events:
                match event:
                    case Output():
                        ui.output(event.text)
                    case Progress():
                        tell(f"{event.phase}, " * is_profile + f"step {event.step}")
                    case Stalled():
                        ui.notice(f"{stalls.stall(event.positions)} Cancel the run if it hangs.")
                    case SweptSoFar():
                        self.swept = event
                    case Keeping():
                        self.kept.hold(job.id, running.pop_all().close)
                        return
                    case Failed():
                        raise ProfineError(f"The run could not be set up: {event.message}")
                    case Ended():
                        _log.debug("%s (job %s, %s): %s", activity, job.id, event.run, _told(event))
                        if event.outcome == "timeout" and time.monotonic() >= self._deadline:
                            raise OutOfBudget
                        yield event

    def fetch(self, execution: Execution, name: str) -> Iterator[bytes]:
        return self._workspace.fetch(execution.job, execution.ended.run, name)

    def record_fields(self) -> dict[str, Any]:
        """Return the fields that every record of a run has."""
        place = {"script": self.script, "project_root": self.context.root_from_output}
        return {**place, "hardware": self.hardware, "spent_dollars": self.spent_dollars}

    def store_run(
        self,
        run_id: str,
        kind: RunKind,
        environment: Environment,
        version: Version,
        files: Mapping[str, bytes],
        target: str | None = None,
    ) -> None:
        run = RunRecord(
            id=run_id,
            kind=kind,
            script=None if target else self.script,
            target=target,
            arguments=self.arguments,
            hardware=self.hardware,
            environment=environment,
            conditions=self.conditions,
        )
        self.context.store.add_run(run, version, files, self.context.settings.keep_runs)

    def _send(self, version: Version) -> str:
        if version.key not in self._sent:
            files = {**self.context.project.overlays, **version.all_files}
            others = {path: data for path, data in version.other_files.items() if data is not None}
            contents = {path: file.program() for path, file in files.items()}
            self._workspace.put(version.key, contents | others)
            self._sent[version.key] = version
        return version.key


def _told(ended: Ended) -> str:
    if not ended.command:
        return f"resumed, and {ended.outcome} after {ended.seconds:.1f} s"
    forked = " (forked)" if ended.was_forked else ""
    if ended.not_forked_because:
        forked = f" (started afresh, as {ended.not_forked_because})"
    command = shlex.join(ended.command)
    return f"`{command}` {ended.outcome} after {ended.seconds:.1f} s{forked}, in {ended.folder}"


def _is_altered(name: str, plan: Plan) -> bool:
    """Return whether a run counts as altered, which bars it from filling the shared folders.

    Of a comparison's runs, only the baseline's first may fill them.
    """
    if isinstance(plan, EvidencePlan):
        return not (name == BASELINE and plan.is_as_written)
    return name != _ONLY
