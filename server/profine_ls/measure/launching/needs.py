"""Reads from a script's code what a machine must give it: libraries, and a launcher."""

import ast
import re
from collections.abc import Iterator

from profine_ls.analysis.python.program import Program
from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.runners.cloud.recipe import Imports
from profine_ls.settings.hardware import Hardware
from profine_ls.settings.project import RunSettings
from profine_ls.source.imports import find_module
from profine_ls.source.notebooks.notebook import Notebook

# A script that calls one of these spreads itself over the GPUs.
_SPREADERS = (
    *(f"torch.multiprocessing.{name}" for name in ("spawn", "start_processes", "Process")),
    *("torch.nn.DataParallel", "torch.nn.parallel.DataParallel", "accelerate.notebook_launcher"),
)
_NODES = re.compile(r"--(?:nnodes|num[-_]machines|num[-_]nodes)[ =](\d+)")


def libraries_of(context: Context, script: str) -> set[str]:
    return {name.partition(".")[0] for name, _ in _imports(context, script)}


def imports_of(context: Context, script: str) -> Imports:
    source = context.program(script).modules[script].source
    magics = source.skipped_magics() if isinstance(source, Notebook) else ()
    found = list(_imports(context, script))
    certain = [name for name, is_certain in found if is_certain]
    return Imports([name for name, _ in found], certain, [command for _, command in magics])


def launcher_on_modal(
    context: Context, script: str, settings: RunSettings, preset: Hardware
) -> str | None:
    if any(int(nodes) > 1 for nodes in _NODES.findall(settings.launcher or "")):
        raise ProfineError(
            "The launcher asks for several nodes, and would wait for them at your cost: a Modal "
            "preset is one machine. Use one node, or --hardware slurm."
        )
    modules = context.program(script).modules.values()
    spreads_itself = any(any(module.calls_to(*_SPREADERS)) for module in modules)
    if settings.launcher or preset.count == 1 or spreads_itself:
        return settings.launcher
    return f"torchrun --standalone --nproc-per-node {preset.count}"


def _imports(context: Context, script: str) -> Iterator[tuple[str, bool]]:
    """Yield each dotted import from a library, and whether the script itself always makes it."""
    for module in Program.with_imports(context.project, [script]).modules.values():
        nodes: list[ast.Import | ast.ImportFrom] = [*module.nodes(ast.Import)]
        for node in [*nodes, *module.nodes(ast.ImportFrom)]:
            if any(isinstance(outer, ast.Try) for outer in module.ancestors(node)):
                continue
            if isinstance(node, ast.ImportFrom) and node.level:
                continue
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            is_certain = module.path == script and module.parent(node) is module.tree
            for name in (package + alias.name for alias in node.names):
                if not find_module(context.project, module.path, name.partition(".")[0]):
                    yield name, is_certain
