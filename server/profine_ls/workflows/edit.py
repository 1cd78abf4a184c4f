"""The edit stage: stacks of fixes, written beside the user's files and never over them."""

import ast
import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from profine_ls.errors import ProfineError
from profine_ls.reading.program import Program
from profine_ls.records.analysis import Suggestion, SuggestionReport
from profine_ls.records.base import EditClass, Location
from profine_ls.records.changes import AppliedEdit, ChangeManifest, SkippedEdit
from profine_ls.rules.engine import Issue, find_issues
from profine_ls.rules.fixing import fix_all
from profine_ls.source.edits import unchanged_lines
from profine_ls.source.project import read_source
from profine_ls.workflows.analysis import latest_measurements, suggest
from profine_ls.workflows.context import Context
from profine_ls.workflows.store import PATCH, file_name, serialize
from profine_ls.workflows.versions import Version, current_version, digest

EDITED_SCRIPT = "edited_train.py"


class NoFix(ProfineError):
    """A rule has nothing that it can change."""


@dataclass(frozen=True)
class Stack:
    """Edits that were applied one after another, each with the version that it gave."""

    original: Version
    steps: tuple[tuple[AppliedEdit, Version], ...] = ()

    @property
    def version(self) -> Version:
        return self.steps[-1][1] if self.steps else self.original

    @property
    def edits(self) -> list[AppliedEdit]:
        return [applied for applied, _ in self.steps]

    @property
    def edit_class(self) -> EditClass:
        return EditClass.loosest(*(applied.edit_class for applied in self.edits))

    @property
    def rules(self) -> list[str]:
        return [applied.rule for applied in self.edits]

    def extended(self, context: Context, rule: str) -> "Stack":
        """With a rule's fixes, after those of its prerequisites that find anything."""
        entry, stack = context.catalog[rule], self
        if rule in self.rules:
            return self
        for applied in self.rules:
            if entry.excludes(context.catalog[applied]):
                raise NoFix(f"it is an alternative to {applied}")
        for needed in filter(context.catalog.__contains__, entry.prerequisites):
            with contextlib.suppress(NoFix):
                stack = stack._with(context, needed)
        return stack._with(context, rule)

    def _with(self, context: Context, rule: str) -> "Stack":
        entry, files = context.catalog[rule], self.version.files
        program = Program(context.project.overlaid(files), files)
        issues = [] if rule in self.rules else find_issues(program, {rule: entry}, files, [rule])
        fixed = fix_all(program, issues, [rule])
        if fixed.errors:
            raise NoFix(str(fixed.errors[0]))
        if not fixed.files:
            reasons = (
                str(issue.finding.fix or "it is advice, with no rewrite") for issue in issues
            )
            raise NoFix(next(reasons, "nothing in the code matches it"))
        version = self.version.edited("with " + ", ".join([*self.rules, rule]), fixed.files)
        applied = AppliedEdit(
            rule=rule,
            title=entry.title,
            edit_class=entry.edit_class,
            files=sorted(fixed.files),
            found_at=self._in_the_original(fixed.issues),
        )
        return replace(self, steps=(*self.steps, (applied, version)))

    def _in_the_original(self, issues: Sequence[Issue]) -> list[Location]:
        """Lines that an earlier edit wrote are left out; that edit answers for them."""
        places = []
        for issue in issues:
            module, node = issue.finding.module, issue.finding.node
            origins = unchanged_lines(
                module.source, self.original.files.get(issue.path, module.source)
            )
            statement = node if isinstance(node, ast.stmt) else module.statement_of(node)
            lines = (origins.get(line) for line in dict.fromkeys([node.lineno, statement.lineno]))
            places += [Location(file=issue.path, line=line) for line in lines if line]
        return places


