"""What limits the step, and which lines are to blame."""

from profine_ls.records.analysis import Bottleneck, BottleneckReport, Bound
from profine_ls.records.profile import LineCost, ProfileRecord

MIN_BOTTLENECK_SHARE = 0.05
_DOMINANT_SHARE = 0.4


def interpret(profile: ProfileRecord) -> BottleneckReport:
    bound, summary = _bound(profile)
    return BottleneckReport(
        script=profile.script,
        project_root=profile.project_root,
        run_id=profile.run_id,
        bound=bound,
        summary=summary,
        bottlenecks=[
            Bottleneck(
                **line.model_dump(include={"file", "line", "share", "cost_ms"}),
                reason=explain(line),
            )
            for line in profile.lines
            if line.share >= MIN_BOTTLENECK_SHARE
        ],
    )


def explain(line: LineCost) -> str:
    backward = (line.backward_ms or 0.0) / line.cost_ms if line.cost_ms else 0.0
    in_backward = f", {backward:.0%} of it in the backward pass" if backward >= 0.05 else ""
    if line.worker_ms is not None:
        return "It runs in data loader workers; its cost is the time that training waits for it."
    if line.device_ms is None:
        return f"It runs on the host{in_backward}."
    if (line.wait_ms or 0.0) > 2 * line.cost_ms:
        return "It mostly waits for the GPU to finish earlier lines, which is their cost."
    if line.device_ms >= (line.idle_ms or 0.0):
        return f"It keeps the GPU busy{in_backward}."
    return f"The GPU sits idle while the host runs it{in_backward}."


def _bound(profile: ProfileRecord) -> tuple[Bound, str]:
    step_ms = sum(profile.phases_ms.values()) or 1.0
    share = {phase: ms / step_ms for phase, ms in profile.phases_ms.items()}
    if share["data"] >= _DOMINANT_SHARE:
        return "input", f"Loading data takes {share['data']:.0%} of the step."
    if profile.device is not None:
        idle = profile.device.idle_ms / step_ms
        if idle >= _DOMINANT_SHARE:
            return "launch", f"The GPU waits for the host during {idle:.0%} of the step."
        return "compute", f"The GPU is busy during {1 - idle:.0%} of the step."
    if share["optimizer"] >= _DOMINANT_SHARE:
        return "optimizer", f"The optimizer takes {share['optimizer']:.0%} of the step."
    if share["other"] >= 0.5:
        return "host", f"Code outside the model takes {share['other']:.0%} of the step."
    model = share["forward"] + share["backward"]
    return "compute", f"The forward and backward passes take {model:.0%} of the step."
