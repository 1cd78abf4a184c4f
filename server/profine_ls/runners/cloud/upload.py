"""Chooses which of a project's files are uploaded, within the limits."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from profine_ls.errors import ProfineError
from profine_ls.runners.sending import Walk, is_secret
from profine_ls.settings.project import ModalSettings

_MAX_FILES = 50_000
_MAX_VOLUME_FILES = 500_000  # This is Modal's limit, which counts folders too.


class Stamp(NamedTuple):
    """This tells whether a file has changed. A copy can keep the first two, but not the third."""

    size: int
    modified_ns: int
    changed_ns: int


@dataclass
class Upload:
    root: Path
    files: dict[str, Stamp] = field(default_factory=dict)
    data: dict[str, Stamp] = field(default_factory=dict)
    withheld: list[str] = field(default_factory=list)
    empty_folders: list[str] = field(default_factory=list)  # Those of the data are among them.


def stamps_of(files: Mapping[str, Stamp]) -> dict[str, list[int]]:
    return {path: list(stamp) for path, stamp in files.items()}


def plan_upload(root: Path, settings: ModalSettings) -> Upload:
    walk = Walk(root, lambda path: path not in settings.data)
    upload, total = Upload(root, withheld=walk.withheld, empty_folders=walk.empty_folders), 0
    for path in walk.project_files(settings.include):
        upload.files[path] = stamp = _stamp(root / path)
        total += stamp.size
        if total > settings.max_upload_mb * 1e6 or len(upload.files) > _MAX_FILES:
            raise _too_large(upload, settings)
    for name in settings.data:
        if not (root / name).is_dir():
            raise ProfineError(
                f"[tool.profine.modal] data: there is no folder {name}.", "pyproject.toml"
            )
        folders = set[str]()
        for path in walk.data_files(name):
            upload.data[path] = _stamp(root / path)
            folders.add(os.path.dirname(path))
            if len(upload.data) + len(folders) >= _MAX_VOLUME_FILES:
                raise ProfineError(
                    f"With {name}, the data has more than the {_MAX_VOLUME_FILES:,} files that a "
                    "Modal Volume holds. List a part of it, which is enough for a profile.",
                    "pyproject.toml",
                )
    return upload


def _stamp(file: Path) -> Stamp:
    status = file.stat()
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _too_large(upload: Upload, settings: ModalSettings) -> ProfineError:
    sizes: dict[str, int] = {}
    for path, stamp in upload.files.items():
        top = PurePosixPath(path).parts[0]
        sizes[top] = sizes.get(top, 0) + stamp.size
    return ProfineError(
        f"The project is over the upload limit of {settings.max_upload_mb:g} MB and {_MAX_FILES:,} "
        f"files; {max(sizes, key=sizes.__getitem__)} is the largest part so far. List it in "
        ".profineignore, keep it on a Volume with `data` in [tool.profine.modal], or raise "
        "`max_upload_mb` there."
    )


def missing_file_hint(upload: Upload, output: str, cwd: str) -> str | None:
    """Return advice if a run failed on a path that exists here but was not uploaded."""
    sent = {*upload.files, *upload.data}
    for name in re.findall(r"""['"]([^'"\n]{1,300})['"]""", output.strip().rpartition("\n")[2]):
        path = PurePosixPath(os.path.normpath(os.path.join(cwd, name))).as_posix()
        is_sent = any(other == path or other.startswith(f"{path}/") for other in sent)
        if is_sent or path == "." or not os.path.lexists(upload.root / path):
            continue
        if is_secret(path):
            return (
                f"{path} is never uploaded. Pass its values with `secrets` in [tool.profine.modal]."
            )
        if path.startswith(("/", "..")):
            return f"{path} is outside the project. See `volumes` in [tool.profine.modal]."
        top = PurePosixPath(path).parts[0]
        return (
            f"{path} was not uploaded. In [tool.profine.modal], send it with "
            f'include = ["{path}"], or keep its folder on a Volume with data = ["{top}"].'
        )
    return None
