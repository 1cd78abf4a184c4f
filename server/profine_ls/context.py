"""What every stage needs: the project, its settings, the output folder and a user interface."""

import difflib
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from profine_ls.analysis.python.program import Program
from profine_ls.errors import Cancelled, ProfineError
from profine_ls.records.base import EditClass
from profine_ls.records.llm import LlmEdit, LlmRequest
from profine_ls.settings.llm import LlmSettings
from profine_ls.settings.project import ProjectSettings, load_settings
from profine_ls.settings.tables import Optimization, load_catalog
from profine_ls.source.edits import unified_diff
from profine_ls.source.notebooks.notebook import is_notebook
from profine_ls.source.project import Files, Project
from profine_ls.standby import Standby
from profine_ls.store.folder import Store


@dataclass(frozen=True)
class Rewrite:
    """This is an edit of hot code that parses but has not been run."""

    rule: str
    title: str
    edit_class: EditClass
    originals: Files
    edited: Files

    @property
    def diff(self) -> str:
        return unified_diff(self.originals, self.edited)


@dataclass(frozen=True)
class LlmRewrite(Rewrite):
    llm: LlmEdit


class UserInterface:
    """A long stage reports to this interface and asks it questions, on the stage's own thread."""

    def progress(self, message: str) -> None:
        """Show a short description of the current activity."""

    def output(self, text: str) -> None:
        """Show something that the script printed."""

    def notice(self, message: str) -> None:
        """Show something that the user should read, such as what a run cost."""

    def proven(self, summary: str, patch: Path) -> None:
        """Announce that a search, which goes on, has a result that cancelling would keep."""

    def confirm(self, offer: str, is_large: bool) -> bool:
        """Return whether the user agrees to spend money."""
        return not is_large

    def review_request(self, request: LlmRequest) -> bool:
        """Return whether to send this to the LLM. Choosing a provider already gave consent."""
        return True

    def ask_editors_model(self, model: str, text: str) -> str | None:
        """Return the answer of the editor's own language model, or None if there is no editor."""
        return None

    def review_edit(self, proposal: LlmRewrite) -> bool:
        """Return whether the user has seen this edit and agrees to run it, unless `run_unseen`."""
        return False


@dataclass(frozen=True)
class Context:
    project: Project
    store: Store
    ui: UserInterface = field(default_factory=UserInterface)
    cancel: threading.Event = field(default_factory=threading.Event)
    # This has `id` and `secret` from an editor's storage. If empty, Modal's configuration applies.
    modal_token: Mapping[str, str] = field(default_factory=dict, repr=False)
    # Only the user sets this, by a flag or in an editor. Without it, no LLM is contacted.
    llm: LlmSettings | None = None
    is_price_agreed: bool = False
    keeps_run_folder: bool = False
    standby: Standby | None = None  # A server has one, and the command line does not.

    @cached_property
    def settings(self) -> ProjectSettings:
        return load_settings(self.project.root)

    @cached_property
    def catalog(self) -> dict[str, Optimization]:
        """Return the catalog's entries that the project's settings leave selected."""
        return self.selected(self.settings.select, self.settings.ignore, "pyproject.toml")

    @property
    def requested(self) -> list[str]:
        """Return the rules that the settings select by name, which counts as asking for them."""
        return self.settings.select or []

    @property
    def root_from_output(self) -> str:
        try:
            return Path(os.path.relpath(self.project.root, self.store.folder)).as_posix()
        except ValueError:  # They are on different Windows drives.
            return self.project.root.as_posix()

    def selected(
        self, select: list[str] | None, ignore: list[str], origin: str | None = None
    ) -> dict[str, Optimization]:
        catalog = load_catalog(self.project.root)
        for name in (*(select or []), *ignore):
            if name not in catalog:
                raise ProfineError(f"Unknown rule {name!r}. {_rules_like(name, catalog)}", origin)
        wanted = catalog if select is None else select
        return {
            name: entry for name, entry in catalog.items() if name in wanted and name not in ignore
        }

    def program(self, script: str) -> Program:
        """Parse the script and what it imports, and raise if the script itself does not parse."""
        program = Program.with_imports(self.project, [script])
        if script in program.errors:
            raise program.errors[script]
        if is_notebook(script) and program.modules[script].source.cell_line(1) is None:
            raise ProfineError("Profine sees no Python cells in this notebook.", script)
        return program

    def raise_if_cancelled(self) -> None:
        if self.cancel.is_set():
            raise Cancelled


def _rules_like(name: str, catalog: dict[str, Optimization]) -> str:
    similar = difflib.get_close_matches(name, catalog, n=1)
    return f"Did you mean {similar[0]}?" if similar else f"The rules are {', '.join(catalog)}."
