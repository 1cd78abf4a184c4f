"""Reads the current version of a script, and follows lines from its stored versions."""

import contextlib
from collections.abc import Iterable

from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.records.base import Location
from profine_ls.records.profile import ProfileRecord
from profine_ls.runners.sending import is_secret
from profine_ls.source.moves import same_lines
from profine_ls.source.project import Files, Project
from profine_ls.source.versions import CURRENT, Version
from profine_ls.store.measurements import Measurements


def moved_places(places: Iterable[Location], before: Files, after: Files) -> list[Location]:
    """Return where the places are in `after`, leaving out those whose lines changed."""
    return [
        Location(file=place.file, line=line)
        for place in places
        if place.file in before and place.file in after
        if (line := same_lines(before[place.file], after[place.file]).get(place.line))
    ]


def line_today(context: Context, run_id: str, place: Location) -> Location | None:
    """Return where a line of a stored profile is in the code as the user sees it."""
    profile = context.store.load(ProfileRecord, context.store.run_folder(run_id))
    return Measurements.of(context.store, profile).today(place, context.project)


def current_version(context: Context, script: str, also: Iterable[str] = ()) -> Version:
    """Return the script and its imports as the user sees them now."""
    program = context.program(script)
    others = readable_files(context.project, [*program.errors, *also])
    return Version(CURRENT, {}).edited(CURRENT, {**others, **program.sources})


def with_files_of_run(context: Context, version: Version, paths: Iterable[str]) -> Version:
    """Add the files that only a run showed to be imported or read."""
    new = (path for path in set(paths) - version.all_files.keys() if not is_secret(path))
    return version.edited(version.name, readable_files(context.project, new))


def readable_files(project: Project, paths: Iterable[str]) -> Files:
    files = {}
    for path in paths:
        with contextlib.suppress(ProfineError):
            files[path] = project.read(path)
    return files
