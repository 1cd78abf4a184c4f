"""Code that the project's training cannot reach, such as the rest of a vendored library."""

import ast
from collections import defaultdict
from functools import cached_property
from pathlib import PurePosixPath

from profine_ls.analysis.python.module import Function, Module
from profine_ls.analysis.python.program import Located, Program
from profine_ls.analysis.python.syntax import last_name, string, variable
from profine_ls.analysis.training import Training

Definition = Function | ast.ClassDef

_MAX_FOLLOWED = 200


class UnusedCode:
    """Goes by names, and takes code to be used wherever that is in doubt."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._training = program.analysis(Training)

    def holds(self, module: Module, node: ast.expr | ast.stmt) -> bool:
        # Without a training in view, this may be a library, whose users are unknown.
        if not self._training.loops:
            return False
        return self._is_a_copy(module, node) or not self._is_used(module, node)

    def _is_a_copy(self, module: Module, node: ast.expr | ast.stmt) -> bool:
        """Such as a script leaves in the folder of each run."""
        code, depth = module.source.segment(node), module.path.count("/")
        namesakes = self._files_by_name[PurePosixPath(module.path).name]
        if not any(m.path.count("/") < depth and code in m.source.text for m in namesakes):
            return False
        related = self._program.related_to(module)
        return not any(loop.module.path in related for loop in self._training.loops)

    @cached_property
    def _files_by_name(self) -> dict[str, list[Module]]:
        files = defaultdict(list)
        for path, module in self._program.modules.items():
            files[PurePosixPath(path).name].append(module)
        return files

    def _is_used(self, module: Module, node: ast.AST) -> bool:
        sites, followed = [Located(module, node)], set[Definition]()
        for where, site in sites:
            outer = [a for a in (site, *where.ancestors(site)) if isinstance(a, Definition)]
            if not outer or len(followed) > _MAX_FOLLOWED:
                return True
            if outer[-1] not in followed:
                followed.add(outer[-1])
                if self._may_start_here(where, outer[-1]):
                    return True
                sites += self._references(where, outer[-1])
        return False

    def _may_start_here(self, module: Module, definition: Definition) -> bool:
        loops = self._training.loops_in(module)
        return (
            self._program.importers(module) == [module]  # a script, or a file loaded by its name
            or bool(definition.decorator_list)  # which may register it
            or any(module.is_within(loop, definition) for loop in loops)
            or self._program.any_related(module, _looks_up_by_name)
        )

    def _references(self, module: Module, definition: Definition) -> list[Located[ast.expr]]:
        found = self._program.gather(_mentions_of, definition.name, near=module)
        return [
            site
            for site in found
            if self._program.definition(*site) in (None, (module, definition))
        ]


def _mentions_of(module: Module, name: str) -> list[ast.expr]:
    if not module.mentions(name):
        return []
    aliases = {alias for alias, b in module.imports() if (b.imported or "").endswith(f".{name}")}
    variables: list[ast.expr] = [*module.nodes(ast.Name), *module.nodes(ast.Attribute)]
    return [node for node in variables if last_name(node) in (name, *aliases)]


def _looks_up_by_name(module: Module) -> bool:
    """As `models.__dict__[args.arch]`, `getattr(models, name)` and Hydra do."""
    if module.calls_named("instantiate"):
        return True
    owners = [node.value for node in module.nodes(ast.Attribute) if node.attr == "__dict__"]
    owners += [
        call.args[0]
        for call in module.calls_named("getattr", "vars")
        if call.args and string(call.args[-1]) is None
    ]
    builtins = module.calls_named("eval", "globals", "locals")
    return any(variable(call.func) == last_name(call.func) for call in builtins) or any(
        not (module.qualified(owner) or "torch").startswith("torch") for owner in owners
    )
