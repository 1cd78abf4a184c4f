"""What each tool does. These run on a thread."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.mcp import answers
from profine_ls.mcp.calls import Call
from profine_ls.mcp.permissions import Bill, Permissions
from profine_ls.records.changes import ChangeManifest, Half
from profine_ls.report.profile_view import ProfileView
from profine_ls.search.options import SearchOptions
from profine_ls.settings.project import RunSettings
from profine_ls.source.project import Project, python_files
from profine_ls.stages import benchmark, optimize, shadow
from profine_ls.stages.check import Action, check
from profine_ls.stages.interpret import interpret
from profine_ls.stages.profile import profile
from profine_ls.standby import Standby
from profine_ls.store.folder import PATCH, Store
from profine_ls.store.measurements import Measurements


class Tools:
    def __init__(self, permissions: Permissions, output: Path, settings: RunSettings) -> None:
        """Keep the user's `settings`, which choose the interpreter."""
        self.permissions, self._output, self._settings = permissions, output, settings
        self.standby = Standby()
        # The editor passes its token like this, and no script may inherit it.
        self._modal_token = json.loads(os.environ.pop("PROFINE_MODAL_TOKEN", "{}"))

    def check(self, call: Call, paths: list[str], fix: bool) -> answers.Checked:
        if fix:
            self.permissions.require_apply()
        context = self._context(call)
        files = [file for name in paths or ["."] for file in self._files_in(name)]
        action: Action = "fix" if fix else "report"
        record = check(context, files, context.catalog, action, requested=context.requested)
        return answers.checked(record)

    def profile(self, call: Call, script: str, wishes: RunSettings) -> answers.Profiled:
        with self._running(call, script, wishes) as (context, path, bill):
            record = profile(context, path, bill.settings)
            bill.dollars = record.spent_dollars
        view = ProfileView(record, Measurements.of(context.store, record).snapshot)
        return answers.profiled(view, interpret(context, record), call.notices)

    def benchmark(
        self,
        call: Call,
        script: str,
        wishes: RunSettings,
        base: str | None,
        budget_s: float,
        only: Half | None,
    ) -> answers.Benchmarked:
        with self._running(call, script, wishes) as (context, path, bill):
            if base is None:
                sides = benchmark.sides_from_history(context, path)
            else:
                sides = benchmark.sides_from_git(context, path, base, bill.settings)
            record = benchmark.benchmark(
                context, path, sides, bill.settings, budget_s=budget_s, names_lines=True, only=only
            )
            bill.dollars = record.spent_dollars
        return answers.benchmarked(record, self._notices(call))

    def hot(self, call: Call, script: str, wishes: RunSettings) -> answers.HotFunctions:
        with self._running(call, script, wishes) as (context, path, bill):
            found = shadow.hot_functions(context, path, bill.settings)
        return answers.hot_functions(found, self._notices(call))

    def tried(self, call: Call, script: str, wishes: RunSettings) -> answers.Tried:
        with self._running(call, script, wishes) as (context, path, bill):
            shadowing = shadow.try_rewrite(context, path, bill.settings)
        return answers.tried(shadowing, self._notices(call))

    def unload(self) -> str:
        was_loaded = self.standby.waiting is not None
        self.standby.stop()
        return "The baseline's processes have ended." if was_loaded else "Nothing was loaded."

    def optimize(
        self, call: Call, script: str, wishes: RunSettings, options: SearchOptions, apply: bool
    ) -> answers.Optimized:
        if apply:
            self.permissions.require_apply()
        with self._running(call, script, wishes) as (context, path, bill):
            result = optimize.optimize(context, path, bill.settings, options)
            bill.dollars = result.record.spent_dollars
        context.raise_if_cancelled()
        record = result.record
        if apply:
            for edited in result.edited:
                self.permissions.inside(edited)
            record = optimize.apply(context, result)
        patch = context.store.folder_of(ChangeManifest) / PATCH
        return answers.optimized(record, str(patch), call.notices)

    def _notices(self, call: Call) -> list[str]:
        if waiting := self.standby.waiting:
            call.notice(f"{waiting.description} Call `unload` before you run it yourself.")
        return call.notices

    def _context(self, call: Call) -> Context:
        project, store = Project(self.permissions.root), Store(self._output)
        return Context(project, store, call, call.cancel, self._modal_token, standby=self.standby)

    def _files_in(self, name: str) -> list[Path]:
        """List the Python files at a path, skipping a folder's links to outside the project."""
        path, root = self.permissions.inside(name), self.permissions.root
        if not path.is_dir():
            return [path]
        found = python_files(path)
        return [file for file in found if Path(os.path.realpath(file)).is_relative_to(root)]

    @contextmanager
    def _running(
        self, call: Call, script: str, wishes: RunSettings
    ) -> Iterator[tuple[Context, str, Bill]]:
        context, file = self._context(call), self.permissions.inside(script)
        if not file.is_file():
            raise ProfineError(f"There is no such file in {self.permissions.root}.", script)
        path = context.project.relative(file)
        with self.permissions.paying(context, path, self._settings.overridden_by(wishes)) as bill:
            call.bill = bill
            yield context, path, bill
