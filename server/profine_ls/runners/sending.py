"""Lists the files of a project that may leave this machine, and rewrites its paths for another."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath, PureWindowsPath

from pathspec import GitIgnoreSpec

from profine_ls.probe.wire.jobs import PROJECT_MARK
from profine_ls.settings.files import ignore_patterns
from profine_ls.source.project import FOREIGN_MARKERS

# These variables describe this machine, and would hide another's GPUs or programs.
OF_THIS_MACHINE = frozenset(
    """CUDA_VISIBLE_DEVICES NVIDIA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES
    CUDA_HOME PATH LD_LIBRARY_PATH LD_PRELOAD HOME TMPDIR VIRTUAL_ENV CONDA_PREFIX""".split()
)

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

# Each set of patterns comes with the folder that it is relative to. Later ones win.
_Rules = Sequence[tuple[str, GitIgnoreSpec]]


def is_secret(path: str) -> bool:
    return _SECRETS.match_file(path.lower())


@dataclass
class Walk:
    """Walks a project, and notes what it withholds for holding secrets."""

    root: Path
    is_wanted: Callable[[str], bool] = lambda _: True  # It gets the paths of files and folders.
    withheld: list[str] = field(default_factory=list)
    empty_folders: list[str] = field(default_factory=list)

    def project_files(self, include: Sequence[str] = ()) -> Iterator[str]:
        """Yield the files that are not ignored, or that match a pattern in `include`."""
        included = [("", GitIgnoreSpec.from_lines(f"!{pattern}" for pattern in include))]
        return self._files("", [], included if include else [], ())

    def data_files(self, folder: str) -> Iterator[str]:
        """Yield the files of a folder that the user listed, ignored or not, following its links."""
        return self._files(f"{folder}/", None, [], ())

    def _files(
        self, folder: str, rules: _Rules | None, included: _Rules, above: Sequence[Path]
    ) -> Iterator[str]:
        location = self.root / folder
        if location.resolve() in above:  # A link leads back to a folder around it.
            return
        if rules is not None:
            texts = (location / name for name in _IGNORE_FILES if (location / name).is_file())
            rules = [*rules, *((folder, ignore_patterns(text)) for text in texts)]
        if not (names := sorted(os.listdir(location))):
            self.empty_folders.append(folder.rstrip("/"))
        for name in names:
            path, entry = folder + name, location / name
            if name in _NOT_PROJECT or not self.is_wanted(path) or not os.access(entry, os.R_OK):
                continue
            is_folder = entry.is_dir()
            given = [*(rules or []), *included]
            is_ignored = _is_ignored(f"{path}/" if is_folder else path, given)
            if is_secret(path) or (not is_ignored and self._holds_a_secret(entry, rules is None)):
                self.withheld.append(path)
            elif is_folder:
                is_foreign = any(os.path.lexists(entry / marker) for marker in FOREIGN_MARKERS)
                is_open = not is_ignored or (included and not entry.is_symlink())
                if is_open and not is_foreign:
                    everything = [(f"{path}/", GitIgnoreSpec.from_lines(["*"]))] * is_ignored
                    around = [*above, location.resolve()]
                    yield from self._files(f"{path}/", rules, [*everything, *included], around)
            elif entry.is_file() and not is_ignored:
                yield path

    def _holds_a_secret(self, entry: Path, is_data: bool) -> bool:
        """Return whether it holds a private key, or links to a secret or out of the project.

        Links out of the project are allowed in the folders that the user listed as data.
        """
        if entry.is_symlink():
            target = entry.resolve()
            is_outside = not is_data and not target.is_relative_to(self.root)
            if is_outside or is_secret(target.as_posix().lstrip("/")):
                return True
        if not entry.is_file() or entry.suffix == ".py" or entry.stat().st_size > _MAX_KEY_BYTES:
            return False
        return _KEY_HEADER.search(entry.read_bytes()) is not None


def _is_ignored(path: str, rules: _Rules) -> bool:
    verdicts = (spec.check_file(path.removeprefix(folder)).include for folder, spec in rules[::-1])
    return next((verdict for verdict in verdicts if verdict is not None), False)


def remote_text(text: str, root: PurePath, exists: Callable[[str], bool]) -> str:
    """Rewrite the project's paths in an argument or a variable for a Linux machine elsewhere."""
    value = re.sub(r"^[\w.-]+=", "", text)
    flag = text.removesuffix(value)
    is_path = str(root) in value or ("\\" in value and exists(value))
    value = value.replace(str(root), PROJECT_MARK)
    is_windows = isinstance(root, PureWindowsPath)
    return flag + (value.replace("\\", "/") if is_path and is_windows else value)
