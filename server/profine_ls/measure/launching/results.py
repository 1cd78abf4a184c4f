"""Holds how a run ended, and what the probe wrote in it."""

from dataclasses import dataclass

from profine_ls.probe.wire.events import Ended
from profine_ls.probe.wire.jobs import Job
from profine_ls.probe.wire.results import ProbeResult, WorkerResult


@dataclass(frozen=True)
class Execution:
    job: Job
    ended: Ended


@dataclass(frozen=True)
class Results:
    ranks: list[ProbeResult]

    @property
    def result(self) -> ProbeResult:
        return self.ranks[0]


@dataclass(frozen=True)
class RunResult(Results, Execution):
    workers: list[WorkerResult]
