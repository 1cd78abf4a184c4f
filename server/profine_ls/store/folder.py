"""The output folder: the latest record of each stage, and the stored runs."""

import secrets
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from profine_ls.errors import ProfineError
from profine_ls.records.analysis import ArchitectureRecord, BottleneckReport, SuggestionReport
from profine_ls.records.base import Record, RecordT, load_record
from profine_ls.records.changes import BenchmarkRecord, ChangeManifest, OptimizeRecord
from profine_ls.records.cloud import HardwareComparison
from profine_ls.records.profile import ModuleProfile, ProfileRecord
from profine_ls.records.runs import (
    PROFILE_KINDS,
    SCRIPT_KINDS,
    Acceptances,
    Judgement,
    RunKind,
    RunRecord,
)
from profine_ls.records.search import BaselineEvidence, SearchJournal
from profine_ls.records.sweep import SweepRecord
from profine_ls.records.views import Counts
from profine_ls.records.watch import WatchRecord
from profine_ls.source.project import OUTPUT_MARKER, Files, read_source
from profine_ls.source.versions import Version
from profine_ls.source.writing import write_atomically
from profine_ls.store.ownership import LEDGER, replace_own_files, write_beside_the_users

PATCH, UNDECIDED_PATCH = "changes.diff", "undecided.diff"
TRACE, XLA_TRACE = "trace.json.gz", "xla.xplane.pb"
JUDGEMENT, PROVEN = "judgement.json", "proven"  # These are in a benchmark's stored run.
_ACCEPTANCES = "benchmark/accepted.json"

# Each kind of record has a stage, which is also its folder, and a file name.
_PLACES: dict[type[Record], tuple[str, str]] = {
    ArchitectureRecord: ("read", "architecture_record.json"),
    ProfileRecord: ("profile", "profile_record.json"),
    ModuleProfile: ("module", "profile_record.json"),
    BottleneckReport: ("interpret", "bottleneck_report.json"),
    SuggestionReport: ("suggest", "suggestion_report.json"),
    ChangeManifest: ("edit", "change_manifest.json"),
    BenchmarkRecord: ("benchmark", "benchmark_comparison.json"),
    OptimizeRecord: ("optimize", "optimize_record.json"),
    SearchJournal: ("optimize", "unfinished_search.json"),
    BaselineEvidence: ("optimize", "baseline_evidence.json"),
    HardwareComparison: ("profile", "hardware_comparison.json"),
    SweepRecord: ("sweep", "sweep_record.json"),
    WatchRecord: ("watch", "watch_record.json"),
    Counts: ("profile", "counts.json"),  # A stored run has one for each rank.
    RunRecord: ("runs", "run.json"),
}


def file_name(kind: type[Record]) -> str:
    return _PLACES[kind][1]


def serialize(record: Record) -> bytes:
    return record.model_dump_json(indent=2).encode() + b"\n"


def read_record(kind: type[RecordT], folder: Path) -> RecordT:
    stage, name = _PLACES[kind]
    path = folder / name
    try:
        return load_record(kind, path.read_bytes(), str(path))
    except (FileNotFoundError, NotADirectoryError) as error:
        raise ProfineError(f"There is no {path}. Run `profine {stage}` first.") from error
    except OSError as error:
        raise ProfineError(f"Cannot read {path}: {error.strerror}.") from error


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


