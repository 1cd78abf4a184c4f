"""Finds how a git revision differs from the working tree, without writing to the repository."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from profine_ls.errors import ProfineError

MAX_CHANGED_FILES, MAX_CHANGED_BYTES = 5_000, 500_000_000

_ABSENT, _LINK, _SUBMODULE = "000000", "120000", "160000"
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\n(?:.*\n)*?oid sha256:([0-9a-f]{64})\n")
_DEEPEN = "Run `git fetch --unshallow`, or set `fetch-depth: 0` for actions/checkout."


@dataclass
class Differences:
    """Holds the files in which a revision differs, relative to the folder that was asked about.

    A file whose old contents are unavailable counts as absent, so the current one is never used.
    """

    files: dict[str, bytes | None] = field(default_factory=dict)  # None marks an absent file.
    left_out: list[str] = field(default_factory=list)  # The old contents of these are unavailable.


def commit_of(folder: Path, revision: str) -> str:
    """Return the commit that a revision names. `A...B` names the merge base, as in `git diff`."""
    is_shallow = _git(folder, "rev-parse", "--is-shallow-repository").strip() == b"true"
    first, dots, second = revision.partition("...")
    names = [first or "HEAD", second or "HEAD"] if dots else [revision]
    commits = [_named_commit(folder, name, is_shallow) for name in names]
    if not dots:
        return commits[0]
    try:
        return _git(folder, "merge-base", *commits).decode().strip()
    except ProfineError as error:
        cause = f" in this shallow clone. {_DEEPEN}" if is_shallow else "."
        raise ProfineError(f"{names[0]} and {names[1]} have no common commit{cause}") from error


def differences(folder: Path, commit: str) -> Differences:
    """Return the tracked files that differ in a commit, as a checkout would write them."""
    prefix = os.fsdecode(_git(folder, "rev-parse", "--show-prefix")).removesuffix("\n")
    found, size, in_lfs = Differences(), 0, {}
    changes = _changes(folder, commit)
    if sum(path.startswith(prefix) for path, *_ in changes) > MAX_CHANGED_FILES:
        raise _too_different(commit, f"{MAX_CHANGED_FILES:,} files")
    for from_top, old_mode, new_mode, old_id in changes:
        path = Path(os.path.relpath(from_top, prefix or ".")).as_posix()
        is_inside = from_top.startswith(prefix)
        if is_inside and old_mode == new_mode == _SUBMODULE:
            inner = _submodule_differences(folder / path, old_id)
            found.files |= {f"{path}/{name}": data for name, data in inner.files.items()}
            found.left_out += [PurePosixPath(path, name).as_posix() for name in inner.left_out]
        elif not is_inside or old_mode in (_ABSENT, _LINK, _SUBMODULE):
            found.files |= dict.fromkeys(_files_at(folder, path))
            is_named = old_mode != _ABSENT if is_inside else path.endswith(".py")
            if is_named:
                found.left_out.append(path)
        elif pointer := _LFS_POINTER.match(_git(folder, "cat-file", "blob", old_id)):
            in_lfs[path] = pointer[1].decode()  # The LFS filter would download it.
        else:
            found.files[path] = data = _git(folder, "cat-file", "--filters", f"{commit}:{from_top}")
            if (size := size + len(data)) > MAX_CHANGED_BYTES:
                raise _too_different(commit, f"{MAX_CHANGED_BYTES // 1_000_000} MB")
    for path, digest in in_lfs.items():
        found.files[path] = fetched = _lfs_object(folder, digest, MAX_CHANGED_BYTES - size)
        if fetched is None:
            found.left_out.append(path)
        else:
            size += len(fetched)
    return found


def untracked(folder: Path) -> set[str]:
    """Return the untracked files, apart from those that git ignores."""
    return set(_fields(_git(folder, "ls-files", "-z", "--others", "--exclude-standard")))


def _named_commit(folder: Path, name: str, is_shallow: bool) -> str:
    try:
        found = _git(folder, "rev-parse", "--verify", "--end-of-options", name).decode().strip()
        found = _git(folder, "rev-parse", "--verify", f"{found}^{{commit}}").decode().strip()
    except ProfineError as error:
        message = f"Git knows no revision {name!r}. Check its spelling, or fetch it."
        if is_shallow:
            message = f"This is a shallow clone, which lacks the revision {name!r}. {_DEEPEN}"
        raise ProfineError(message) from error
    return found


def _changes(folder: Path, commit: str) -> list[tuple[str, str, str, str]]:
    """Return each changed path from the repository's top, its two modes, and its old object id."""
    index = os.fsdecode(_git(folder, "rev-parse", "--git-path", "index")).removesuffix("\n")
    options = ("--raw", "-z", "--no-abbrev", "--no-renames", "--no-relative")
    with tempfile.TemporaryDirectory() as scratch:
        copy = os.path.join(scratch, "index")  # `git diff` would refresh the user's index.
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(folder / index, copy)
        fields = _fields(_git(folder, "diff", *options, commit, "--", GIT_INDEX_FILE=copy))
    descriptions = (description.lstrip(":").split() for description in fields[::2])
    return [
        (path, old_mode, new_mode, old_id)
        for path, (old_mode, new_mode, old_id, *_) in zip(fields[1::2], descriptions, strict=True)
    ]


def _submodule_differences(folder: Path, commit: str) -> Differences:
    if not (folder / ".git").exists():  # It is not checked out, so neither side can use it.
        return Differences()
    try:
        return differences(folder, commit_of(folder, commit))
    except ProfineError:  # A shallow clone lacks the commit.
        return Differences(dict.fromkeys(_tracked(folder)), ["."])


def _files_at(folder: Path, path: str) -> list[str]:
    """Return the path of a file or a link, or the paths of a submodule's files."""
    location = folder / path
    if location.is_symlink() or not location.is_dir():
        return [path]
    return [f"{path}/{name}" for name in _tracked(location)] if (location / ".git").exists() else []


def _tracked(repository: Path) -> list[str]:
    names = _fields(_git(repository, "ls-files", "-z"))
    return [file for name in names for file in _files_at(repository, name)]


def _lfs_object(folder: Path, digest: str, max_bytes: int) -> bytes | None:
    """Return a Git LFS object, or None if it has not been fetched or is too large."""
    common = os.fsdecode(_git(folder, "rev-parse", "--git-common-dir")).removesuffix("\n")
    file = folder / common / "lfs" / "objects" / digest[:2] / digest[2:4] / digest
    return file.read_bytes() if file.is_file() and file.stat().st_size <= max_bytes else None


def _too_different(commit: str, limit: str) -> ProfineError:
    return ProfineError(f"The commit {commit[:7]} differs from your files in more than {limit}.")


def _fields(output: bytes) -> list[str]:
    return [os.fsdecode(name) for name in output.split(b"\0")[:-1]]


def _git(folder: Path, *arguments: str, **variables: str) -> bytes:
    try:
        result = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except FileNotFoundError as error:
        raise ProfineError(
            "Comparing with a revision needs git, which is not on the PATH."
        ) from error
    except ValueError as error:  # An argument holds a null character.
        raise ProfineError(f"Git cannot be given this text: {error}.") from error
    if result.returncode:
        said = " ".join(result.stderr.decode(errors="replace").split()).removeprefix("fatal: ")
        raise ProfineError(f"Git cannot read the history of {folder}: {said}")
    return result.stdout
