"""Finds autograd's anomaly detection where it was left on."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from profine_ls.analysis.facts import facts_of
from profine_ls.analysis.python.syntax import argument, is_constant, variable
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Lint, Module, Program, Reason, because
from profine_ls.rules.own_switches import setting_that_guards, switched
from profine_ls.rules.removal import is_optional, removal

_SWITCHES = [
    f"torch.autograd.{place}{name}"
    for place in ("", "anomaly_mode.")
    for name in ("set_detect_anomaly", "detect_anomaly")
]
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
    modes = program.profile.modes if program.profile and facts_of(program, module) else []
    was_on = any(mode.name == "anomaly_detection" for mode in modes)
    for call in module.calls_to(*_SWITCHES):
        is_setter = (module.callee(call) or "").endswith("set_detect_anomaly")
        mode = argument(call, 0, "mode") if is_setter else None
        is_chosen = is_setter and not is_constant(mode, True)
        if not (is_chosen or is_optional(module, call)):
            fix = _removal(module, call, is_setter)
        elif was_on and (setting := mode if is_chosen else setting_that_guards(module, call)):
            fix = switched(program, module, setting, [True], False)
        else:
            fix = _removal(module, call, is_setter) if was_on and not is_chosen else None
        # An argument that names the switch was given on purpose, for this run.
        if isinstance(fix, Fix) or (fix and fix.code != "set_by_argument"):
            yield Finding(module, call, _MESSAGE, fix, WHOLE_STEP)


def _removal(module: Module, call: ast.Call, is_setter: bool) -> Fix | Reason | None:
    match statement := module.statement_of(call):
        case ast.Expr() if is_setter:
            return removal(module, statement)
        case ast.With(items=[ast.withitem(optional_vars=None)]):
            return Fix(unwrapped_blocks=(statement,))
    return because("shared_with_block") if isinstance(statement, ast.With) else None


RULES = [Lint("anomaly_detection", find)]