class Store:
    """A store manages the output folder, in which it removes only what Profine wrote."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    def folder_of(self, kind: type[Record]) -> Path:
        return self.folder / _PLACES[kind][0]

    def has(self, kind: type[Record]) -> bool:
        return (self.folder_of(kind) / file_name(kind)).is_file()

    def load(self, kind: type[RecordT], folder: Path | None = None) -> RecordT:
        return read_record(kind, folder or self.folder_of(kind))

    def save(self, record: RecordT) -> RecordT:
        self.write(self.folder_of(type(record)) / file_name(type(record)), serialize(record))
        return record

    def write(self, path: Path, data: bytes) -> Path:
        self.prepare()
        if (self.folder / OUTPUT_MARKER).exists():  # Profine made the whole folder.
            write_atomically(path, data)
        else:
            write_beside_the_users(self.folder, path.relative_to(self.folder).as_posix(), data)
        return path

    def prepare(self) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if not any(self.folder.iterdir()):
                (self.folder / OUTPUT_MARKER).touch()
                (self.folder / ".gitignore").write_text("*\n")
        except OSError as error:
            message = f"Cannot use {self.folder} as the output folder: {error.strerror}."
            raise ProfineError(message) from error

    def replace_folder(self, kind: type[Record], files: Mapping[str, bytes]) -> None:
        """Replace everything that a stage wrote before."""
        folder = self.folder_of(kind)
        is_known = self.has(kind) or (folder / LEDGER).exists()
        if folder.exists() and not is_known and (folder.is_file() or any(folder.iterdir())):
            raise ProfineError(f"{folder} is not Profine's. Choose another output folder with -o.")
        self.prepare()
        replace_own_files(folder, files)

    def add_run(
        self, run: RunRecord, version: Version, files: Mapping[str, bytes], keep: int
    ) -> None:
        names = {"files": sorted(version.files), "configuration": sorted(version.configuration)}
        run = run.model_copy(update=names)
        sources = {
            f"source/{p}": file.only_code().encode() for p, file in version.all_files.items()
        }
        with self._draft() as draft:
            _write_all(draft, {**files, **sources, file_name(RunRecord): serialize(run)})
            self.folder_of(RunRecord).mkdir(exist_ok=True)
            draft.rename(self.run_folder(run.id))
        self._prune(keep)

    def run_folder(self, run_id: str) -> Path:
        return self.folder_of(RunRecord) / Path(run_id).name

    def runs(self, kinds: Collection[RunKind] | None = SCRIPT_KINDS) -> list[RunRecord]:
        """Return the runs of these kinds, or of every kind for None, newest first.

        Damaged runs, and those of a newer Profine, are left alone.
        """
        runs = []
        for path in self.folder_of(RunRecord).glob(f"*/{file_name(RunRecord)}"):
            try:
                run = read_record(RunRecord, path.parent)
            except ProfineError:
                continue
            if run.id == path.parent.name and (kinds is None or run.kind in kinds):
                runs.append(run)
        return sorted(runs, key=lambda run: run.created, reverse=True)

    def has_search(self, run: RunRecord) -> bool:
        """Return whether a run proved a search's result, and so holds the search's record."""
        return (self.run_folder(run.id) / file_name(OptimizeRecord)).is_file()

    def snapshot(self, run: RunRecord) -> Files:
        return self._sources(run, run.files)

    def version(self, run: RunRecord, name: str) -> Version:
        return Version(name, self.snapshot(run), self._sources(run, run.configuration))

    def judgement(self, run: RunRecord) -> Judgement | None:
        return _read_if_there(Judgement, self.run_folder(run.id) / JUDGEMENT)

    def offered_files(self, run: RunRecord, judgement: Judgement) -> Files:
        return self._sources(run, judgement.offered, PROVEN)

    def acceptances(self) -> dict[str, datetime]:
        record = _read_if_there(Acceptances, self.folder / _ACCEPTANCES)
        return record.runs if record else {}

    def accept(self, run: RunRecord) -> Acceptances:
        """Make the run's code the baseline of its script."""
        if run.script is None or run.kind == "sweep":
            raise ProfineError("Only a script's profile or benchmark can be its baseline.")
        record = Acceptances(runs={**self.acceptances(), run.id: datetime.now(UTC)})
        self.write(self.folder / _ACCEPTANCES, serialize(record))
        return record

    def _sources(self, run: RunRecord, paths: list[str], part: str = "source") -> Files:
        folder = self.run_folder(run.id) / part
        return {path: read_source(folder / path, path) for path in paths}

    def _prune(self, keep: int) -> None:
        runs = self.runs(None)
        # The editor shows each script's newest profile and proven edit, however old they are.
        shown = {run.script: run.id for run in reversed(runs) if run.kind in PROFILE_KINDS}
        proven = {run.script: run.id for run in reversed(runs) if self.has_search(run)}
        needed = {*shown.values(), *proven.values(), *self._deciding_baselines(runs)}
        for run in runs[keep:]:
            if run.id not in needed:
                shutil.rmtree(self.run_folder(run.id), ignore_errors=True)

    def _deciding_baselines(self, runs: list[RunRecord]) -> set[str | None]:
        """Return each script's newest accepted, proven and rejected run, and their baselines."""
        scripts = {run.id: run.script for run in runs}
        in_order = sorted(self.acceptances().items(), key=lambda item: item[1])
        newest: dict[object, tuple[str | None, ...]] = {
            scripts[run_id]: (run_id,) for run_id, _ in in_order if run_id in scripts
        }
        for run in reversed(runs):
            with suppress(ProfineError):  # A damaged run must not prevent storing the new one.
                if judgement := self.judgement(run):
                    newest[run.script, judgement.outcome] = run.id, judgement.baseline_run
        return {run_id for ids in newest.values() for run_id in ids}

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        self.prepare()
        draft = self.folder / f".draft-{secrets.token_hex(4)}"
        try:
            yield draft
        except OSError as error:
            raise ProfineError(f"Cannot write to {self.folder}: {error.strerror}.") from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _read_if_there(kind: type[RecordT], path: Path) -> RecordT | None:
    return load_record(kind, path.read_bytes(), str(path)) if path.is_file() else None


def _write_all(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
