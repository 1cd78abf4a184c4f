"""Finds calls that free memory on every training step."""

from collections.abc import Iterator

from profine_ls.rules.base import Finding, Lint, Module, Program, because
from profine_ls.rules.removal import on_every_step, removal_from_step

_EMPTYING = [f"torch.{owner}.empty_cache" for owner in ("cuda", "cuda.memory", "accelerator")]


def find_emptying(program: Program, module: Module) -> Iterator[Finding]:
    message = "empty_cache() on every step makes the next step allocate its memory again."
    for statement in on_every_step(program, module, *_EMPTYING):
        yield Finding(module, statement, message, removal_from_step(program, module, statement))


def find_collecting(program: Program, module: Module) -> Iterator[Finding]:
    message = "gc.collect() on every step visits every Python object."
    for statement in on_every_step(program, module, "gc.collect"):
        if getattr(statement.value, "args", None):
            continue  # A young generation is cheap.
        is_manual = program.gather(Module.calls_to, "gc.disable")
        fix = because("gc_disabled") if is_manual else removal_from_step(program, module, statement)
        yield Finding(module, statement, message, fix)


RULES = [Lint("empty_cache_in_step", find_emptying), Lint("gc_in_step", find_collecting)]
