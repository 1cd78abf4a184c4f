"""Records as Markdown."""

import re

from profine_ls.attribution.bottlenecks import explain
from profine_ls.records.profile import LineCost, ProfileRecord
from profine_ls.report import sentences
from profine_ls.report.sentences import milliseconds, percent

_PUNCTUATION = re.compile(r"[\\`*_{}\[\]<>()#+!|~&:$]")
_LEAST_SHOWN_MS = 0.005
_LEAST_OPERATOR_PART = 0.02


def escape(text: str) -> str:
    return _PUNCTUATION.sub(r"\\\g<0>", " ".join(text.split()))


def link(label: str, address: str) -> str:
    return f"[{escape(label)}]({address.replace('(', '%28').replace(')', '%29')})"


def brief_cost(cost: LineCost) -> str:
    return f"{milliseconds(cost.cost_ms)} · {percent(cost.share)}"


def line_cost(cost: LineCost, profile: ProfileRecord, waits_for: str | None = None) -> str:
    """`waits_for` is a link."""
    subject = " for this whole function" if profile.granularity == "function" else ""
    why = explain(cost) + (f" It waits for {waits_for}." if waits_for else "")
    operators = "\n".join(
        f"- {escape(f'{found.name} {found.shapes}')}: {milliseconds(found.ms)}"
        for found in cost.operators
        if found.ms >= max(_LEAST_SHOWN_MS, _LEAST_OPERATOR_PART * cost.cost_ms)
    )
    context = f"{sentences.step_with_mean(profile)} on the {sentences.machine(profile)}."
    headline = f"**{brief_cost(cost)} of the step**{subject}. {why}"
    details = " · ".join(_details(cost))
    return "\n\n".join(filter(None, [headline, details, operators, f"*{escape(context)}*"]))


def stale_cost(cost: LineCost) -> str:
    return f"**Changed since the profile.** It cost {brief_cost(cost)} of the step before."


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
