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
    subject = " for this whole function" if profile.granularity == "function" else ""
    context = f"{sentences.step(profile)} on the {sentences.machine(profile)}."
    return "\n\n".join(
        [
            f"**{milliseconds(cost.cost_ms)} · {percent(cost.share)} of the step**{subject}",
            " · ".join(cells),
            f"{explain(cost)} {escape(context)}",
        ]
    )
