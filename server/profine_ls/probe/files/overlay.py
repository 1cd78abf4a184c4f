"""A copy-on-write view of the whole file system, made of symbolic links.

The path P is seen at <top>/P. Whatever has not been changed there is a *stand-in*: a link to the
real file or folder. Before a write, each stand-in on the way becomes a real folder of stand-ins,
and the file becomes a copy. Listing, reading back and deleting then need no bookkeeping.
"""

from __future__ import annotations

import contextlib
import errno
import os
import sys
from collections.abc import Iterator
from typing import Callable

from .copying import copy_file

SHARED_MEMORY = "/dev/shm"

_MAX_LINKS = 40


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


class Overlay:
    def __init__(self, top: str, project: str, writable: list[str]) -> None:
        self.move_to(top, project, writable)

    @classmethod
    def transparent(cls) -> Overlay:
        """Return an overlay that redirects no path until `move_to` is called."""
        return cls("", "", [""])

    def let_all_through(self) -> None:
        self.move_to("", "", [""])

    def move_to(self, top: str, project: str, writable: list[str]) -> None:
        self.top = top
        self._project = project
        self._writable = writable
        self.share([], until=lambda: True)

    def share(self, folders: list[str], until: Callable[[], bool]) -> None:
        """Let writes really reach these folders too, until `until` returns True."""
        self._shared, self._sharing_has_ended = folders, until
        self.created: set[str] = set()  # This process has made these paths in the shared folders.

    def inside(self, path: str) -> str:
        drive, rest = os.path.splitdrive(path)
        return self.top + (os.sep + drive.strip("\\:") if drive else "") + rest

    def outside(self, path: str) -> str:
        """Return the path that the script would have used without an overlay."""
        if not is_within(path, self.top):
            return path
        rest = path[len(self.top) :] or os.sep
        if os.name == "nt":
            return f"{rest[1:2]}:{rest[2:]}"
        return rest

    def is_writable(self, path: str) -> bool:
        """Return whether writes really go to this path, rather than to the overlay."""
        return self._is_below(path, self._writable) or (
            self._is_below(path, self._shared) and not self._sharing_has_ended()
        )

    def _is_below(self, path: str, folders: list[str]) -> bool:
        """Return whether the path is inside one of the folders.

        The project and shared memory stay guarded inside a folder that holds them.
        """
        guarded = [own for own in (self._project, SHARED_MEMORY) if own and is_within(path, own)]
        return any(
            not folder or (is_within(path, folder) and all(is_within(folder, g) for g in guarded))
            for folder in folders
        )

    def is_shared(self, path: str) -> bool:
        """Return whether what is written to this path outlasts the run."""
        own = (os.path.dirname(self.top), os.environ.get("TMPDIR", self.top), "/dev")
        return self.is_writable(path) and not any(is_within(path, folder) for folder in own)

    def is_stand_in(self, path: str) -> bool:
        try:
            target = os.readlink(path)
        except OSError:
            return False
        return (
            os.path.isabs(target)
            and not is_within(target, self.top)
            and is_within(os.path.realpath(os.path.dirname(path) or os.curdir), self.top)
        )

    def for_reading(self, path: str) -> str:
        full = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
        if not path or is_within(full, self.top):
            return path
        if not self.is_writable(os.path.normpath(full)):
            return self.inside(full)
        if os.path.lexists(full) or not self.is_shared(full):
            return path
        resolved, _ = self._resolve(full, follow=False)  # A link may lead out of the shared folder.
        return path if self.is_writable(resolved) else self.inside(resolved)

    def for_entry(self, path: str) -> str:
        """Return where to create, rename or delete `path` itself."""
        return self._prepare(path, follow=False)

    def for_writing(self, path: str, keep_contents: bool = True) -> str:
        """Return where to change the file that `path` leads to, after replacing its stand-in."""
        location = self._prepare(path, follow=True)
        self._make_own(location, keep_contents)
        return location

    def detach(self, location: str) -> None:
        """Make an entry independent of the overlay, so that it can be moved out of it."""
        self._make_own(location)
        if os.path.islink(location):
            target = os.readlink(location)
            os.unlink(location)
            os.symlink(self.outside(target), location)
        elif os.path.isdir(location):
            for name in os.listdir(location):
                self.detach(os.path.join(location, name))

    def add_stand_in(self, entry: os.DirEntry[str], location: str) -> None:
        if entry.is_symlink():
            os.symlink(self.link_target(os.readlink(entry.path)), location)
        else:
            os.symlink(entry.path, location, target_is_directory=entry.is_dir())

    def link_target(self, target: str) -> str:
        """Return the target for one of the user's own links, which must lead into the overlay."""
        return self.inside(self.outside(target)) if os.path.isabs(target) else target

    def open_up(self, folder: str) -> None:
        """Make the folder and its ancestors real folders in the overlay."""
        parent = os.path.dirname(folder)
        if parent != folder:
            self.open_up(parent)
        location = self.inside(folder).rstrip(os.sep)
        if parent == folder and not os.path.lexists(location):
            os.makedirs(os.path.dirname(location), exist_ok=True)
            self._fill(location, folder)
        elif self.is_stand_in(location) and os.path.isdir(location):
            self._make_own(location)

    def _prepare(self, path: str, follow: bool) -> str:
        full = self.outside(os.path.join(os.getcwd(), path))
        is_special = full.startswith(("/dev/", "/proc/")) and not is_within(full, SHARED_MEMORY)
        if not path or (is_special and os.pardir not in full):
            return path
        resolved, folders_with_links = self._resolve(full, follow)
        if self.is_writable(resolved):
            if self._is_below(resolved, self._shared) and not os.path.lexists(resolved):
                self.created.add(resolved)
            return resolved
        for folder in (*folders_with_links, os.path.dirname(resolved)):
            self.open_up(folder)
        return self.inside(resolved)

    def _resolve(self, path: str, follow: bool) -> tuple[str, list[str]]:
        """Resolve a path like `realpath`, but within the overlay and without following stand-ins.

        Also return the guarded folders that hold the links on the way.
        """
        drive, rest = os.path.splitdrive(path.replace("/", os.sep))
        current = drive + os.sep
        remaining = [name for name in reversed(rest.split(os.sep)) if name]
        folders_with_links: list[str] = []
        while remaining:
            parent, current = current, os.path.normpath(os.path.join(current, remaining.pop()))
            current = self.outside(current)
            location = current if self.is_writable(current) else self.inside(current)
            if (
                (remaining or follow)
                and os.path.islink(location)
                and not self.is_stand_in(location)
            ):
                folders_with_links.append(parent)
                if len(folders_with_links) > _MAX_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
                target = self.outside(os.readlink(location))
                drive, rest = os.path.splitdrive(target)
                current = drive + os.sep if os.path.isabs(target) else parent
                remaining.extend(name for name in reversed(rest.split(os.sep)) if name)
        return current, [folder for folder in folders_with_links if not self.is_writable(folder)]

    def _make_own(self, location: str, keep_contents: bool = True) -> None:
        if self.is_stand_in(location):
            with self._lock():
                self._replace_stand_in(location, keep_contents)

    def _replace_stand_in(self, location: str, keep_contents: bool) -> None:
        if not self.is_stand_in(location):  # Another process has replaced it first.
            return
        original = os.readlink(location)
        draft = os.path.join(os.path.dirname(self.top), "draft")
        if os.path.isdir(original):
            self._fill(draft, original)
            os.unlink(location)
        elif not os.path.isfile(original):
            return
        elif keep_contents:
            copy_file(original, draft)
        else:
            open(draft, "wb").close()
        os.replace(draft, location)

    def _fill(self, location: str, original: str) -> None:
        os.mkdir(location)
        try:
            entries = list(os.scandir(original))
        except PermissionError:
            # The folder can be entered but not listed, as is often the case for /home.
            entries = []
            for known in (self._project, os.path.expanduser("~"), sys.prefix):
                if known != original and is_within(known, original):
                    name = os.path.relpath(known, original).split(os.sep)[0]
                    with contextlib.suppress(FileExistsError):
                        os.symlink(os.path.join(original, name), os.path.join(location, name))
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):
                self.add_stand_in(entry, os.path.join(location, entry.name))

    @contextlib.contextmanager
    def _lock(self) -> Iterator[None]:
        with open(os.path.join(os.path.dirname(self.top), "lock"), "w") as file:
            if sys.platform != "win32":
                import fcntl

                fcntl.flock(file, fcntl.LOCK_EX)
            yield
