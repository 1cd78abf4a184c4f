"""Describes what an LLM can be asked to edit: a catalog entry without a fix, or hot code."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass

from profine_ls.analysis.python.program import Program
from profine_ls.assist.hot_spots import Region
from profine_ls.assist.surroundings import callers_of, helpers_of, told_of
from profine_ls.llm.answers import Candidate
from profine_ls.probe.wire.shadows import Calls
from profine_ls.records.analysis import FindingEntry
from profine_ls.records.base import EditClass, Location
from profine_ls.records.profile import LineCost, RunLine
from profine_ls.report.reasons import entry_of
from profine_ls.rules.engine import find_issues
from profine_ls.rules.registry import is_built_in
from profine_ls.settings.llm import LlmSettings
from profine_ls.settings.tables import Optimization

_PLACE = re.compile(r"(?:llm:)?(.+):(\d{1,9})")


@dataclass(frozen=True)
class Task:
    rule: str
    title: str
    places: list[Location]  # These refer to the code that is to be edited.
    entry: Optimization | None = None
    findings: tuple[FindingEntry, ...] = ()
    subject: str = ""  # This names the hot code, and the next four describe it.
    costs: Sequence[LineCost] = ()
    outside: Sequence[RunLine] = ()
    related: Sequence[Location] = ()
    values: Sequence[str] = ()
    candidates: int = 1  # This many drafts are asked for.
    to_beat: Candidate | None = None

    @property
    def edit_class(self) -> EditClass:
        return class_of(self.entry)


def class_of(entry: Optimization | None) -> EditClass:
    """Return the class of an LLM's edit: reordered, unless its entry names a looser one."""
    if entry is not None and "edit_class" in entry.model_fields_set:
        return EditClass.loosest(EditClass.REORDERED, entry.edit_class)
    return EditClass.REORDERED


def is_advice(rule: str, entry: Optimization) -> bool:
    return entry.advice_only or not is_built_in(rule, entry)


def entry_task(program: Program, rule: str, entry: Optimization) -> Task | None:
    """Return the task for a catalog entry, or None if it finds nothing or has a fix of its own."""
    issues = find_issues(program, {rule: entry}, requested=[rule])
    if not issues or any(issue.fixable for issue in issues):
        return None
    findings = tuple(entry_of(issue) for issue in issues)
    return Task(rule, entry.title, list(findings), entry, findings)


def region_task(
    program: Program, region: Region, place: Location, calls: Calls | None, settings: LlmSettings
) -> Task:
    """Return the task of rewriting the code around a hot line."""
    place = Location(file=place.file, line=place.line)
    return Task(
        line_rule(place),
        f"Rewrite {region.name}",
        [place],
        subject=region.name,
        costs=region.costs,
        outside=region.outside,
        related=[*helpers_of(program, region), *callers_of(program, region)],
        values=told_of(calls, settings.samples),
        candidates=settings.candidates,
    )


def line_rule(place: Location) -> str:
    return f"llm:{place.file}:{place.line}"


def place_named(name: str) -> Location | None:
    found = _PLACE.fullmatch(name)
    return Location(file=posixpath.normpath(found[1]), line=int(found[2])) if found else None