def edit(
    context: Context,
    script: str,
    report: SuggestionReport | None,
    chosen: Sequence[str] = (),
    top: int = 1,
) -> ChangeManifest:
    """Apply the `chosen` ranks or rules, or else the `top` best suggestions that have a fix."""
    report = report or suggest(context, script, latest_measurements(context.store, script))
    if report.script != script:
        raise ProfineError(f"These suggestions are for {report.script}, not for {script}.")
    files = (finding.file for found in report.suggestions for finding in found.findings)
    stack = Stack(current_version(context, script, also=files))
    unhelpful = {found.rule: _why_not_unasked(found) for found in report.suggestions if not chosen}
    rules = [_rule_named(context, report.suggestions, name) for name in chosen]
    skipped = []
    for rule in dict.fromkeys(rules or [r for r in unhelpful if r in context.catalog]):
        if not chosen and len(stack.steps) >= top:
            break
        try:
            if reason := unhelpful.get(rule):
                raise NoFix(reason)
            stack = stack.extended(context, rule)
        except ProfineError as error:
            skipped.append(SkippedEdit(rule=rule, reason=str(error)))
    return save_edit(context, script, stack, skipped)


def save_edit(
    context: Context, script: str, stack: Stack, skipped: Iterable[SkippedEdit]
) -> ChangeManifest:
    manifest, files = _folder_contents(context, script, stack, list(skipped))
    for count, applied in enumerate(stack.edits, 1):
        _, own = _folder_contents(context, script, replace(stack, steps=stack.steps[:count]), [])
        files |= {f"{count:02}_{applied.rule}/{name}": data for name, data in own.items()}
    context.store.replace_folder(ChangeManifest, files)
    return manifest


def load_edit(
    context: Context, script: str, folder: Path | None
) -> tuple[Version, Version, EditClass, list[AppliedEdit] | None]:
    """The current code, the edited code in a folder, its class, and its edits if untouched."""
    folder = folder or context.store.folder_of(ChangeManifest)
    manifest = context.store.load(ChangeManifest, folder)
    if manifest.script != script:
        raise ProfineError(f"The edit in {folder} is for {manifest.script}, not for {script}.")
    current = current_version(context, script, also=manifest.files)
    for path, expected in manifest.original_digests.items():
        if path not in current.files or digest(current.files[path]) != expected:
            raise ProfineError("The file changed after the edit was made. Run `edit` again.", path)
    files = {path: read_source(folder / "files" / path, path) for path in manifest.files}
    files[script] = read_source(folder / EDITED_SCRIPT, script)
    rules = ", ".join(applied.rule for applied in manifest.applied)
    edited = current.edited(f"with {rules}" if rules else str(folder), files)
    if not edited.changes_from(current):
        raise ProfineError(f"There is nothing to compare: the edit in {folder} changes nothing.")
    # A class holds only for the text that the rules wrote.
    untouched = edited.diff_from(current) == manifest.diff
    classes = [applied.edit_class for applied in manifest.applied]
    return (
        current,
        edited,
        EditClass.loosest(*classes, *([] if untouched else [EditClass.REORDERED])),
        manifest.applied if untouched else None,
    )


def _why_not_unasked(found: Suggestion) -> str | None:
    asking = f"ask for it with --optimization {found.rule}"
    if found.no_effect or not found.fixable:
        return found.no_effect
    if found.edit_class is EditClass.CHANGES_TRAINING:
        return f"it changes the training; {asking}"
    return f"it suits only some scripts; {asking}" if found.level == "on_request" else None


def _rule_named(context: Context, suggestions: Sequence[Suggestion], name: str) -> str:
    rule = next((found.rule for found in suggestions if str(found.rank) == name), name)
    if rule not in context.catalog:
        offered = ", ".join(f"{found.rank} ({found.rule})" for found in suggestions) or "none"
        raise ProfineError(f"No optimization is called {name!r}. The suggestions are: {offered}.")
    return rule


def _folder_contents(
    context: Context, script: str, stack: Stack, skipped: list[SkippedEdit]
) -> tuple[ChangeManifest, dict[str, bytes]]:
    changed = stack.version.changes_from(stack.original)
    manifest = ChangeManifest(
        script=script,
        project_root=context.root_from_output,
        applied=stack.edits,
        skipped=skipped,
        files=sorted(changed),
        original_digests={
            path: digest(stack.original.files[path])
            for path in (script, *changed)
            if path in stack.original.files
        },
        diff=stack.version.diff_from(stack.original),
    )
    files = {f"files/{path}": file.encode() for path, file in changed.items()}
    files[EDITED_SCRIPT] = stack.version.files[script].encode()
    files[PATCH] = manifest.diff.encode()
    files[file_name(ChangeManifest)] = serialize(manifest)
    return manifest, files
