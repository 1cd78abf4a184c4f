"""Records as Markdown."""

import re

from profine_ls.attribution import parts
from profine_ls.attribution.bottlenecks import explain
from profine_ls.records.profile import LineCost, ProfileRecord
from profine_ls.report import sentences
from profine_ls.report.notes import Note, distance_from_limit
from profine_ls.report.profile_view import HotLine
from profine_ls.report.sentences import milliseconds, percent

_PUNCTUATION = re.compile(r"[\\`*_{}\[\]<>()#+!|~&:$]")
_LEAST_SHOWN_MS = 0.005
_LEAST_OPERATOR_PART = 0.02
_LEAST_PART = 0.08  # A part needs this share of its line to be listed.


def escape(text: str) -> str:
    return _PUNCTUATION.sub(r"\\\g<0>", " ".join(text.split()))


def link(label: str, address: str) -> str:
    return f"[{escape(label)}]({address.replace('(', '%28').replace(')', '%29')})"


def brief_cost(cost: LineCost, profile: ProfileRecord) -> str:
    return f"{milliseconds(cost.cost_ms)} · {percent(profile.run_shares.get(cost.key, 0.0))}"


def line_cost(cost: LineCost, profile: ProfileRecord, waits_for: str | None = None) -> str:
    """Render a line's cost as Markdown. `waits_for` is a link to the line that it waits for."""
    subject = " for this whole function" if profile.granularity == "function" else ""
    why = explain(cost) + (f" It waits for {waits_for}." if waits_for else "")
    operators = "\n".join(
        f"- {escape(name)}: {milliseconds(ms)}" for name, ms in operator_rows(cost)
    )
    tree = _tree(cost)
    # Markdown would join two lists that follow each other.
    lists = [tree, "By operator:", operators] if tree and operators else [tree, operators]
    distance = distance_from_limit(profile, cost)
    limits = escape(f"It reaches {distance}.") if distance else None
    context = f"{sentences.step_with_mean(profile)} on the {sentences.machine(profile)}."
    headline = f"**{brief_cost(cost, profile)} of the {profile.whole}**{subject}. {why}"
    details = " · ".join(_details(cost))
    return "\n\n".join(filter(None, [headline, details, limits, *lists, f"*{escape(context)}*"]))


def operator_rows(cost: LineCost) -> list[tuple[str, float]]:
    """Return the costliest operators, and the rest of the line's time."""
    least_ms = max(_LEAST_SHOWN_MS, _LEAST_OPERATOR_PART * cost.cost_ms)
    rows = [(f"{o.name} {o.shapes}".strip(), o.ms) for o in cost.operators if o.ms >= least_ms]
    rest_ms = cost.cost_ms - sum(ms for _, ms in rows)
    return (
        [*rows, ("Python and other operators", rest_ms)] if rows and rest_ms >= least_ms else rows
    )


def note(found: Note) -> str:
    return f"**{escape(found.label)}:** {escape(found.text)}."


def _tree(cost: LineCost) -> str:
    rows = []
    for depth, part in parts.rows(cost.parts, _LEAST_PART * cost.cost_ms):
        has_backward = part.backward_ms >= _LEAST_SHOWN_MS
        backward = f" (backward {milliseconds(part.backward_ms)})" if has_backward else ""
        rows.append(f"{'  ' * depth}- {escape(part.name)}: {milliseconds(part.ms)}{backward}")
    return "\n".join(rows)


def cost_outside_the_steps(line: HotLine, profile: ProfileRecord) -> str:
    return f"**{line.cost} · {percent(line.share)} of the {profile.whole}**. {line.why}"


def stale_cost(cost: LineCost, profile: ProfileRecord) -> str:
    before = f"{brief_cost(cost, profile)} of the {profile.whole}"
    return f"**Changed since the profile.** It cost {before} before."


def _details(cost: LineCost) -> list[str]:
    backward = cost.backward_ms or 0.0
    times = {
        "Forward": cost.cost_ms - backward if backward else None,
        "Backward": backward,
        "Host": None if cost.device_ms is None else cost.host_ms,
        "Device": cost.device_ms,
        "Waiting": cost.wait_ms,
        "In workers, a batch": cost.worker_ms,
    }
    cells = [
        f"{name} {milliseconds(ms)}" for name, ms in times.items() if ms and ms >= _LEAST_SHOWN_MS
    ]
    if cost.kernels:
        cells.append(f"Kernels {cost.kernels:g}")
    if cost.allocated_bytes:
        cells.append(f"Allocates {sentences.size(cost.allocated_bytes)}")
    if cost.saved_bytes:
        cells.append(f"Saves {sentences.size(cost.saved_bytes)} for backward")
    return cells
