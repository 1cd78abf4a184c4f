"""The edit stage: stacks of fixes, written beside the user's files and never over them."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from profine_ls.errors import ProfineError
from profine_ls.reading.program import Program
from profine_ls.records.analysis import Suggestion, SuggestionReport
from profine_ls.records.base import EditClass, Location
from profine_ls.records.changes import AppliedEdit, ChangeManifest, SkippedEdit
from profine_ls.records.llm import LlmUse
from profine_ls.rules.engine import Issue, find_issues, why_nothing_was_found
from profine_ls.rules.fixing import fix_all
from profine_ls.source.edits import unchanged_lines
from profine_ls.source.project import Files, read_source
from profine_ls.source.touched import touched_statements
from profine_ls.workflows.analysis import latest_measurements, suggest_with
from profine_ls.workflows.assist import tasks
from profine_ls.workflows.assist.assistant import Assistant, assistant_for, required_assistant
from profine_ls.workflows.assist.author import Author
from profine_ls.workflows.assist.evidence import Evidence
from profine_ls.workflows.context import Context, Proposal
from profine_ls.workflows.measurements import Measurements
from profine_ls.workflows.store import PATCH, file_name, serialize
from profine_ls.workflows.versions import Version, current_version, digest, moved_places

EDITED_SCRIPT = "edited_train.py"

_NOT_IN_A_NAME = re.compile(r"[^\w.-]")


class NoFix(ProfineError):
    """A rule has nothing that it can change."""


@dataclass(frozen=True)
class Stack:
    """Edits that were applied one after another, each with the version that it gave."""

    original: Version
    steps: tuple[tuple[AppliedEdit, Version], ...] = ()
    measured: Measurements | None = None  # a profile, whose facts the fixes are built from
    needs_proof: bool = False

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

    def extended(self, context: Context, rule: str) -> "Stack":
        """With a rule's fixes, after those of its prerequisites that find anything."""
        entry, stack = context.catalog[rule], self
        if rule in self.rules:
            return self
        self.refuse_alternatives(context, rule)
        for needed in filter(context.catalog.__contains__, entry.prerequisites):
            with contextlib.suppress(NoFix):
                stack = stack._with(context, needed)
        return stack._with(context, rule)

    def refuse_alternatives(self, context: Context, rule: str) -> None:
        for applied in filter(context.catalog.__contains__, self.rules):
            if context.catalog[rule].excludes(context.catalog[applied]):
                raise NoFix(f"it is an alternative to {applied}")

    def with_proposal(self, task: tasks.Task, proposal: Proposal) -> "Stack":
        removed = _touched(proposal.originals, proposal.edited)
        written = _touched(proposal.edited, proposal.originals)
        applied = AppliedEdit(
            rule=task.rule,
            title=f"{task.title} (written by an LLM)",
            edit_class=task.edit_class,
            files=sorted(proposal.edited),
            found_at=moved_places(removed, self.version.files, self.original.files),
            llm=proposal.llm.model_copy(update={"written": written}),
        )
        return self._followed_by(applied, proposal.edited)

    def _followed_by(self, applied: AppliedEdit, files: Files) -> "Stack":
        version = self.version.edited("with " + ", ".join([*self.rules, applied.rule]), files)
        return replace(self, steps=(*self.steps, (applied, version)))

    def _as_it_stands(self, applied: AppliedEdit, version: Version) -> AppliedEdit:
        """Later edits move the lines that an LLM wrote, or take them over."""
        if applied.llm is None:
            return applied
        written = moved_places(applied.llm.written, version.files, self.version.files)
        return applied.model_copy(
            update={"llm": applied.llm.model_copy(update={"written": written})}
        )

    def _with(self, context: Context, rule: str) -> "Stack":
        entry, files = context.catalog[rule], self.version.files
        profile, run = (self.measured.profile, self.measured.run) if self.measured else (None, None)
        program = Program(context.project.overlaid(files), files, profile, run)
        issues = [] if rule in self.rules else find_issues(program, {rule: entry}, files, [rule])
        fixed = fix_all(program, issues, [rule])
        if fixed.errors:
            raise NoFix(str(fixed.errors[0]))
        if not fixed.files:
            reasons = (
                str(issue.finding.fix or "it is advice, with no rewrite") for issue in issues
            )
            raise NoFix(next(reasons, None) or why_nothing_was_found(program, rule, entry))
        applied = AppliedEdit(
            rule=rule,
            title=entry.title,
            edit_class=entry.edit_class,
            files=sorted(fixed.files),
            found_at=self._in_the_original(fixed.issues),
        )
        needs_proof = self.needs_proof or any(i.fix_level == "needs_proof" for i in fixed.issues)
        return replace(self._followed_by(applied, fixed.files), needs_proof=needs_proof)

    def _in_the_original(self, issues: Sequence[Issue]) -> list[Location]:
        """Lines that an earlier edit wrote are left out; that edit answers for them."""
        places = []
        for issue in issues:
            module = issue.finding.module
            origins = unchanged_lines(
                module.source, self.original.files.get(issue.path, module.source)
            )
            lines = map(origins.get, issue.found_lines)
            places += [Location(file=issue.path, line=line) for line in lines if line]
        return places


