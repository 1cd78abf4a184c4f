"""A catalog entry's rule is the `RULE` in the file of the same name, in one of the sections."""

import importlib
import pkgutil
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from profine_ls.analysis.frameworks import lightning_trainers, training_arguments
from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Program
from profine_ls.analysis.training import Training
from profine_ls.rules.base import WHOLE_STEP, Finding, Rule
from profine_ls.settings.tables import Optimization

SECTIONS = ("precision", "kernels", "compiler", "optimizer", "input", "loop", "scale", "advice")


@cache
def sections() -> dict[str, str]:
    """The section of each file that may hold a rule."""
    return {
        found.name: section
        for section in SECTIONS
        for found in pkgutil.iter_modules([str(Path(__file__).with_name(section))])
    }


@cache
def built_in_rule(name: str) -> Rule | None:
    if name not in sections():
        return None
    file = importlib.import_module(f"{__package__}.{sections()[name]}.{name}")
    return getattr(file, "RULE", None)


def is_accounted_for(name: str) -> bool:
    """Whether users are told why it was not tried, even when it finds nothing."""
    rule = built_in_rule(name)
    return rule is not None and rule.why_absent is not None


def rule_for(name: str, entry: Optimization) -> Rule:
    return built_in_rule(name) or Rule(name, partial(_own_advice, entry))


def _own_advice(entry: Optimization, program: Program, module: Module) -> Iterator[Finding]:
    """A project's own entry shows at the calls that it names, or else where training starts."""
    message = f"{entry.title}: {entry.explanation}"
    if entry.calls:
        yield from (Finding(module, call, message) for call in module.calls_to(*entry.calls))
        return
    loops = program.analysis(Training).loops_in(module)
    for node in [*loops, *lightning_trainers(module), *training_arguments(module)][:1]:
        yield Finding(module, node, message, cost_lines=WHOLE_STEP)
