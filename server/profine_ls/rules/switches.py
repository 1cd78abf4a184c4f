"""What the rules that turn something on for the whole training have in common."""

import ast
from collections.abc import Sequence

from profine_ls.analysis.facts import StepFacts, facts_of
from profine_ls.analysis.frameworks import lightning_trainers, on_gpu
from profine_ls.analysis.origins import trail
from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Program
from profine_ls.analysis.python.syntax import is_constant, keyword, method_name
from profine_ls.analysis.steps import Step, steps_in
from profine_ls.analysis.training import Training, enclosing_loops
from profine_ls.probe.wire.facts import Built
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.reasons import Reason, because


def training_start(program: Program, module: Module) -> ast.stmt | None:
    """The statement before which a global switch belongs."""
    for loop in program.analysis(Training).loops_in(module)[:1]:
        return [loop, *enclosing_loops(module, loop)][-1]
    return next(map(module.statement_of, on_gpu(lightning_trainers(module))), None)


def set_up_point(step: Step) -> ast.stmt:
    """The statement before which the step's own preparations belong."""
    return [step.module.statement_of(step.backward), *step.forward[:1], *step.loops][-1]


def place_of(facts: StepFacts, built: Built) -> str:
    """The line that built it, or else its class."""
    places = [f"{module.path}:{call.lineno}" for module, call in facts.building_calls(built)]
    return places[-1] if places else built.name


def why_no_step(program: Program, facts: StepFacts) -> Reason | None:
    if any(steps_in(program, program.modules[path]) for path in facts.files):
        return None
    place = facts.events("backward", "update", "replay")[0].place
    return because("step_in_library", place=place)


def with_block(statements: Sequence[ast.stmt], manager: str) -> dict[tuple[ast.stmt, ...], str]:
    return {tuple(statements): f"with {manager}:\n    ..."}


def is_off(call: ast.Call, name: str) -> bool:
    """Whether a keyword is absent, or plainly switched off."""
    given = keyword(call, name)
    return given is None or is_constant(given, False) or is_constant(given, None)


def trains_in_double(program: Program, step: Step) -> bool:
    if facts := facts_of(program, step.module):
        return any("float64" in model.dtypes for model in facts.trained_models)
    passed = (s for call in step.model_calls for s in trail(program, step.module, call.func))
    is_cast = any(method_name(node) == "double" for _, node in passed)
    return is_cast or program.mentions(step.module, "set_default_dtype")


def why_not_float32(profile: ProfileRecord) -> Reason | None:
    if profile.observed is None:
        return None
    if profile.observed.precisions:
        return because("already_in_precision", dtype=profile.observed.precisions[0])
    dtypes = {dtype for model in profile.observed.models for dtype in model.dtypes}
    return because("model_dtype", dtype=min(dtypes)) if dtypes and "float32" not in dtypes else None


def why_shapes_prevent(profile: ProfileRecord) -> Reason | None:
    varies = profile.observed is not None and profile.observed.shapes_vary
    return because("shapes_vary") if varies else None
