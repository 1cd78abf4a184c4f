"""What a report shows, whatever its format."""

from dataclasses import dataclass

from profine_ls.errors import ProfineError
from profine_ls.records.changes import BenchmarkRecord, OptimizeRecord
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.sweep import SweepRecord
from profine_ls.records.watch import WatchRecord
from profine_ls.report import sentences, sweeps, watching
from profine_ls.report.profile_view import ProfileView
from profine_ls.report.views.choice import Rank
from profine_ls.source.project import Files


@dataclass(frozen=True)
class Report:
    profile: ProfileRecord | None
    sources: Files  # These are as they were profiled.
    benchmark: BenchmarkRecord | None
    search: OptimizeRecord | None
    rank: Rank | None = None  # This holds the counts for the profile's views.
    sweep: SweepRecord | None = None
    watch: WatchRecord | None = None

    @property
    def script(self) -> str:
        if target := (self.profile and self.profile.target) or (self.sweep and self.sweep.target):
            return target.label
        record = self.profile or self.benchmark or self.sweep or self.watch
        return (record and record.script) or "an imported trace"

    @property
    def verdict(self) -> str:
        if self.watch is not None:
            return watching.headline(self.watch)
        if self.sweep is not None:
            return sweeps.summary(self.sweep)
        if self.benchmark is not None:
            return sentences.benchmark_summary(self.benchmark)
        if self.search is not None:
            return sentences.optimize_summary(self.search)
        return self.view.summary if self.profile else ""

    @property
    def headline(self) -> str:
        """Return the verdict in a few words."""
        if self.watch or self.sweep:
            return self.verdict
        if self.benchmark is not None:
            return sentences.benchmark_headline(self.benchmark)
        if self.search is not None:
            return sentences.search_headline(self.search)
        return self.view.headline if self.profile else ""

    @property
    def required_profile(self) -> ProfileRecord:
        if self.profile is None:
            raise ProfineError("Views and exports are of a profile, which this run is not.")
        return self.profile

    @property
    def view(self) -> ProfileView:
        return ProfileView(self.required_profile, self.sources)
