"""Makes functions of the units, and puts an edit's helpers in place for as long as it is judged."""

from __future__ import annotations
import __future__

import ast
import contextlib
import copy
import functools
import inspect
import itertools
import sys
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any, Callable

import torch

from ..frames import ProjectPaths
from ..wire.shadows import Rewritten, SetUp, ShadowEdit, first_line_of
from .capturing import Call, Capturer, parsed
from .state import MISSING, Slot

REWRITE = "<rewrite>"  # This is the file name of its code.


class OtherParameters(Exception):
    """The rewrite cannot take the original's arguments."""


class Side:
    """Makes one side's version of a unit callable."""

    def __init__(self, rewritten: Rewritten, edited: ast.Module | None) -> None:
        self._rewritten, self._edited = rewritten, edited
        self.is_block = not rewritten.before.is_function
        self._makers: dict[tuple[str, ...], Callable[..., Any]] = {}
        self._made: dict[tuple[int, ...], Any] = {}

    def forget(self) -> None:
        """Drop whatever the rewrite's decorators have cached."""
        self._made.clear()

    def bound(self, call: Call, variables: dict[str, Any]) -> Callable[[], Any]:
        if self.is_block:
            return functools.partial(self._function(call, {}, list(variables)), **variables)
        free = {name: variables[name] for name in call.code.co_freevars if name in variables}
        function, (args, kwargs) = self._function(call, free, []), _arguments(call.code, variables)
        try:
            inspect.signature(function).bind(*args, **kwargs)
        except TypeError as error:
            raise OtherParameters(str(error)) from error
        return functools.partial(function, *args, **kwargs)

    def _function(self, call: Call, free: dict[str, Any], parameters: list[str]) -> Any:
        if (names := (*free, *parameters)) not in self._makers:
            definition = self._definition(call, parameters)
            filename = call.code.co_filename if self._edited is None else REWRITE
            self._makers[names] = _maker(definition, list(free), call.namespace, filename)
        if (key := (id(self._makers[names]), *map(id, free.values()))) not in self._made:
            self._made[key] = self._makers[names](*free.values()), free
        return self._made[key][0]

    def _definition(self, call: Call, parameters: list[str]) -> Any:
        original = self._rewritten.before.statements_in(parsed(call.code.co_filename))
        own = self._rewritten.after.statements_in(self._edited) if self._edited else original
        if self.is_block:
            result = f"{{n: v for n, v in locals().items() if n in {self._rewritten.outputs}}}"
            block: Any = ast.parse(f"def block({', '.join(parameters)}): return {result}").body[0]
            block.body[:0] = own
            return block
        # The captured call was made inside the original's decorators, and with its defaults.
        definition, had = copy.deepcopy(own[0]), set(map(ast.dump, original[0].decorator_list))
        definition.decorator_list = [d for d in own[0].decorator_list if ast.dump(d) not in had]
        _drop_defaults(definition.args, call.code.co_varnames[: call.code.co_argcount])
        return definition