def edit(
    context: Context,
    script: str,
    report: SuggestionReport | None,
    chosen: Sequence[str] = (),
    top: int = 1,
) -> ChangeManifest:
    """Apply the `chosen` ranks, rules or hot lines, or else the `top` best suggestions.

    With an LLM, those include advice, and after them the hot spots that no rule covers.
    """
    names_a_line = any(map(tasks.place_named, chosen))
    assistant = required_assistant(context) if names_a_line else assistant_for(context)
    measurements = latest_measurements(context.store, script)
    if report is None and chosen:
        report = _ranked_by_an_llm(context, script, measurements)
    report = report or suggest_with(None if chosen else assistant, context, script, measurements)
    if report.script != script:
        raise ProfineError(f"These suggestions are for {report.script}, not for {script}.")
    files = [finding.file for found in report.suggestions for finding in found.findings]
    files += measurements.snapshot if measurements else []
    stack = Stack(current_version(context, script, also=files), measured=measurements)
    unasked = {} if chosen else _unasked(context, report)
    rules = [_rule_named(context, report.suggestions, name) for name in chosen]
    for place in filter(None, map(tasks.place_named, rules)):
        Evidence(script, stack.original.files, measurements).cost_at(place)
    skipped = []
    for rule in dict.fromkeys(rules or unasked):
        if not chosen and len(stack.steps) >= top:
            break
        try:
            if reason := unasked.get(rule):
                raise NoFix(reason)
            if assistant and (task := _task_for(context, stack, rule, is_chosen=bool(chosen))):
                evidence = Evidence(script, stack.version.files, measurements)
                stack = _written(assistant, stack, task, evidence)
            else:
                stack = stack.extended(context, rule)
        except ProfineError as error:
            skipped.append(SkippedEdit(rule=rule, reason=str(error)))
    return save_edit(context, script, stack, skipped, assistant.use if assistant else None)


def save_edit(
    context: Context,
    script: str,
    stack: Stack,
    skipped: Iterable[SkippedEdit],
    llm: LlmUse | None = None,
) -> ChangeManifest:
    manifest, files = _folder_contents(context, script, stack, list(skipped), llm)
    for count, rule in enumerate(stack.rules, 1):
        _, own = _folder_contents(context, script, replace(stack, steps=stack.steps[:count]), [])
        folder = f"{count:02}_{_NOT_IN_A_NAME.sub('_', rule)}"
        files |= {f"{folder}/{name}": data for name, data in own.items()}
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
    # A class holds only for the text that the edits wrote.
    untouched = edited.diff_from(current) == manifest.diff
    classes = [applied.edit_class for applied in manifest.applied]
    return (
        current,
        edited,
        EditClass.loosest(*classes, *([] if untouched else [EditClass.REORDERED])),
        manifest.applied if untouched else None,
    )


