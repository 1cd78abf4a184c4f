"""Finds which of the project's functions a call may reach."""

import ast

from profine_ls.analysis.facts import facts_of
from profine_ls.analysis.python.module import Function, Module
from profine_ls.analysis.python.program import Located, Program
from profine_ls.analysis.python.syntax import last_name

# These are too common on built-in and library objects to be matched by name alone.
_AMBIGUOUS_METHODS = frozenset(
    "backward eval load log read run save state_dict step to train write zero_grad".split()
).union(*map(dir, (dict, list, set, str)))
_MAX_REACHED = 200


class CallGraph:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._targets: dict[ast.Call, Located[Function] | None] = {}
        self._callers: dict[ast.AST, list[Located[ast.Call]]] = {}

    def target(self, module: Module, call: ast.Call) -> Located[Function] | None:
        if call not in self._targets:
            self._targets[call] = self._resolve(module, call) or self._observed(module, call)
        return self._targets[call]

    def callers(self, module: Module, function: Function) -> list[Located[ast.Call]]:
        """Return the calls that name the function. A call of an instance does not count."""
        if function not in self._callers:
            owner = module.class_of(function) if function.name == "__init__" else None
            name = (owner or function).name
            self._callers[function] = [
                site
                for site in self._program.gather(Module.calls_named, name)
                if self.target(*site) == (module, function)
            ]
        return self._callers[function]

    def reached(self, module: Module, node: ast.AST) -> list[Located[ast.AST]]:
        """Return the node, and the functions that running it may call."""
        reached = [Located(module, node)]
        for where, region in reached:
            for call in ast.walk(region):
                target = self.target(where, call) if isinstance(call, ast.Call) else None
                if target and target not in reached and len(reached) < _MAX_REACHED:
                    reached.append(target)
        return reached

    def _observed(self, module: Module, call: ast.Call) -> Located[Function] | None:
        """Return the function that the profiled run saw the call reach.

        A library call that leads to the project's code does not count, as its arguments differ.
        """
        facts = facts_of(self._program, module)
        found = facts.function_called_by(call) if facts else None
        names = (last_name(call.func), "forward", "__call__")
        return found if found and found.node.name in names else None

    def _resolve(self, module: Module, call: ast.Call) -> Located[Function] | None:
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
        if name in _AMBIGUOUS_METHODS:
            return None
        candidates = program.gather(Module.methods_named, name)
        return candidates[0] if len(candidates) == 1 else None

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
