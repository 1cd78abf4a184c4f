"""Chooses which of a project's files are uploaded, and withholds those that hold secrets."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from profine_ls.errors import ProfineError
from profine_ls.settings.files import ignore_patterns
from profine_ls.settings.project import ModalSettings
from profine_ls.source.project import FOREIGN_MARKERS

_SECRETS = GitIgnoreSpec.from_lines(
    """.env .env.* *.env .envrc *.pem *.key *.p12 *.pfx *.ppk *.jks *.keystore id_rsa* id_dsa*
    id_ecdsa* id_ed25519* .ssh .aws .azure .gnupg .kube .docker .netrc _netrc .pypirc .npmrc
    .git-credentials .modal.toml credentials credentials.json kaggle.json secrets.json secrets.toml
    secrets.yaml secrets.yml""".split()
)
_KEY_HEADER = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY")
_MAX_KEY_BYTES = 20_000
_NOT_PROJECT = {".git", ".hg", ".svn", "__pycache__", "node_modules", "site-packages"}

_IGNORE_FILES = (".gitignore", ".profineignore")
_MAX_FILES = 50_000

# Each set of patterns comes with the folder that it is relative to. Later ones win.
_Rules = Sequence[tuple[str, GitIgnoreSpec]]


@dataclass
class Upload:
    root: Path
    files: dict[str, os.stat_result] = field(default_factory=dict)
    data: dict[str, os.stat_result] = field(default_factory=dict)
    withheld: list[str] = field(default_factory=list)


def is_secret(path: str) -> bool:
    return _SECRETS.match_file(path.lower())


def stamps_of(files: Mapping[str, os.stat_result]) -> dict[str, list[int]]:
    """Return each file's size, mtime and ctime. A copy can keep the first two, but not ctime."""
    return {path: [s.st_size, s.st_mtime_ns, s.st_ctime_ns] for path, s in files.items()}


def plan_upload(root: Path, settings: ModalSettings) -> Upload:
    upload, total = Upload(root), 0
    included = [("", GitIgnoreSpec.from_lines(f"!{pattern}" for pattern in settings.include))]
    for path in _walk(upload, "", [], included if settings.include else [], settings.data):
        upload.files[path] = status = (root / path).stat()
        total += status.st_size
        if total > settings.max_upload_mb * 1e6 or len(upload.files) > _MAX_FILES:
            raise _too_large(upload, settings)
    for name in settings.data:
        if not (root / name).is_dir():
            raise ProfineError(
                f"[tool.profine.modal] data: there is no folder {name}.", "pyproject.toml"
            )
        upload.data |= {
            path: (root / path).stat() for path in _walk(upload, f"{name}/", None, [], [])
        }
    return upload


def _walk(
    upload: Upload, folder: str, rules: _Rules | None, included: _Rules, skipped: Sequence[str]
) -> Iterator[str]:
    """Yield the files to upload from a folder. If `rules` is None, ignore files are not read."""
    location = upload.root / folder
    if rules is not None:
        texts = (location / name for name in _IGNORE_FILES if (location / name).is_file())
        rules = [*rules, *((folder, ignore_patterns(text)) for text in texts)]
    for entry in sorted(location.iterdir()):
        path = folder + entry.name
        if entry.name in _NOT_PROJECT or path in skipped or not os.access(entry, os.R_OK):
            continue
        is_folder = entry.is_dir() and not entry.is_symlink()
        is_ignored = _is_ignored(f"{path}/" if is_folder else path, [*(rules or []), *included])
        if is_secret(path) or (
            entry.is_file() and not is_ignored and _holds_a_secret(upload, entry, rules)
        ):
            upload.withheld.append(path)
        elif is_folder:
            is_foreign = any(os.path.lexists(entry / marker) for marker in FOREIGN_MARKERS)
            if not is_foreign and (included or not is_ignored):
                everything = [(f"{path}/", GitIgnoreSpec.from_lines(["*"]))] if is_ignored else []
                yield from _walk(upload, f"{path}/", rules, [*everything, *included], skipped)
        elif entry.is_file() and not is_ignored:
            yield path


def _is_ignored(path: str, rules: _Rules) -> bool:
    verdicts = (spec.check_file(path.removeprefix(folder)).include for folder, spec in rules[::-1])
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _holds_a_secret(upload: Upload, file: Path, rules: _Rules | None) -> bool:
    """Return whether a file holds a private key, or links to a secret or out of the project.

    Links out of the project are allowed in the folders that the user listed as data.
    """
    if file.is_symlink():
        target = file.resolve()
        if is_secret(target.as_posix().lstrip("/")) or (
            rules is not None and not target.is_relative_to(upload.root)
        ):
            return True
    is_small = file.suffix != ".py" and file.stat().st_size <= _MAX_KEY_BYTES
    return is_small and _KEY_HEADER.search(file.read_bytes()) is not None


def _too_large(upload: Upload, settings: ModalSettings) -> ProfineError:
    sizes: dict[str, int] = {}
    for path, status in upload.files.items():
        top = PurePosixPath(path).parts[0]
        sizes[top] = sizes.get(top, 0) + status.st_size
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
