"""Turns on TF32 and cuDNN's search, each with one line before the training."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.loops import enclosing_loops
from profine_ls.analysis.python.matching import Code
from profine_ls.analysis.steps import first_steps
from profine_ls.records.profile import ProfileRecord
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Reason, Rule, because
from profine_ls.rules.spelling import quoted, spell
from profine_ls.rules.switches.precision.autocast import why_not_float32

_TF32 = "Matrix products run in full float32; TF32 would put them on the GPU's tensor cores."
_SEARCH = "cuDNN guesses an algorithm for each convolution; with fixed shapes it could time them."


def find_tf32(facts: StepFacts, module: Module) -> Iterator[Finding]:
    for anchor, start in _training_start(facts, module):
        torch = spell(module, "torch", start)
        code = f"{torch.code}.set_float32_matmul_precision({quoted(module, 'high')})"
        yield Finding(
            module, anchor, _TF32, Fix(before={start: code}, imports=torch.imports), WHOLE_STEP
        )


def find_search(facts: StepFacts, module: Module) -> Iterator[Finding]:
    for anchor, start in _training_start(facts, module):
        cudnn = spell(module, "torch.backends.cudnn", start)
        fix = Fix(before={start: f"{cudnn.code}.benchmark = True"}, imports=cudnn.imports)
        yield Finding(module, anchor, _SEARCH, fix, WHOLE_STEP)


def why_shapes_prevent(profile: ProfileRecord) -> Reason | None:
    varies = profile.observed is not None and profile.observed.shapes_vary
    return because("shapes_vary") if varies else None


def _training_start(facts: StepFacts, module: Module) -> Iterator[tuple[Code, ast.stmt]]:
    """Yield where to report, and the statement before which a global switch belongs."""
    path = facts.events("backward", "update", "replay")[0].path
    where, node = facts.loops[0] if facts.loops else path[0]
    if where is module:
        start = [module.statement_of(node), *enclosing_loops(module, node)][-1]
        yield next((step.anchor for step in first_steps(facts, module)), node), start


def _why_no_tf32(facts: StepFacts) -> Reason | None:
    if _convolves(facts) and not facts.events("product"):  # cuDNN uses TF32 by default.
        return because("no_products")
    chosen = "set_float32_matmul_precision", "allow_tf32", "fp32_precision", "tf32"
    return why_not_float32(facts) or _chosen_by_the_script(facts, *chosen)


def _why_no_search(facts: StepFacts) -> Reason | None:
    chosen = "benchmark", "deterministic", "use_deterministic_algorithms"
    return (
        _chosen_by_the_script(facts, *chosen) if _convolves(facts) else because("no_convolutions")
    )


def _convolves(facts: StepFacts) -> bool:
    return any("conv" in layer for model in facts.record.models for layer in model.layers)


def _chosen_by_the_script(facts: StepFacts, *settings: str) -> Reason | None:
    for where, node in facts.uses(*settings):
        if not isinstance(node, ast.Attribute) or where.qualified(node):
            return because("chosen_by_script", place=f"{where.path}:{node.lineno}")
    return None


RULES = [
    Rule("tf32_matmul", find_tf32, _why_no_tf32),
    Rule("cudnn_benchmark", find_search, _why_no_search, why_shapes_prevent),
]
