"""What is pushed to the client for a file: diagnostics and heat."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lsprotocol import types

from profine_ls.editor.inspection import Inspection
from profine_ls.errors import ProfineError
from profine_ls.lsp.display import costs, diagnostics
from profine_ls.lsp.display.diagnostics import Remark
from profine_ls.lsp.documents import View
from profine_ls.lsp.positions import Columns
from profine_ls.source.text import SourceFile


@dataclass(frozen=True)
class Marks:
    diagnostics: list[types.Diagnostic] = field(default_factory=list)
    heat: list[dict[str, Any]] = field(default_factory=list)
    version: int | None = None

    @property
    def is_empty(self) -> bool:
        return not (self.diagnostics or self.heat)


class Failure(NamedTuple):
    uri: str
    root: Path
    source: SourceFile  # This is the text that ran.
    remark: Remark


class Marker:
    def __init__(self) -> None:
        self.failure: Failure | None = None  # It is marked until its line changes or a run starts.
        self._last_findings: dict[str, tuple[SourceFile, list[Remark]]] = {}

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
        remark = Remark(source.line_span(error.line), code, error.message, severity)
        document, _ = view.shown_at(source, error.line)
        self.failure = Failure(document.uri, project.root, source, remark)
        return self.failure

    def of(
        self, uri: str, columns: Columns, draws_heat: bool, view: View, inspection: Inspection
    ) -> dict[str, Marks]:
        """Return the diagnostics and heat by the URI of the file, or of each of its cells."""
        source = inspection.source
        if inspection.parses:
            remarks = [diagnostics.issue_remark(rated, draws_heat) for rated in inspection.issues]
            remarks += [diagnostics.hint_remark(inspection.hint)] if inspection.hint else []
            self._last_findings[uri] = (source, remarks)
        else:
            before, earlier = self._last_findings.get(uri, (source, []))
            remarks = list(diagnostics.carried_over(earlier, before, source))
        taken = {remark.span.start.line for remark in remarks if not inspection.parses}
        hot_lines = () if draws_heat else diagnostics.hot_line_remarks(inspection)
        hot = [remark for remark in hot_lines if remark.span.start.line not in taken]
        failure, failed = self.failure, []
        root = view.context.project.root
        if failure and failure.root == root and failure.source.path == view.path:
            failed = list(diagnostics.carried_over([failure.remark], failure.source, source))
        marks = {each: Marks(version=each.version) for each in view.documents_of(view.path)}
        for remark in (*failed, *remarks, *hot):
            document, _ = view.shown_at(source, remark.span.start.line)
            marks[document].diagnostics.append(remark.to_diagnostic(source, columns))
        for heat in costs.heat(inspection):
            document, line = view.shown_at(source, heat["line"])
            marks[document].heat.append({**heat, "line": line})
        if view.path not in view.open_cells:  # The file may be open under two names.
            return {uri: marks[view.identify(view.path)]}
        return {document.uri: own for document, own in marks.items()}
