"""Applies edits one after another, to copies of the user's files."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from profine_ls.analysis.python.program import Program
from profine_ls.context import Context, LlmRewrite, Rewrite
from profine_ls.errors import ProfineError
from profine_ls.measure.claims import places_not_run
from profine_ls.measure.versions import moved_places
from profine_ls.records.base import EditClass, Location
from profine_ls.records.changes import AppliedEdit
from profine_ls.records.reasons import Reason, because
from profine_ls.report.reasons import sentence
from profine_ls.rules.engine import Issue, find_issues, why_nothing_was_found
from profine_ls.rules.fixing import fix_all
from profine_ls.source.edits import merged
from profine_ls.source.project import Files
from profine_ls.source.text import FileLine
from profine_ls.source.touched import touched_statements
from profine_ls.source.versions import Version
from profine_ls.store.measurements import Measurements


class NoFix(ProfineError):
    """A rule has nothing that it can change."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(sentence(reason))
        self.reason = reason


def reason_of(error: ProfineError) -> Reason:
    return error.reason if isinstance(error, NoFix) else because("message", text=error)


@dataclass(frozen=True)
class Stack:
    """Holds edits that were applied one after another, each with the version that it gave."""

    original: Version
    steps: tuple[tuple[AppliedEdit, Version], ...] = ()
    measured: Measurements | None = None  # The fixes are built from this profile's facts.
    needs_proof: bool = False
    # These lines of the original run in the check. A finding elsewhere could not be tested.
    lines_run: Collection[FileLine] | None = None

    @property
    def version(self) -> Version:
        return self.steps[-1][1] if self.steps else self.original

    @property
    def edits(self) -> list[AppliedEdit]:
        return [self._as_it_stands(applied, version) for applied, version in self.steps]

    @property
    def edit_class(self) -> EditClass:
        return EditClass.loosest(*(applied.edit_class for applied, _ in self.steps))

    @property
    def rules(self) -> list[str]:
        return [applied.rule for applied, _ in self.steps]

    @property
    def arguments(self) -> list[str] | None:
        """Return the script's arguments, or None unless an edit changed them."""
        return None if self.version.arguments is None else list(self.version.arguments)

    def extended(self, context: Context, rule: str) -> "Stack":
        """Add a rule's fixes, after those of its prerequisites that find anything."""
        entry, stack = context.catalog[rule], self
        if rule in self.rules:
            return self
        self.refuse_alternatives(context, rule)
        for needed in filter(context.catalog.__contains__, entry.prerequisites):
            with contextlib.suppress(NoFix):
                stack = stack._with(context, needed)
        return stack._with(context, rule)

    def program(self, context: Context) -> Program:
        project, files = context.project.overlaid(self.version.all_files), self.version.files
        if self.measured is None:
            return Program(project, files)
        profile = self.measured.profile
        if self.version.arguments is not None:
            profile = profile.model_copy(update={"arguments": list(self.version.arguments)})
        return Program(project, files, profile, self.measured.run)

    def refuse_alternatives(self, context: Context, rule: str) -> None:
        for applied in filter(context.catalog.__contains__, self.rules):
            if context.catalog[rule].excludes(context.catalog[applied]):
                raise NoFix(because("alternative", rule=applied))

    def with_rewrite(self, rewrite: Rewrite) -> "Stack":
        """Add a rewrite, which may have been written for the code before the earlier edits."""
        before = {path: self.version.files[path] for path in rewrite.edited}
        after = {}
        for path, file in rewrite.edited.items():
            if (both := merged(rewrite.originals[path], before[path], file)) is None:
                raise NoFix(because("rewrite_clashes", rule=", ".join(self.rules)))
            after[path] = both
        written = _touched(after, before)
        llm = rewrite.llm if isinstance(rewrite, LlmRewrite) else None
        applied = AppliedEdit(
            rule=rewrite.rule,
            title=f"{rewrite.title} (written by an LLM)" if llm else rewrite.title,
            edit_class=rewrite.edit_class,
            files=sorted(after),
            found_at=moved_places(_touched(before, after), self.version.files, self.original.files),
            llm=llm,
            written=written,
        )
        return self._followed_by(applied, after)

    def _followed_by(self, applied: AppliedEdit, files: Files) -> "Stack":
        version = self.version.edited("with " + ", ".join([*self.rules, applied.rule]), files)
        if applied.arguments is not None:
            version = replace(version, arguments=tuple(applied.arguments))
        return replace(self, steps=(*self.steps, (applied, version)))

    def _as_it_stands(self, applied: AppliedEdit, version: Version) -> AppliedEdit:
        """Update the lines that a rewrite wrote, which later edits may move or take over."""
        written = {"written": moved_places(applied.written, version.files, self.version.files)}
        return applied.model_copy(
            update={**written, "llm": applied.llm and applied.llm.model_copy(update=written)}
        )

    def _with(self, context: Context, rule: str) -> "Stack":
        entry, program = context.catalog[rule], self.program(context)
        issues = [] if rule in self.rules else find_issues(program, {rule: entry}, None, [rule])
        is_testable = self._is_testable if any(map(self._is_testable, issues)) else bool
        issues = list(filter(is_testable, issues))
        fixed = fix_all(program, issues, [rule], is_wanted=is_testable)
        if fixed.errors:
            raise NoFix(reason_of(fixed.errors[0]))
        by_arguments = [issue for issue in issues if issue.arguments is not None][:1]
        if not fixed.files and not by_arguments:
            reasons = (issue.obstacle or because("advice_only") for issue in issues)
            raise NoFix(next(reasons, None) or why_nothing_was_found(program, rule, entry))
        applied = AppliedEdit(
            rule=rule,
            title=entry.title,
            edit_class=entry.edit_class,
            files=sorted(fixed.files),
            found_at=self._in_the_original([*fixed.issues, *by_arguments]),
            arguments=by_arguments[0].arguments if by_arguments else None,
        )
        needs_proof = self.needs_proof or any(i.fix_level == "needs_proof" for i in fixed.issues)
        return replace(self._followed_by(applied, fixed.files), needs_proof=needs_proof)

    def _is_testable(self, issue: Issue) -> bool:
        """Return whether the issue is in a file that was imported, on a line that ran."""
        measured = self.measured
        if measured and measured.run and (imported := measured.run.facts.imported):
            idle = measured.snapshot.keys() - {*imported, measured.profile.script}
            if issue.path in idle:
                return False
        places = self._in_the_original([issue])
        return self.lines_run is None or not places_not_run(places, self.original, self.lines_run)

    def _in_the_original(self, issues: Sequence[Issue]) -> list[Location]:
        """Return the issues' places in the original, without lines that an edit wrote."""
        return [
            place
            for issue in issues
            if issue.path in self.original.files
            for place in moved_places(
                [issue.place], {issue.path: issue.finding.module.source}, self.original.files
            )
        ]


def _touched(files: Files, others: Files) -> list[Location]:
    return [
        Location(file=path, line=line)
        for path, file in files.items()
        for line in touched_statements(file, others[path])
    ]
