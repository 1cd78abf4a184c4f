"""Versions of a script's source: what gets run, stored and compared."""

import contextlib
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from importlib.metadata import version as installed_version

from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.records.base import Location
from profine_ls.records.probe import Environment
from profine_ls.records.runs import RunKind, RunRecord
from profine_ls.source.edits import unchanged_lines, unified_diff
from profine_ls.source.project import Files, Project
from profine_ls.source.text import SourceFile

CURRENT = "the current code"


def digest(file: SourceFile) -> str:
    """Blind to line endings, which an editor may normalize."""
    return hashlib.sha256(
        "\n".join(line.rstrip("\r\n") for line in file.lines).encode()
    ).hexdigest()


@dataclass(frozen=True)
class Version:
    name: str
    files: Files  # laid over the project when it runs

    @cached_property
    def key(self) -> str:
        contents = sorted((path, digest(file)) for path, file in self.files.items())
        return hashlib.sha256(repr(contents).encode()).hexdigest()[:16]

    def edited(self, name: str, files: Files) -> "Version":
        return Version(name, {**self.files, **files})

    def changes_from(self, other: "Version") -> Files:
        return {
            path: file
            for path, file in self.files.items()
            if path not in other.files or digest(file) != digest(other.files[path])
        }

    def diff_from(self, other: "Version") -> str:
        return unified_diff(other.files, self.changes_from(other))


def moved_places(places: Iterable[Location], before: Files, after: Files) -> list[Location]:
    """Where they are in other files. Those on lines that changed are left out."""
    places = [place for place in places if place.file in before and place.file in after]
    moves = {path: unchanged_lines(before[path], after[path]) for path in {p.file for p in places}}
    lines = ((place.file, moves[place.file].get(place.line)) for place in places)
    return [Location(file=path, line=line) for path, line in lines if line]


def current_version(context: Context, script: str, also: Iterable[str] = ()) -> Version:
    """The script and its imports as the user sees them now."""
    program = context.program(script)
    others = readable_files(context.project, [*program.errors, *also])
    return Version(CURRENT, {**others, **program.sources})


def readable_files(project: Project, paths: Iterable[str]) -> Files:
    files = {}
    for path in paths:
        with contextlib.suppress(ProfineError):
            files[path] = project.read(path)
    return files


def previous_version(context: Context, script: str) -> tuple[Version, Version]:
    """The script's newest stored snapshot that differs from the current code, and that code."""
    runs = [run for run in context.store.runs() if run.script == script and run.kind != "import"]
    for run in runs:
        name = f"the code at the {run.kind} of {run.created.astimezone():%Y-%m-%d %H:%M:%S}"
        stored = Version(f"{name} (run {run.id})", context.store.snapshot(run))
        current = current_version(context, script, also=run.files)
        if stored.changes_from(current):
            return stored, current
    context.program(script)  # a missing or broken script is the better thing to report
    if runs:
        message = "There is nothing to compare: the code has not changed since it was profiled."
        raise ProfineError(message, script)
    message = "There is nothing to compare with. Profile the script, change it, then benchmark."
    raise ProfineError(message, script)


def store_run(
    context: Context,
    run_id: str,
    kind: RunKind,
    *,
    script: str | None,
    arguments: list[str],
    hardware: str | None,
    environment: Environment,
    snapshot: Files,
    files: Mapping[str, bytes],
) -> None:
    run = RunRecord(
        id=run_id,
        kind=kind,
        created=datetime.now(UTC),
        script=script,
        arguments=arguments,
        hardware=hardware,
        environment=environment,
        profine_version=installed_version("profine-ls"),
        files=sorted(snapshot),
    )
    context.store.add_run(run, snapshot, files, keep=context.settings.keep_runs)
