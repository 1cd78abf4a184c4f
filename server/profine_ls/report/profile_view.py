"""What a profile says, as the terminal, the report, the editor and agents all show it."""

from dataclasses import dataclass
from functools import cached_property

from profine_ls.attribution.bottlenecks import PARTS, explain
from profine_ls.records.base import Location
from profine_ls.records.profile import MAX_HOT_LINES, MIN_HOT_SHARE, STEPS, LineCost, ProfileRecord
from profine_ls.report import sentences
from profine_ls.report.notes import GROWTH, Note, notes_of, time_span
from profine_ls.source.project import Files


class HotLine(Location):
    share: float  # This is its share of the profile's `whole`.
    cost: str  # Examples are "14.3 ms" in a step, and "38 s in start-up".
    why: str
    in_step: LineCost | None  # This is None if the line runs only outside the steps.


def ranked_lines(profile: ProfileRecord) -> list[HotLine]:
    """Return the lines that take a noticeable part of the whole or of a step, costliest first."""
    costs = {cost.key: cost for cost in profile.lines}
    if not (profile.training and profile.training.lines):
        noticeable = (cost for cost in profile.lines if cost.share >= MIN_HOT_SHARE)
        return [_in_step(cost, cost.share) for cost in noticeable]
    ranked = []
    for line in profile.training.lines:
        part, cost = max(line.parts_ms, key=line.parts_ms.__getitem__), costs.get(line.key)
        if part == STEPS and cost and max(line.share, cost.share) >= MIN_HOT_SHARE:
            ranked.append(_in_step(cost, line.share))
        elif line.share >= MIN_HOT_SHARE:
            spent = f"{time_span(line.parts_ms[part])} in {PARTS.get(part, part)}"
            why = "It mostly runs outside the training steps."
            place = {name: getattr(line, name) for name in Location.model_fields}
            cost = cost if cost and cost.share >= MIN_HOT_SHARE else None
            ranked.append(HotLine(**place, share=line.share, cost=spent, why=why, in_step=cost))
    return ranked


def _in_step(cost: LineCost, share: float) -> HotLine:
    place = {name: getattr(cost, name) for name in Location.model_fields}
    spent = sentences.milliseconds(cost.cost_ms)
    return HotLine(**place, share=share, cost=spent, why=explain(cost), in_step=cost)


@dataclass(frozen=True)
class ProfileView:
    profile: ProfileRecord
    sources: Files  # These are as they were profiled.

    @property
    def summary(self) -> str:
        """Give the step, the costliest line, and a memory leak, which can end the training."""
        said = [f"{sentences.step_with_mean(self.profile)}."]
        for top in self.hot_lines[:1]:
            share = f"{sentences.percent(top.share)} of the {self.profile.whole}"
            said.append(f"The costliest line is {top}: {top.cost}, {share}.")
        leaks = (note for note in self.notes if note.label == GROWTH and note.place)
        return " ".join([*said, *[f"{note.place} {note.text}." for note in leaks][:1]])

    @property
    def headline(self) -> str:
        for top in self.hot_lines[:1]:
            return f"{top} takes {sentences.percent(top.share)} of the {self.profile.whole}"
        return sentences.step(self.profile)

    @cached_property
    def hot_lines(self) -> list[HotLine]:
        return ranked_lines(self.profile)[:MAX_HOT_LINES]

    @cached_property
    def notes(self) -> list[Note]:
        return list(notes_of(self.profile))

    def source_of(self, place: Location) -> str:
        file = self.sources.get(place.file)
        return file.line(place.line).strip() if file else ""