def _ranked_by_an_llm(
    context: Context, script: str, measurements: Measurements | None
) -> SuggestionReport | None:
    """A rank means what the user last saw, and such an order cannot be worked out again."""
    with contextlib.suppress(ProfineError):
        stored = context.store.load(SuggestionReport)
        run_id = measurements.profile.run_id if measurements else None
        if stored.llm and (stored.script, stored.run_id) == (script, run_id):
            return stored
    return None


def _unasked(context: Context, report: SuggestionReport) -> dict[str, str | None]:
    """What is next in line, each with the reason to pass it over."""
    reasons = {}
    for found in (found for found in report.suggestions if found.rule in context.catalog):
        entry = context.catalog[found.rule]
        if context.llm and tasks.is_advice(found.rule, entry):
            found = found.model_copy(update={"fixable": True, "edit_class": tasks.class_of(entry)})
        reasons[found.rule] = _why_not_unasked(found)
    spots = report.hot_spots[: context.llm.edits] if context.llm else []
    return reasons | dict.fromkeys(map(tasks.line_rule, spots))


def _why_not_unasked(found: Suggestion) -> str | None:
    asking = f"ask for it with --optimization {found.rule}"
    if found.no_effect or not found.fixable:
        return found.no_effect
    if found.against_prefs:
        return f"by the LLM's reading, your preferences rule it out; {asking}"
    if found.edit_class is EditClass.CHANGES_TRAINING:
        return f"it changes the training; {asking}"
    return f"it suits only some scripts; {asking}" if found.level == "on_request" else None


def _rule_named(context: Context, suggestions: Sequence[Suggestion], name: str) -> str:
    if place := tasks.place_named(name):
        return tasks.line_rule(place)
    rule = next((found.rule for found in suggestions if str(found.rank) == name), name)
    if rule not in context.catalog:
        offered = ", ".join(f"{found.rank} ({found.rule})" for found in suggestions) or "none"
        raise ProfineError(f"No optimization is called {name!r}. The suggestions are: {offered}.")
    return rule


def _task_for(context: Context, stack: Stack, rule: str, is_chosen: bool) -> tasks.Task | None:
    """None if it is a rule's to write. Past a rule's obstacle, the LLM goes only on request."""
    files = stack.version.files
    if place := tasks.place_named(rule):
        for moved in moved_places([place], stack.original.files, files):
            return tasks.line_task(moved, place)
        raise NoFix("an earlier edit has changed that line")
    entry = context.catalog[rule]
    if not is_chosen and not tasks.is_advice(rule, entry):
        return None
    stack.refuse_alternatives(context, rule)
    return tasks.entry_task(Program(context.project.overlaid(files), files), rule, entry)


def _written(assistant: Assistant, stack: Stack, task: tasks.Task, evidence: Evidence) -> Stack:
    author = Author(assistant, task, evidence)
    for proposal in author.proposals():
        return stack.with_proposal(task, proposal)
    raise NoFix(author.reason)


def _touched(files: Files, others: Files) -> list[Location]:
    return [
        Location(file=path, line=line)
        for path, file in files.items()
        for line in touched_statements(file, others[path])
    ]


def _folder_contents(
    context: Context,
    script: str,
    stack: Stack,
    skipped: list[SkippedEdit],
    llm: LlmUse | None = None,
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
        llm=llm,
    )
    files = {f"files/{path}": file.encode() for path, file in changed.items()}
    files[EDITED_SCRIPT] = stack.version.files[script].encode()
    files[PATCH] = manifest.diff.encode()
    files[file_name(ChangeManifest)] = serialize(manifest)
    return manifest, files
