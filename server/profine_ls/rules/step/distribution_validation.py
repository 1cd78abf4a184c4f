"""Finds a distribution that checks its arguments and its samples in every step."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.syntax import has_unpacking, keyword, lines_of
from profine_ls.rules.base import Finding, Module, Rule, combined, with_keywords
from profine_ls.source.text import Lines

# Each class maps to the number of its parameters before `validate_args`.
_DISTRIBUTIONS = {
    **dict.fromkeys(("Dirichlet", "Exponential", "Poisson"), 1),
    **dict.fromkeys(("Bernoulli", "Beta", "Categorical", "Gamma", "Laplace", "LogNormal"), 2),
    **dict.fromkeys(("Normal", "OneHotCategorical", "Uniform"), 2),
    **dict.fromkeys(("Independent", "TransformedDistribution"), 2),
    "MultivariateNormal": 4,
}
_MESSAGE = "This checks its arguments and samples in every step, which also waits for a GPU."


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    """Yield one finding for the file, as a rollout makes more distributions than the update."""
    calls = [
        call
        for call in sorted(module.calls_named(*_DISTRIBUTIONS), key=lambda call: call.lineno)
        if (callee := module.callee(call) or "").startswith("torch.distributions.")
        if not _has_chosen(call, callee) and not _relies_on_errors(module, call)
    ]
    in_step = [call for call in calls if facts.under(call, "validation")]
    if in_step:
        fix = combined(with_keywords(call, validate_args="False") for call in calls)
        lines = frozenset(line for call in calls for line in _checking_lines(module, call))
        yield Finding(module, in_step[0], _MESSAGE, fix, lines)


def _has_chosen(call: ast.Call, callee: str) -> bool:
    is_positional = len(call.args) > _DISTRIBUTIONS[callee.rpartition(".")[2]]
    return is_positional or has_unpacking(call) or keyword(call, "validate_args") is not None


def _relies_on_errors(module: Module, call: ast.Call) -> bool:
    return any(isinstance(outer, ast.Try) and outer.handlers for outer in module.ancestors(call))


def _checking_lines(module: Module, call: ast.Call) -> Lines:
    """Return the distribution's own lines, and those that call its `log_prob`."""
    lines = set(lines_of(call))
    match module.parent(call):
        case ast.Assign(targets=[ast.Name() as name]):
            uses = module.reads(name)
            lines |= {u.lineno for u in uses if getattr(module.parent(u), "attr", "") == "log_prob"}
    return frozenset((module.path, line) for line in lines)


RULES = [Rule("distribution_validation", find)]
