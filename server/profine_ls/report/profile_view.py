"""What a profile says, as the terminal, the report, the editor and agents all show it."""

from dataclasses import dataclass
from functools import cached_property

from profine_ls.records.base import Location
from profine_ls.records.profile import LineCost, ProfileRecord, hot_lines
from profine_ls.report import sentences
from profine_ls.report.notes import GROWTH, Note, notes_of
from profine_ls.source.project import Files


@dataclass(frozen=True)
class ProfileView:
    profile: ProfileRecord
    sources: Files  # These are as they were profiled.

    @property
    def summary(self) -> str:
        """Give the step, its costliest line, and a memory leak, which can end the training."""
        leaks = [f"{note.place} {note.text}." for note in self.notes if note.label == GROWTH]
        return " ".join([sentences.profile_summary(self.profile), *leaks[:1]])

    @property
    def hot_lines(self) -> list[LineCost]:
        return hot_lines(self.profile.lines)

    @cached_property
    def notes(self) -> list[Note]:
        return list(notes_of(self.profile))

    def source_of(self, place: Location) -> str:
        file = self.sources.get(place.file)
        return file.line(place.line).strip() if file else ""
