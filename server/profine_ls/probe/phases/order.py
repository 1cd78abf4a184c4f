"""Chooses the phases of a plan. Those that disturb the script least come first."""

from __future__ import annotations

from ..facts.growth import GrowingContainers
from ..profilers.helpers import Helpers
from ..recorders.profile import Phase, ProfileRecorder
from ..wire.jobs import WindowsPlan
from .contention import Contention
from .denormals import DenormalTiming
from .facts import FactPhase
from .garbage import GarbageCollection
from .length import LengthReading
from .lines import LineSampling, LineTiming, TransformTiming
from .modes import SLOW_MODES, ModeTiming
from .occasional import OccasionalWork
from .processes import HostGrowthFinder, Look, ProcessLook
from .spread import SpreadTiming
from .timing import CleanTiming, CountingWarmUp, WarmUp
from .trace import PeakRates, Trace, XlaTracing
from .views import ActionTiming, CallCounting
from .windows import SweptWarmUp, WindowTiming


def phases_of(profile: ProfileRecorder) -> list[Phase]:
    plan = profile.plan
    if isinstance(plan, WindowsPlan):
        return [SweptWarmUp(profile), WindowTiming(profile)]
    has_lines, is_full = plan.has_lines, plan.detail == "full"
    helpers = Helpers(profile.run, profile.files, lambda: profile.is_training_process)
    containers = GrowingContainers(profile.files)
    modes = [ModeTiming(profile, name) for name in SLOW_MODES]
    lines = LineTiming(profile, helpers, containers)
    length, looks = LengthReading(profile), list[Look]()
    wanted: list[tuple[bool, Phase]] = [
        (True, (CountingWarmUp if plan.beyond_steps and not is_full else WarmUp)(profile)),
        (has_lines, ProcessLook(profile, looks)),
        (True, CleanTiming(profile)),
        (has_lines, ProcessLook(profile, looks)),
        (has_lines, GarbageCollection(profile)),
        *((has_lines, mode) for mode in modes),
        (has_lines, lines),
        (has_lines, ProcessLook(profile, looks)),
        (plan.beyond_steps, length),
        (has_lines, LineSampling(profile)),
        (has_lines, Contention(profile, helpers)),
        (has_lines and plan.viewed != 0, ActionTiming(profile)),
        (is_full and plan.viewed != 0, CallCounting(profile)),
        (plan.xla_trace, XlaTracing(profile)),
        (is_full or plan.nvtx, Trace(profile, containers)),
        (has_lines, HostGrowthFinder(profile, looks)),
        (plan.in_depth, DenormalTiming(profile)),
        (plan.in_depth, PeakRates(profile)),
        (plan.in_depth, TransformTiming(profile, lines.fetches)),
        (is_full and plan.observed > 0, FactPhase(profile, modes)),
        (plan.in_depth, SpreadTiming(profile)),
        (plan.beyond_steps, OccasionalWork(profile, length)),
    ]
    return [phase for is_wanted, phase in wanted if is_wanted]
