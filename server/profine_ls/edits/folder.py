"""Saves and loads a stack of edits as files beside the user's own, and never over them."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from profine_ls.context import Context
from profine_ls.edits.stack import Stack
from profine_ls.errors import ProfineError
from profine_ls.measure.versions import current_version
from profine_ls.records.base import EditClass
from profine_ls.records.cells import with_cells
from profine_ls.records.changes import AppliedEdit, ChangeManifest, SkippedEdit
from profine_ls.records.llm import LlmUse
from profine_ls.source.notebooks.notebook import is_notebook
from profine_ls.source.project import read_source
from profine_ls.source.versions import Version, digest
from profine_ls.store.folder import PATCH, file_name, serialize

EDIT_IN_RUN = "edit"
_NOT_IN_A_NAME = re.compile(r"[^\w.-]")


def edited_name(script: str) -> str:
    return "edited_train.ipynb" if is_notebook(script) else "edited_train.py"


def save_edit(
    context: Context,
    script: str,
    stack: Stack,
    skipped: Iterable[SkippedEdit],
    llm: LlmUse | None = None,
) -> ChangeManifest:
    manifest, files = folder_contents(context, script, stack, list(skipped), llm)
    for count, rule in enumerate(stack.rules, 1):
        _, own = folder_contents(context, script, replace(stack, steps=stack.steps[:count]), [])
        folder = f"{count:02}_{_NOT_IN_A_NAME.sub('_', rule)}"
        files |= {f"{folder}/{name}": data for name, data in own.items()}
    context.store.replace_folder(ChangeManifest, files)
    return manifest


def load_edit(
    context: Context, script: str, folder: Path | None
) -> tuple[Version, Version, EditClass, list[AppliedEdit] | None]:
    """Return the current code, a folder's edited code, its class, and its edits if untouched."""
    folder = folder or context.store.folder_of(ChangeManifest)
    if (folder / "files").is_dir() and not (folder / file_name(ChangeManifest)).exists():
        return *_overlaid(context, script, folder), EditClass.REORDERED, None
    manifest = context.store.load(ChangeManifest, folder)
    if manifest.script != script:
        raise ProfineError(f"The edit in {folder} is for {manifest.script}, not for {script}.")
    current = current_version(context, script, also=manifest.files)
    for path, expected in manifest.original_digests.items():
        if path not in current.all_files or digest(current.all_files[path]) != expected:
            raise ProfineError("The file changed after the edit was made. Run `edit` again.", path)
    files = {path: read_source(folder / "files" / path, path) for path in manifest.files}
    files[script] = read_source(folder / edited_name(script), script)
    rules = ", ".join(applied.rule for applied in manifest.applied)
    edited = current.edited(f"with {rules}" if rules else str(folder), files)
    if manifest.arguments is None:
        _require_a_change(current, edited, folder)
    else:
        current = current.with_arguments(manifest.original_arguments or [])
        edited = edited.with_arguments(manifest.arguments)
    # A class holds only for the text that the edits wrote.
    classes = [applied.edit_class for applied in manifest.applied]
    if edited.diff_from(current) == manifest.diff:
        return current, edited, EditClass.loosest(*classes), manifest.applied
    return current, edited, EditClass.loosest(*classes, EditClass.REORDERED), None


def _overlaid(context: Context, script: str, folder: Path) -> tuple[Version, Version]:
    """Return the current code, and that code with a user's own `files/` laid over it."""
    top = folder / "files"
    found = [path for path in top.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    files = {}
    for location in found:
        path = location.relative_to(top).as_posix()
        files[path] = read_source(location, path)
    current = current_version(context, script, also=files)
    edited = current.edited(str(folder), files)
    _require_a_change(current, edited, folder)
    return current, edited


def _require_a_change(current: Version, edited: Version, folder: Path) -> None:
    if not edited.changes_from(current):
        raise ProfineError(f"There is nothing to compare: the edit in {folder} changes nothing.")


def folder_contents(
    context: Context,
    script: str,
    stack: Stack,
    skipped: list[SkippedEdit],
    llm: LlmUse | None = None,
) -> tuple[ChangeManifest, dict[str, bytes]]:
    changed = stack.version.changes_from(stack.original)
    profile = stack.measured.profile if stack.measured else None
    manifest = ChangeManifest(
        script=script,
        project_root=context.root_from_output,
        applied=stack.edits,
        skipped=skipped,
        files=sorted(changed),
        original_digests={
            path: digest(stack.original.all_files[path])
            for path in (script, *changed)
            if path in stack.original.all_files
        },
        diff=stack.version.diff_from(stack.original),
        llm=llm,
        arguments=stack.arguments,
        original_arguments=profile.arguments if profile and stack.arguments is not None else None,
    )
    manifest = with_cells(manifest, stack.original.files)
    files = {f"files/{path}": file.encode() for path, file in changed.items()}
    files[edited_name(script)] = stack.version.files[script].encode()
    files[PATCH] = stack.version.patch_from(stack.original)
    files[file_name(ChangeManifest)] = serialize(manifest)
    return manifest, files
