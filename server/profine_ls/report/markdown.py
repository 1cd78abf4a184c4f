"""Records as Markdown."""

import re

from profine_ls.profiles.bottlenecks import explain
from profine_ls.records.profile import LineCost, ProfileRecord
from profine_ls.report import sentences
from profine_ls.report.sentences import milliseconds, percent

_PUNCTUATION = re.compile(r"[\\`*_{}\[\]<>()#+!|~&:$]")


def escape(text: str) -> str:
    return _PUNCTUATION.sub(r"\\\g<0>", " ".join(text.split()))


def line_cost(cost: LineCost, profile: ProfileRecord) -> str:
    parts = {
        "Host": cost.host_ms,
        "Device": cost.device_ms,
        "Backward": cost.backward_ms,
        "Waiting": cost.wait_ms,
        "In workers, a batch": cost.worker_ms,
    }
    cells = [f"{label} {milliseconds(ms)}" for label, ms in parts.items() if ms is not None]
    if cost.kernels:
        cells.append(f"Kernels {cost.kernels:g}")
    if cost.allocated_bytes:
        cells.append(f"Allocates {sentences.size(cost.allocated_bytes)}")
    if cost.saved_bytes:
        cells.append(f"Saves {sentences.size(cost.saved_bytes)} for backward")
    operators = "\n".join(
        f"- {escape(f'{found.name} {found.shapes}')}: {milliseconds(found.ms)}"
        for found in cost.operators
    )
    subject = " for this whole function" if profile.granularity == "function" else ""
    context = f"{sentences.step_with_mean(profile)} on the {sentences.machine(profile)}."
    headline = f"**{milliseconds(cost.cost_ms)} · {percent(cost.share)} of the step**{subject}"
    parts_shown = [headline, " · ".join(cells), operators, f"{explain(cost)} {escape(context)}"]
    return "\n\n".join(filter(None, parts_shown))
