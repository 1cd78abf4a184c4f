"""`gc.collect()` on every training step."""

from collections.abc import Iterator

from profine_ls.rules.base import Finding, Module, Program, Rule, because
from profine_ls.rules.loop.removal import on_every_step, removal_from_step


def find(program: Program, module: Module) -> Iterator[Finding]:
    for statement in on_every_step(program, module, "gc.collect"):
        if getattr(statement.value, "args", None):
            continue  # a young generation is cheap
        is_manual = program.any_related(module, Module.calls_to, "gc.disable")
        fix = because("gc_disabled") if is_manual else removal_from_step(program, module, statement)
        yield Finding(
            module, statement, "gc.collect() on every step visits every Python object.", fix
        )


RULE = Rule("gc_in_step", find)
