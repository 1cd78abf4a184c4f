"""Finds CUDA_LAUNCH_BLOCKING where it was left on."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.python.syntax import string
from profine_ls.rules.base import WHOLE_STEP, Finding, Lint, Module, Program
from profine_ls.rules.removal import call_statements, is_optional, removal

_VARIABLE = "CUDA_LAUNCH_BLOCKING"


def find(program: Program, module: Module) -> Iterator[Finding]:
    for statement, name, value in _settings(module) if _VARIABLE in module.source.text else ():
        if (
            string(name) == _VARIABLE
            and string(value) == "1"
            and not is_optional(module, statement)
        ):
            message = f"{_VARIABLE} makes the host wait for each kernel."
            yield Finding(module, statement, message, removal(module, statement), WHOLE_STEP)


def _settings(module: Module) -> Iterator[tuple[ast.stmt, ast.expr, ast.expr]]:
    for assignment in module.nodes(ast.Assign):
        match assignment.targets:
            case [ast.Subscript(value=table, slice=name)] if (
                module.qualified(table) == "os.environ"
            ):
                yield assignment, name, assignment.value
    for statement in call_statements(module, "os.putenv", "os.environ.setdefault"):
        match statement.value:
            case ast.Call(args=[name, value]):
                yield statement, name, value


RULES = [Lint("cuda_launch_blocking", find)]
