"""What is pushed to the client for a file: diagnostics and heat."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lsprotocol import types

from profine_ls.editor.inspection import Inspection
from profine_ls.errors import ProfineError
from profine_ls.lsp.display import costs, diagnostics
from profine_ls.lsp.display.diagnostics import Note
from profine_ls.lsp.documents import View
from profine_ls.lsp.positions import Columns
from profine_ls.source.text import SourceFile


@dataclass(frozen=True)
class Marks:
    diagnostics: list[types.Diagnostic] = field(default_factory=list)
    heat: list[dict[str, Any]] = field(default_factory=list)
    version: int | None = None


class Failure(NamedTuple):
    uri: str
    root: Path
    source: SourceFile  # as it ran
    note: Note


class Marker:
    def __init__(self) -> None:
        self.failure: Failure | None = None  # marked until its line changes, or the next run starts
        self._last_findings: dict[str, tuple[SourceFile, list[Note]]] = {}

    def knows(self, uri: str | None) -> bool:
        return uri in self._last_findings

    def forget(self, uri: str) -> None:
        self._last_findings.pop(uri, None)

    def note_failure(self, view: View, error: ProfineError, code: str) -> Failure | None:
        project = view.context.project
        if error.file is None or error.line is None:
            return None
        try:
            source = project.read(error.file)
        except ProfineError:
            return None
        severity = types.DiagnosticSeverity.Error
        note = Note(source.line_span(error.line), code, error.message, severity)
        self.failure = Failure(view.identify(error.file)[0], project.root, source, note)
        return self.failure

    def of(
        self, uri: str, columns: Columns, draws_heat: bool, view: View, inspection: Inspection
    ) -> Marks:
        source = inspection.source
        if inspection.parses:
            notes = [diagnostics.issue_note(rated) for rated in inspection.issues]
            self._last_findings[uri] = (source, notes)
        else:
            before, earlier = self._last_findings.get(uri, (source, []))
            notes = list(diagnostics.carried_over(earlier, before, source))
        taken = {note.span.start.line for note in notes if not inspection.parses}
        hot_lines = () if draws_heat else diagnostics.hot_line_notes(inspection)
        hot = [note for note in hot_lines if note.span.start.line not in taken]
        failure, failed = self.failure, []
        if failure and (failure.root, failure.source.path) == (
            view.context.project.root,
            view.path,
        ):
            failed = list(diagnostics.carried_over([failure.note], failure.source, source))
        return Marks(
            [note.to_diagnostic(source, columns) for note in (*failed, *notes, *hot)],
            costs.heat(inspection),
            view.identify(view.path)[1],
        )
