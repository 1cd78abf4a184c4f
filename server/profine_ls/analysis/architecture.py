"""Lists the parts of a training script, each with its place in the source."""

import ast
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Program
from profine_ls.analysis.training_code import is_model_class, written_loops
from profine_ls.records.analysis import ArchitectureRecord, Component
from profine_ls.records.base import Location
from profine_ls.records.profile import ProfileRecord
from profine_ls.settings.tables import Extractor


def read_architecture(
    program: Program, extractors: Mapping[str, Extractor], script: str, project_root: str
) -> ArchitectureRecord:
    kinds = ("models", "optimizers", "loaders", "precision", "distributed", "compilation")
    found: dict[str, Any] = {kind: [] for kind in kinds}
    for module in program.modules.values():
        found["models"] += [
            Component(name=node.name, file=module.path, line=node.lineno)
            for node in module.nodes(ast.ClassDef)
            if is_model_class(program, module, node)
        ]
    for module, call in program.gather(Module.nodes, ast.Call):
        if (name := module.callee(call)) is None:
            continue
        for extractor in extractors.values():
            if any(fnmatchcase(name, pattern) for pattern in extractor.calls):
                options = {k.arg: module.source.segment(k.value) for k in call.keywords if k.arg}
                part = Component(name=name, file=module.path, line=call.lineno, options=options)
                found[extractor.component].append(part)
                break
    loops = written_loops(program)
    return ArchitectureRecord(
        script=script,
        project_root=project_root,
        files=list(program.modules),
        training_loops=[Location(file=module.path, line=loop.lineno) for module, loop in loops],
        **found,
    )


def confirm(record: ArchitectureRecord, profile: ProfileRecord) -> ArchitectureRecord:
    """Mark each part by whether the profiled run really used it."""
    if (seen := profile.observed) is None:
        return record

    def marked(parts: list[Component], used: Callable[[str], bool | None]) -> list[Component]:
        return [p.model_copy(update={"confirmed": used(p.name.rpartition(".")[2])}) for p in parts]

    def is_model_used(name: str) -> bool | None:
        # A function that builds a library's model does not name its class.
        return name in seen.module_classes if name[:1].isupper() else None

    changes = {
        "models": marked(record.models, is_model_used),
        "optimizers": marked(record.optimizers, lambda name: name in seen.optimizers),
        "loaders": marked(record.loaders, lambda _: bool(seen.loaders)),
        "precision": marked(
            record.precision, lambda n: bool(seen.precisions) if n == "autocast" else None
        ),
        "distributed": marked(record.distributed, lambda _: bool(seen.strategy or profile.ranks)),
        "compilation": marked(
            record.compilation, lambda n: bool(profile.compilation) if n == "compile" else None
        ),
    }
    return record.model_copy(update={**changes, "observed": seen})
