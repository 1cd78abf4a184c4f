"""Turns on a framework's option, as the catalog's rows describe it, where the project sets it."""

import ast
import json
from collections.abc import Iterator
from itertools import chain

from profine_ls.analysis.configuration import Value, configuration_keys
from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.syntax import keyword, method_name
from profine_ls.analysis.training_code import LIBRARIES, framework_of
from profine_ls.probe.wire.facts import Built
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Reason, because
from profine_ls.rules.own_switches import (
    as_code,
    is_among,
    switched_key,
    switched_option,
    why_not_switched,
    with_sibling,
)
from profine_ls.rules.run_arguments import OtherArguments
from profine_ls.rules.spelling import Spelling, sets_option, spell, with_options
from profine_ls.rules.worker_count import WorkerCount
from profine_ls.settings.tables import FrameworkOption, GpuKind, Optimization

_GPU_TESTS = {
    "cuda": "{0}.cuda.is_available()",
    "ampere": "{0}.cuda.is_available() and {0}.cuda.get_device_capability()[0] >= 8",
}
_WORKERS = "dataloader_num_workers"


def gpu_test(module: Module, at: ast.expr | ast.stmt, kind: GpuKind) -> Spelling:
    torch = spell(module, "torch", at)
    return torch._replace(code=_GPU_TESTS[kind].format(torch.code))


def switching_code(module: Module, entry: Optimization) -> list[ast.expr]:
    """Find the code that may turn the switch on. A keyword that is plainly off does not count."""
    return [
        node
        for node in module.uses(*entry.turned_on_by)
        if (module.qualified(node) or "torch").startswith((*LIBRARIES, "apex", "graphed_step"))
        if not (isinstance(node, ast.Constant) and not node.value)
    ]


def option_that_is_off(facts: StepFacts, entry: Optimization) -> FrameworkOption | None:
    """Return the framework's option that the run had off, preferring an alias the project names."""
    framework, settings = facts.record.framework, facts.record.settings
    rows = [
        row
        for row in entry.options
        if framework and framework.name == row.framework
        if settings.get(row.option) in {*map(str, row.off_values)}
        if not any(settings.get(name) == str(value) for name, value in row.unless.items())
    ]
    named = (row for row in rows if facts.uses(row.option) or _is_configured(facts, row.option))
    return next(chain(named, rows), None)


def option_findings(
    facts: StepFacts, module: Module, entry: Optimization, row: FrameworkOption
) -> Iterator[Finding]:
    framework = facts.record.framework
    if framework is None:
        return
    for where, call in facts.building_calls(framework)[-1:]:
        if where is module and (fix := _turned_on(facts, module, call, framework, row)):
            message = _message(entry, row, facts.record.settings[row.option])
            yield Finding(module, call.func, message, fix, WHOLE_STEP)


def written_option_findings(module: Module, entry: Optimization) -> Iterator[Finding]:
    """Find options that the framework's own call sets to an off value, which needs no profile."""
    for row in entry.options:
        for given in module.uses(row.option):
            call = module.parent(module.parent(given) or given)
            is_ours = call is not None and framework_of(module.callee(call)) == row.framework
            if (
                is_ours
                and isinstance(given, ast.Constant)
                and is_among(given.value, row.off_values)
            ):
                fix = Fix(replacements={given: as_code(module, row.on_value)})
                yield Finding(module, given, _message(entry, row, given.value), fix, WHOLE_STEP)


def _is_configured(facts: StepFacts, name: str) -> bool:
    keys = facts.program.analysis(configuration_keys)
    return any(name in key.names for key in keys) or name in " ".join(facts.profile.arguments)


def _message(entry: Optimization, row: FrameworkOption, value: object) -> str:
    return f"The training runs with `{row.option}={value}`. {entry.title}."


def _turned_on(
    facts: StepFacts, module: Module, call: ast.Call, framework: Built, row: FrameworkOption
) -> Fix | Reason | None:
    program, name, old, new = facts.program, row.option, row.off_values, row.on_value
    current = next(value for value in old if str(value) == facts.record.settings[name])
    count = WorkerCount(facts, next(iter(facts.record.loaders), None)) if name == _WORKERS else None
    new = count.here if count else new

    def write(where: Module, at: ast.expr) -> Spelling:
        if count:
            return count.code(where, at)
        if not row.only_on:
            return Spelling(as_code(where, new))
        test = gpu_test(where, at, row.only_on)
        choice = f"{as_code(where, new)} if {test.code} else {as_code(where, current)}"
        return test if new is True and current is False else test._replace(code=choice)

    if not framework.direct:
        own = switched_key(program, ["trainer", name], old, new)
        return own or _added_to_settings(facts, module, call, name, new)
    if own := switched_option(program, module, call, name, old, new, write):
        return own
    if given := keyword(call, name):
        return why_not_switched(facts, given)
    if sets_option(call, name) or switched_key(program, [name], [new], current):
        return None  # It was set since the run.
    code, imports = write(module, call)
    return with_options(module, call, **{name: code}, **row.also) | Fix(imports=imports)


def _added_to_settings(
    facts: StepFacts, module: Module, call: ast.Call, name: str, value: Value
) -> Fix | Reason | None:
    """Add the option to the configuration or arguments from which a library built the object."""
    arguments, keys = facts.profile.arguments, facts.program.analysis(configuration_keys)
    if _is_configured(facts, name):
        return None
    for key in (key for key in keys if key.names[-1:] == ("_target_",)):
        if framework_of(str(key.value)):  # Hydra builds it from this group of keys.
            return with_sibling(key, name, value if isinstance(value, str) else json.dumps(value))
    if method_name(call) != "parse_args_into_dataclasses" or module.callee(call):
        return because("option_in_library", name=name, value=json.dumps(value))
    reason = because("add_argument", argument=f"--{name} {value}")
    return OtherArguments(**dict(reason), arguments=[*arguments, f"--{name}", str(value)])
