"""Autograd's anomaly detection, left on."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.frameworks import lightning_trainers
from profine_ls.analysis.python.syntax import argument, is_constant, keyword
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Program, Rule, because
from profine_ls.rules.loop.removal import is_always_on, removal

_SWITCHES = [
    f"torch.autograd.{place}{name}"
    for place in ("", "anomaly_mode.")
    for name in ("set_detect_anomaly", "detect_anomaly")
]
_MESSAGE = "Anomaly detection records a stack for each operator, and checks each gradient."


def find(program: Program, module: Module) -> Iterator[Finding]:
    for call in module.calls_to(*_SWITCHES):
        is_setter = (module.callee(call) or "").endswith("set_detect_anomaly")
        if (is_setter and not is_constant(argument(call, 0, "mode"), True)) or not is_always_on(
            module, call
        ):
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
    for trainer in lightning_trainers(module):
        if (given := keyword(trainer, "detect_anomaly")) and is_constant(given, True):
            yield Finding(module, given, _MESSAGE, Fix(removed_keywords=(given,)), WHOLE_STEP)


RULE = Rule("anomaly_detection", find)
