"""Which of the project's functions a call may reach."""

import ast
from collections import defaultdict

from profine_ls.reading.module import Function, Module
from profine_ls.reading.program import Located, Program

# Too common on built-in and library objects to be matched by name alone.
_AMBIGUOUS_METHODS = frozenset(
    "backward eval load log read run save step to train write zero_grad".split()
).union(*map(dir, (dict, list, set, str)))


class CallGraph:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._methods: dict[str, list[Located[Function]]] = defaultdict(list)
        for module in program.modules.values():
            for function in module.nodes(ast.FunctionDef):
                if isinstance(module.parent(function), ast.ClassDef):
                    self._methods[function.name].append(Located(module, function))

    def target(self, module: Module, call: ast.Call) -> Located[Function] | None:
        program = self._program
        if found := program.definition(module, call.func):
            if isinstance(found.node, ast.ClassDef):
                return program.method(found.module, found.node, "__init__")
            return Located(found.module, found.node)
        if owner := self._class_of_instance(module, call.func):
            return program.method(*owner, "__call__") or program.method(*owner, "forward")
        if not isinstance(call.func, ast.Attribute) or module.qualified(call.func):
            return None
        name = call.func.attr
        if owner := self._class_of_instance(module, call.func.value):
            return program.method(*owner, name)
        candidates = self._methods.get(name, [])
        return candidates[0] if len(candidates) == 1 and name not in _AMBIGUOUS_METHODS else None

    def _class_of_instance(self, module: Module, node: ast.expr) -> Located[ast.ClassDef] | None:
        if isinstance(node, ast.Name) and node.id == "self":
            owner = module.class_of(node)
            return Located(module, owner) if owner else None
        for where, value in self._program.values(module, node) or [Located(module, node)]:
            while isinstance(value, ast.Call):
                found = self._program.definition(where, value.func)
                if found and isinstance(found.node, ast.ClassDef):
                    return Located(found.module, found.node)
                # Net().to(device) is still a Net.
                value = value.func.value if isinstance(value.func, ast.Attribute) else value.func
        return None
