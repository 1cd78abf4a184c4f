"""Profiles one module, function or steppable object without its training script.

`profile_module(context, "model.py", "Attention")` needs nothing more if a profile saw the class,
or if `profine_config/targets/Attention.yaml` describes it. Otherwise its ProfineError says what
to supply. The run is stored with the kind "module", apart from the scripts' profiles.
"""

from dataclasses import replace

from profine_ls.context import Context
from profine_ls.measure.launching.opening import launcher_with
from profine_ls.measure.profiles import profiling
from profine_ls.measure.target_choice import choose
from profine_ls.probe.wire.targets import BuiltTarget
from profine_ls.records.profile import ModuleProfile
from profine_ls.settings.project import RunSettings
from profine_ls.settings.targets import TargetSettings


def profile_module(
    context: Context,
    file: str,
    name: str,
    overrides: RunSettings | None = None,
    given: TargetSettings | None = None,
) -> ModuleProfile:
    choice = choose(context, file, name, given or TargetSettings(), overrides or RunSettings())
    with launcher_with(context, file, choice.settings, profiling.EXPECTED_S) as launcher:
        plan = replace(profiling.chosen_plan(launcher), target=choice.target)
        measured = profiling.measure_with(launcher, choice.version, plan)
        built = launcher.results(measured.execution, "target-", BuiltTarget)[0]
        built = replace(built, seen_in=choice.seen_in_run)
        found = measured.record
        rows = built.batch and built.batch * len(measured.ranks)
        warnings = [*choice.warnings(built), *found.warnings]
        if built.backward and found.lines and not found.traced_steps:
            warnings.append("Without a trace, the backward pass is on no line.")
        record = ModuleProfile(
            **dict(found)
            | {
                "target": built,
                "samples_per_second": rows and rows * 1000 / found.step_ms.mean,
                "warnings": warnings,
            }
        )
        return profiling.keep(launcher, choice.version, measured, record, "module")[0]