class Installation:
    def __init__(self, edit: ShadowEdit, paths: ProjectPaths, capturer: Capturer) -> None:
        self.trees = {file: ast.parse(text) for file, text in edit.sources.items()}
        self._edit, self._paths, self._capturer = edit, paths, capturer
        self._undos: list[Callable[[], object]] = []
        self._spared: set[Slot] = set()
        self.rebuilt = ""  # The set-up replaces this variable, which held what training has learnt.

    @contextlib.contextmanager
    def in_place(self) -> Iterator[set[Slot]]:
        """Run the edit's set-up, and yield the variables that it has assigned."""
        self._spared = {(0, None)}  # It is never empty, which tells a state that this is a rewrite.
        try:
            for step in sorted(self._edit.set_up, key=lambda step: step.in_constructor):
                self._run(step)
            yield self._spared
        finally:
            while self._undos:
                self._undos.pop()()

    def _run(self, step: SetUp) -> None:
        nodes = (node for node in ast.walk(self.trees[step.file]) if isinstance(node, ast.stmt))
        statement = next(node for node in nodes if first_line_of(node) == step.line)
        for namespace in self._namespaces(step.file):
            if step.in_constructor:
                self._run_for_each_object(statement, step, namespace)
            elif not step.owner:
                with self._undoing(namespace):
                    exec(_compiled(statement), namespace)
            elif isinstance(owner := _member(namespace, step.owner), type):
                self._run_in_class(statement, owner, namespace)

    def _run_for_each_object(self, statement: Any, step: SetUp, namespace: dict[str, Any]) -> None:
        for made in self._capturer.constructions:
            own = made.variables.get(made.code.co_varnames[0])
            kinds = [kind for kind in type(own).__mro__ if kind.__name__ == step.owner[-1]]
            constructors = [inspect.unwrap(kind.__init__) for kind in kinds]  # type: ignore[misc]
            if any(getattr(each, "__code__", None) is made.code for each in constructors):
                tables = (vars(own).get(name) for name in ("_parameters", "_buffers", "_modules"))
                with contextlib.ExitStack() as noting:
                    for table in (vars(own), made.variables, *(t for t in tables if t is not None)):
                        noting.enter_context(self._undoing(table))
                    scope = {**namespace, **made.variables}
                    exec(_compiled(statement), scope)
                    made.variables.update((k, v) for k, v in scope.items() if k not in namespace)

    def _run_in_class(self, statement: Any, owner: type, namespace: dict[str, Any]) -> None:
        if isinstance(statement, ast.FunctionDef):
            values = {statement.name: _maker(statement, ["__class__"], namespace, REWRITE)(owner)}
        else:
            exec(_compiled(statement), {**namespace, **vars(owner)}, values := {})
        for name, value in values.items():
            if name in vars(owner):
                self._undos.append(functools.partial(setattr, owner, name, vars(owner)[name]))
            else:
                self._undos.append(functools.partial(delattr, owner, name))
            setattr(owner, name, value)

    @contextlib.contextmanager
    def _undoing(self, table: dict[str, Any]) -> Iterator[None]:
        before = dict(table)
        try:
            yield
        finally:
            for name in {**before, **table}:
                if (old := before.get(name, MISSING)) is not table.get(name, MISSING):
                    self._note(table, name, old)
                    if inspect.isfunction(old) and name in table:
                        self._follow_imports(old, table[name])

    def _follow_imports(self, old: Any, new: Any) -> None:
        for namespace in self._namespaces():
            for name in [name for name, value in namespace.items() if value is old]:
                self._note(namespace, name, old)
                namespace[name] = new

    def _note(self, table: dict[str, Any], name: str, old: Any) -> None:
        self._spared.add((id(table), name))
        if _holds_training_state(old):
            self.rebuilt = self.rebuilt or name
        self._undos.append(
            lambda: table.pop(name, None) if old is MISSING else table.update({name: old})
        )

    def _namespaces(self, file: str | None = None) -> list[dict[str, Any]]:
        modules = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
        named = [(each.get("__file__"), each) for each in modules]
        # A notebook's variables have no file name, but its calls have.
        calls = (call for each in self._capturer.captured.values() for call in each.calls[:1])
        named += [(call.code.co_filename, call.namespace) for call in calls]
        own = ((self._paths[name], each) for name, each in named if isinstance(name, str))
        return list(
            {id(each): each for path, each in own if path and file in (None, path)}.values()
        )


def _holds_training_state(value: Any) -> bool:
    if isinstance(value, torch.nn.Module):
        return any(True for _ in itertools.chain(value.parameters(), value.buffers()))
    kinds = torch.nn.Parameter, torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler
    return isinstance(value, kinds)


def _maker(
    definition: Any, free: list[str], namespace: dict[str, Any], filename: str
) -> Callable[..., Any]:
    """Return a function that takes the values of a definition's free variables, and runs it."""
    definition = copy.copy(definition)
    definition.name = "shadow"  # Under its own name, a method would hide a global of that name.
    outer: Any = ast.parse(f"def make({', '.join(free)}): return shadow").body[0]
    outer.body.insert(0, definition)
    exec(_compiled(outer, filename), namespace, made := dict[str, Any]())
    maker: Callable[..., Any] = made["make"]
    return maker


def _compiled(statement: Any, filename: str = REWRITE) -> CodeType:
    flags = __future__.annotations.compiler_flag  # Annotations may name what is out of reach here.
    code: CodeType = compile(ast.Module([statement], []), filename, "exec", flags, True)
    return code


def _member(namespace: dict[str, Any], path: list[str]) -> Any:
    first, *others = path
    return functools.reduce(lambda owner, n: getattr(owner, n, None), others, namespace.get(first))


def _drop_defaults(arguments: ast.arguments, given: Sequence[str]) -> None:
    with_defaults = (arguments.posonlyargs + arguments.args)[::-1][: len(arguments.defaults)][::-1]
    for position, parameter in enumerate(with_defaults):
        if parameter.arg in given:
            default = arguments.defaults[position]
            arguments.defaults[position] = ast.copy_location(ast.Constant(None), default)


def _arguments(code: CodeType, variables: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    names, named = code.co_varnames, code.co_argcount + code.co_kwonlyargcount
    args = [variables[name] for name in names[: code.co_argcount]]
    kwargs = {name: variables[name] for name in names[code.co_argcount : named]}
    rest = iter(names[named:])
    if code.co_flags & inspect.CO_VARARGS:
        args += variables[next(rest)]
    if code.co_flags & inspect.CO_VARKEYWORDS:
        kwargs.update(variables[next(rest)])
    return args, kwargs
