"""Autograd's anomaly detection, left on."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from profine_ls.analysis.frameworks import lightning_trainers
from profine_ls.analysis.python.syntax import argument, is_constant, keyword, variable
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Program, Reason, Rule, because
from profine_ls.rules.loop.removal import is_always_on, removal
from profine_ls.rules.own_switches import (
    guard_of,
    instantiated_trainer,
    is_for,
    switched,
    switched_key,
    switched_option,
)

_SWITCHES = [
    f"torch.autograd.{place}{name}"
    for place in ("", "anomaly_mode.")
    for name in ("set_detect_anomaly", "detect_anomaly")
]
_OPTION, _PURPOSE = "detect_anomaly", "anomal"
_MESSAGE = "Anomaly detection records a stack for each operator, and checks each gradient."


def find(program: Program, module: Module) -> Iterator[Finding]:
    for finding in _switches(program, module):
        # A short trial may never meet the batch whose error the script catches.
        if isinstance(finding.fix, Fix) and (handler := _handler_around_backward(module)):
            finding = replace(finding, fix=because("errors_are_caught", line=handler.lineno))
        yield finding


def _handler_around_backward(module: Module) -> ast.ExceptHandler | None:
    blocks = (outer for call in module.calls_named("backward") for outer in module.ancestors(call))
    handlers = (each for block in blocks if isinstance(block, ast.Try) for each in block.handlers)
    return next((h for h in handlers if variable(h.type) != "KeyboardInterrupt"), None)


def _switches(program: Program, module: Module) -> Iterator[Finding]:
    for call in module.calls_to(*_SWITCHES):
        is_setter = (module.callee(call) or "").endswith("set_detect_anomaly")
        mode = argument(call, 0, "mode") if is_setter else None
        is_chosen = is_setter and not is_constant(mode, True)
        if is_chosen or not is_always_on(module, call):
            switch = mode if is_chosen else guard_of(module, call, _PURPOSE)
            is_own = switch is not None and is_for(switch, _PURPOSE)
            if switch and is_own and (fix := switched(program, module, switch, [True], False)):
                yield from _if_on(module, call, fix)
            continue
        match statement := module.statement_of(call):
            case ast.Expr() if is_setter:
                yield Finding(module, call, _MESSAGE, removal(module, statement), WHOLE_STEP)
            case ast.With(items=[ast.withitem(optional_vars=None)]):
                yield Finding(
                    module, call, _MESSAGE, Fix(unwrapped_blocks=(statement,)), WHOLE_STEP
                )
            case ast.With():
                yield Finding(module, call, _MESSAGE, because("shared_with_block"), WHOLE_STEP)
    for trainer in lightning_trainers(module, with_unpacking=True):
        if (given := keyword(trainer, _OPTION)) and is_constant(given, True):
            yield Finding(module, given, _MESSAGE, Fix(removed_keywords=(given,)), WHOLE_STEP)
        elif given and not is_for(given, _PURPOSE):
            continue
        elif fix := switched_option(program, module, trainer, _OPTION, [True], False):
            yield from _if_on(module, trainer.func, fix)
    for fit in module.calls_named("fit")[:1] if instantiated_trainer(program) else ():
        if fix := switched_key(program, ["trainer", _OPTION], [True], False):
            yield from _if_on(module, fit.func, fix)


def _if_on(module: Module, node: ast.expr, fix: Fix | Reason) -> Iterator[Finding]:
    """An argument that names the switch was given on purpose, for this run."""
    if isinstance(fix, Fix) or fix.code != "set_by_argument":
        yield Finding(module, node, _MESSAGE, fix, WHOLE_STEP)


RULE = Rule("anomaly_detection", find)
