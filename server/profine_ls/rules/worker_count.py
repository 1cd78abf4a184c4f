"""Estimates how many workers a loader needs."""

import ast
import math

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.syntax import is_main_guard
from profine_ls.probe.wire.facts import LoaderFacts
from profine_ls.records.profile import ProfileRecord
from profine_ls.rules.base import Module
from profine_ls.rules.spelling import Spelling, quoted, spell
from profine_ls.source.notebooks.notebook import is_notebook

_USUAL_WORKERS, _MAX_WORKERS = 8, 16


class WorkerCount:
    """This counts the workers that prepare a batch while the rest of the step runs, plus one."""

    def __init__(self, facts: StepFacts, loader: LoaderFacts | None) -> None:
        self._most, self._needs_fork = _USUAL_WORKERS, not (loader and _can_spawn(facts, loader))
        if loader and loader.samples and loader.batch_size:
            loading_ms = loader.samples.ms * loader.batch_size
            rest_ms = facts.profile.step_ms.mean * (1 - waiting_share(facts.profile))
            rest_ms = max(rest_ms, loading_ms / _MAX_WORKERS)
            self._most = min(math.ceil(loading_ms / rest_ms) + 1, _MAX_WORKERS)
        # This is for a configuration file, which cannot ask the machine.
        self.here = min(self._most, facts.record.cores or self._most)

    def code(self, module: Module, at: ast.expr) -> Spelling:
        """Write the count as code. A script that needs fork gets 0 where workers are spawned."""
        library = spell(module, "multiprocessing" if self._needs_fork else "os", at)
        cores = f"{library.code}.cpu_count()"
        if not self._needs_fork:
            return library._replace(code=f"min({self._most}, {cores} or 1)")
        forks = f"{library.code}.get_start_method() == {quoted(module, 'fork')}"
        return library._replace(code=f"min({self._most}, {cores}) if {forks} else 0")


def _can_spawn(facts: StepFacts, loader: LoaderFacts) -> bool:
    """Tell whether workers can be spawned, which reruns the top level and copies the dataset."""
    starts = (event.path[0] for event in facts.events("batch"))
    is_guarded = all(any(map(is_main_guard, where.ancestors(node))) for where, node in starts)
    return is_guarded and loader.can_be_spawned and not is_notebook(facts.profile.script or "")


def waiting_share(profile: ProfileRecord) -> float:
    lines = profile.lines
    total = sum(line.cost_ms for line in lines)
    return sum(line.bounds_ms.get("input", 0.0) for line in lines) / total if total else 0.0
