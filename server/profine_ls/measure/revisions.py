"""Makes a git revision a version of the script, which runs laid over the working tree."""

import contextlib
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.measure.launching.machines import quotes_for
from profine_ls.measure.launching.needs import libraries_of
from profine_ls.measure.versions import current_version, readable_files
from profine_ls.runners.cloud.upload import plan_upload
from profine_ls.runners.sending import is_secret
from profine_ls.settings.project import RunSettings
from profine_ls.source import git
from profine_ls.source.parsing import refuse_oversized
from profine_ls.source.project import Files, decode_source
from profine_ls.source.versions import CONFIGURATION, Version

_NAMED_FILES = 5


@dataclass(frozen=True)
class Revision:
    stored: Version
    current: Version
    # These files differ too, but no import statement of the script leads to them.
    unrelated: frozenset[str]
    left_out: list[str]  # The older form of these files and folders cannot be had.
    warnings: list[str]
    packages: list[str]  # The script imports these changed folders by their names alone.

    def refuse_stand_ins(self, imported: Collection[str]) -> None:
        """Raise if the baseline's run imported other code than the revision's."""
        for name in self.left_out:
            if any(f"{path}/".startswith(f"{name}/") for path in imported):
                raise ProfineError(
                    f"The script imports code from {name}, whose older form is a link or has not "
                    "been fetched, so the two sides cannot be compared."
                )
        for name in self.packages:
            if not any(path.startswith(f"{name}/") for path in imported):
                raise ProfineError(
                    f"{name} has changed, but both sides would import an installed copy of it. "
                    "Install it with `pip install -e`."
                )


def revision_of(context: Context, script: str, name: str, overrides: RunSettings) -> Revision:
    project = context.project
    current = current_version(context, script)
    commit = git.commit_of(project.root, name)
    label = f"the code at {name}" + ("" if commit.startswith(name) else f" ({commit[:7]})")
    found = git.differences(project.root, commit)
    libraries = libraries_of(context, script) - sys.stdlib_module_names
    _refuse_outside_imports(project.root, found.left_out, libraries)
    # Other files that git does not track are data, which both sides need.
    new = git.untracked(project.root) & current.files.keys()
    contents = dict.fromkeys(new) | found.files
    settings = context.settings.for_script(script).overridden_by(overrides)
    unsent = _unsent(context, settings, contents) - current.files.keys()
    contents = {path: data for path, data in contents.items() if path not in unsent}
    if contents.get(script, b"") is None:
        raise ProfineError(f"There is no such file in {label}, so it has no baseline.", script)

    try:
        sources = _sources(contents, script)
        imported = current_version(replace(context, project=project.overlaid(sources)), script)
    except ProfineError as error:
        error.message += f" [in {label}]"
        raise
    related = imported.files.keys() | current.files.keys()
    current = current.edited(current.name, readable_files(project, [*sources, *related]))
    others = {path: data for path, data in contents.items() if path not in sources}
    unchanged = {path: file for path, file in current.all_files.items() if path not in others}
    stored = Version(label, {}, other_files=others).edited(label, {**unchanged, **sources})

    warnings = []
    if left_out := found.left_out:
        more = f" and {len(left_out) - _NAMED_FILES} more" if len(left_out) > _NAMED_FILES else ""
        warnings.append(
            f"The baseline ran without {', '.join(left_out[:_NAMED_FILES])}{more}, whose older "
            "form is a link, lies outside the project, or has not been fetched."
        )
    if names := sorted(path for path in unsent if not path.startswith("../")):
        warnings.append(f"Neither side has {', '.join(names[:_NAMED_FILES])}, which is not sent.")
    if not found.files and not new:
        warnings.append(f"The project's files are the same as in {label}.")
    unrelated = frozenset(sources.keys() - related)
    tops = {_outermost(project.root / path) for path in unrelated if path.endswith(".py")}
    packages = [
        project.relative(top)
        for top in tops
        if top.name in libraries and top.is_dir() and project.root in top.parents
    ]
    return Revision(stored, current, unrelated, left_out, warnings, sorted(packages))


def _refuse_outside_imports(
    root: Path, left_out: Iterable[str], libraries: Collection[str]
) -> None:
    """Raise if changed code outside the project is imported, as both sides would share it."""
    for path in left_out:
        if path.startswith("../") and _outermost(root / path).name in libraries:
            raise ProfineError(
                f"The script imports {path}, which has changed and lies outside the project. "
                "Give the repository's top as --root to compare it."
            )


def _outermost(file: Path) -> Path:
    """Return the outermost package around the file, or else the module itself."""
    outermost = file.resolve().with_suffix("")
    while (outermost.parent / "__init__.py").is_file() and outermost.parent.name:
        outermost = outermost.parent
    return outermost


def _sources(contents: Mapping[str, bytes | None], script: str) -> Files:
    """Return the files whose lines can be compared and shown. Others need only be in place."""
    sources = {}
    for path, data in contents.items():
        if data is None:
            continue
        if path == script:
            sources[path] = decode_source(path, data)
        elif path.endswith((".py", *CONFIGURATION)) and not is_secret(path):
            with contextlib.suppress(ProfineError):
                refuse_oversized(path, len(data))
                sources[path] = decode_source(path, data)
    return sources


def _unsent(context: Context, settings: RunSettings, contents: Mapping[str, object]) -> set[str]:
    """Return the files that may not go to a rented machine, not even in an older form."""
    if not quotes_for(context, settings, work_s=0):
        return set()
    root = context.project.root
    upload = plan_upload(root, settings.modal)
    deleted_code = {
        path
        for path in contents
        if path.endswith((".py", *CONFIGURATION)) and not (root / path).exists()
    }
    return contents.keys() - upload.files.keys() - upload.data.keys() - deleted_code
