"""Works out how to build a target, from what was typed, its YAML file and the last profile."""

import ast
import difflib
from dataclasses import dataclass

from pydantic import ValidationError

from profine_ls.analysis.python.module import load_module
from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.measure.launching.machines import preset_names
from profine_ls.measure.versions import current_version
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.probe.wire.targets import Arguments, BuiltTarget, SeenModule, Target
from profine_ls.records.base import parse_result
from profine_ls.records.runs import RunRecord
from profine_ls.settings.project import RunSettings
from profine_ls.settings.targets import (
    FOLDER,
    TargetSettings,
    as_inputs,
    as_value,
    load_target_settings,
)
from profine_ls.source.versions import Version

_SHOWN_NAMES = 8
# A script's own way of starting and stepping says nothing about one of its modules.
_OF_THE_SCRIPT = (
    "launcher module step_line steps warmup wait trace_ranks whole_run xla_trace".split()
)


@dataclass(frozen=True)
class ChosenTarget:
    target: Target
    settings: RunSettings
    version: Version
    seen: SeenModule | None
    seen_in_run: str | None
    is_as_seen: bool  # The user gave no constructor arguments.

    def warnings(self, built: BuiltTarget) -> list[str]:
        seen = self.seen
        if seen is None or not self.is_as_seen or built.parameters is None:
            return []
        if seen.init is None:
            return ["The profile did not see it constructed, so it has its default arguments."]
        if (built.parameters, built.trainable) == (seen.parameters, seen.trainable):
            return []
        return [
            f"It has {built.parameters:,} parameters, {built.trainable:,} of them trained, but had "
            f"{seen.parameters:,} and {seen.trainable:,} in the profile. The code has changed, "
            "the script alters the module after constructing it, or the ranks shard it."
        ]


def choose(
    context: Context,
    file: str,
    name: str,
    given: TargetSettings,
    overrides: RunSettings,
    for_inference: bool = False,
) -> ChosenTarget:
    """Work out the target. For inference, the profile's backward and autocast are not used."""
    context.program(file)
    _require_defined(context, file, name)
    own_file = f"{FOLDER}/{name}.yaml"
    if (context.project.root / own_file).is_file():
        kept = load_target_settings(context.project.root / own_file, own_file)
        given = kept.overridden_by(given) if kept.target in (None, f"{file}:{name}") else given
    run, seen = last_seen(context, file, name)
    script = run.script if run and run.script and context.project.exists(run.script) else None
    inherited = context.settings.for_script(script or file).model_copy(
        update=dict.fromkeys(_OF_THE_SCRIPT) | ({"args": run.arguments} if run else {})
    )
    settings = inherited.overridden_by(overrides)
    if settings.step_line is not None or settings.whole_run:
        raise ProfineError(
            "--step-line and --whole-run are for scripts. A target's step is a call."
        )
    stays_on_cpu = (
        run and run.environment.device == "cpu" and run.hardware in preset_names(settings)
    )
    if for_inference and given.backward is None and given.optimizer is None:
        given = given.model_copy(update={"backward": False})
    keeps_mode = given.training is None and given.backward is None
    inputs = as_inputs(given.inputs)
    init = (seen and seen.init) or Arguments()
    target = Target(
        file=file,
        name=name,
        import_name=seen.import_name if seen else None,
        script=script,
        init=Arguments(
            positional=init.positional,
            named=init.named | {key: as_value(value) for key, value in given.init.items()},
        ),
        inputs=inputs or (seen.inputs if seen and given.samples is None else None),
        samples=None if given.samples is None else as_value(given.samples),
        dims=given.dims,
        loss=given.loss,
        labels=None if given.labels is None else as_value(given.labels),
        backward=_backward(given, seen),
        training=seen.training if seen and keeps_mode else given.training,
        optimizer=given.optimizer,
        device=given.device or ("cpu" if stays_on_cpu else None),
        dtype=given.dtype or (seen.dtype if seen else None),
        autocast=given.autocast or (seen.autocast if seen and not for_inference else None),
    )
    version = current_version(context, file, also=run.files if run else ())
    return ChosenTarget(
        target, settings, version, seen, run.id if run else None, is_as_seen=not given.init
    )


def last_seen(
    context: Context, file: str, name: str
) -> tuple[RunRecord, SeenModule] | tuple[None, None]:
    """Return the newest profile whose traced steps called the class, and what it saw."""
    for run in context.store.runs():
        if run.kind != "profile" or file not in run.files:
            continue
        for path in sorted(context.store.run_folder(run.id).glob("ranks/*/result.json")):
            try:
                modules = parse_result(ProbeResult, path.read_bytes()).modules
            except (OSError, ValidationError):
                continue
            for module in modules:
                if (module.file, module.name) == (file, name):
                    return run, module
    return None, None


def _backward(given: TargetSettings, seen: SeenModule | None) -> bool | None:
    if given.backward is not None or given.optimizer is not None:
        return given.backward is not False
    return False if seen and not seen.backward else None


def _require_defined(context: Context, file: str, name: str) -> None:
    module = load_module(context.project.read(file))
    definitions: list[ast.ClassDef | ast.FunctionDef] = [
        *module.nodes(ast.ClassDef),
        *module.nodes(ast.FunctionDef),
    ]
    outermost = [d for d in definitions if not (module.function_of(d) or module.class_of(d))]
    assigned = (n for n in module.nodes(ast.Name) if isinstance(n.ctx, ast.Store))
    names = [
        *(definition.name for definition in outermost),
        *(node.id for node in assigned if not module.function_of(node)),
    ]
    imported = {alias.asname or alias.name.partition(".")[0] for alias in module.nodes(ast.alias)}
    first = name.partition(".")[0]
    if first in names or imported & {first, "*"}:
        return
    if inner := next((d for d in definitions if d.name == first), None):
        message = f"{first} is nested, and cannot be imported. Define it at the top of the file."
        raise ProfineError(message, file, inner.lineno)
    if similar := difflib.get_close_matches(first, names, n=1):
        advice = f"Did you mean {similar[0]}?"
    elif outermost:
        advice = f"It defines {', '.join(names[: min(len(outermost), _SHOWN_NAMES)])}."
    else:
        advice = "It defines no class or function."
    raise ProfineError(f"There is no {first} in this file. {advice}", file)
