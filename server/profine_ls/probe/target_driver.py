"""Stands in for the training script: builds the plan's target, and steps it."""

from __future__ import annotations

import os
import sys
import traceback
from typing import Any

import torch

from . import attach
from .hub.torch_hooks import hook
from .recorders.base import Recorder
from .targets.built import RunnableTarget
from .targets.problems import Problem, place_of
from .wire.events import Refused
from .wire.jobs import SweepPlan


def main(recorder: Recorder) -> None:
    run, target, is_sweep = recorder.run, recorder.plan.target, isinstance(recorder.plan, SweepPlan)
    if is_sweep and os.environ.get("RANK", "0") != "0":
        return  # A preset with several GPUs starts a process for each.
    root = recorder.files.in_mirror(run.config.project)
    sys.argv[0] = target.script or target.file
    try:
        device = _device(target.device)
        if not is_sweep:
            _join_ranks(device)
        subject = RunnableTarget(target, root, device)
        subject.first_step()
        run.save("target", subject.summary())
    except Problem as problem:
        if problem.__cause__ is not None:
            traceback.print_exception(None, problem.__cause__, problem.__cause__.__traceback__)
        run.stop(Refused(str(problem), place_of(problem, recorder.files)))
    if is_sweep:
        from .sweeping.batches import BatchSweep  # This import loads the exporters.

        BatchSweep(subject, recorder).run()
    source, device_tensor = f"calls of {subject.name}", subject.device_tensor()
    while True:
        recorder.end_step(source, [], device_tensor)
        subject.step()


def _device(wanted: str | None) -> Any:
    has_gpu = torch.cuda.is_available()
    if wanted == "cpu" or (wanted is None and not has_gpu):
        return torch.device("cpu")
    index = int((wanted or "").partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))
    if not has_gpu or index >= torch.cuda.device_count():
        raise Problem(f"torch finds no cuda:{index} here. Pass --device cpu, or other --hardware.")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def _join_ranks(device: Any) -> None:
    if "WORLD_SIZE" in os.environ and "MASTER_ADDR" in os.environ:
        torch.distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        # The target may expect the group, or set it up itself.
        hook("torch.distributed.init_process_group", lambda *_, **__: None)


if __name__ == "__main__":
    main(attach.recorders[0])
