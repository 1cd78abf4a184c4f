"""Ties what a run recorded to the nodes of the code as it is now."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from profine_ls.analysis.python.loops import Loop, enclosing_loops
from profine_ls.analysis.python.matching import Code, Matching
from profine_ls.analysis.python.module import Function, Module, load_module
from profine_ls.analysis.python.program import Located, Program
from profine_ls.analysis.python.syntax import last_name, own_lines
from profine_ls.errors import ProfineError
from profine_ls.probe.wire.facts import Built, EventKind, ModelFacts, Site, Variable
from profine_ls.source.text import FileLine


@dataclass(frozen=True)
class Seen:
    """This is one event of the recorded step."""

    kind: EventKind
    # These are the calls that led to it, outermost first, and then its own node.
    path: tuple[Located[Code], ...]
    direct: bool
    subject: int | None
    in_loader: bool  # It happened while a batch was prepared.
    occasional: bool

    @property
    def site(self) -> Located[Code]:
        return self.path[-1]

    @property
    def is_in_every_step(self) -> bool:
        """Tell whether the project's own code does it in each step, outside its loaders."""
        return self.direct and not (self.in_loader or self.occasional)

    @property
    def place(self) -> str:
        return f"{self.site.module.path}:{self.site.node.lineno}"


def facts_of(program: Program, module: Module | None = None) -> "StepFacts | None":
    """Return the facts of the profiled step.

    Return None without a profile, if the step was edited away, or if the run did not use the file.
    """
    if program.run is None or (module is not None and module.path not in program.run.sources):
        return None
    facts = program.analysis(StepFacts)
    return facts if facts.events("backward", "update", "replay") else None


class StepFacts:
    def __init__(self, program: Program) -> None:
        assert program.run is not None and program.profile is not None
        self.program, self.profile, self.record = program, program.profile, program.run.facts
        self._sources = program.run.sources
        self._matchings: dict[str, Matching | None] = {}
        self._paths: list[tuple[Located[Code], ...]] = []  # These calls led to each frame.
        for frame in (frames := self.record.frames):
            caller = () if frame.caller is None else self._paths[frame.caller]
            self._paths.append((*caller, *self._nodes_at([frame.called_at])))
        events = [
            Seen(
                e.kind,
                (*self._paths[e.frame], site),
                e.direct,
                e.subject,
                frames[e.frame].in_loader,
                e.occasional,
            )
            for e in self.record.events
            for site in self._nodes_at([e.site])
        ]
        # A module also has methods that compute nothing, such as one that makes a first state.
        computing = {n for e in events if e.kind == "differentiable" for _, n in e.path}
        self._events = [e for e in events if e.kind != "forward" or e.site.node in computing]

    @property
    def modules(self) -> list[Module]:
        """Return the project's files that the run loaded."""
        loaded = {*(self.record.imported or self._sources), self.profile.script}
        return [m for path, m in self.program.modules.items() if path in loaded & {*self._sources}]

    @property
    def is_current(self) -> bool:
        """Tell whether no file has been edited since the run."""
        return all(module.source == self._sources[module.path] for module in self.modules)

    def uses(self, *names: str) -> list[Located[ast.expr]]:
        return [Located(module, node) for module in self.modules for node in module.uses(*names)]

    def events(self, *kinds: EventKind) -> list[Seen]:
        return [event for event in self._events if event.kind in kinds]

    def under(self, node: ast.AST, *kinds: EventKind) -> list[Seen]:
        """Return the events in a statement or an expression, or in what it called."""
        return [event for event in self._events_under.get(node, ()) if event.kind in kinds]

    def functions_under(self, node: ast.AST) -> list[Located[Function]]:
        """Return the project's functions that ran because of the node."""
        found = (
            function
            for path, function in zip(self._paths, self._functions, strict=True)
            if function and any(where.is_within(call, node) for where, call in path)
        )
        return list(dict.fromkeys(found))

    def loading_functions(self) -> list[Located[Function]]:
        both = zip(self.record.frames, self._functions, strict=True)
        return list(dict.fromkeys(found for frame, found in both if found and frame.in_loader))

    def function_called_by(self, call: ast.Call) -> Located[Function] | None:
        """Return the project's function that the call led to, or None unless there is just one."""
        called = self._called.get(call, set())
        return next(iter(called)) if len(called) == 1 else None

    def is_new(self, module: Module, node: Code) -> bool:
        """Tell whether the node was written after the run, so that no fact describes it."""
        matching = self._matching(module.path)
        return matching is None or matching.as_it_ran(node) is None

    def ran(self, module: Module, node: Code) -> bool:
        """Tell whether the node's line ran in a recorded step, outside the loaders."""
        return self._is_on(module, node, self._lines_run[0])

    def is_costly_outside_the_steps(self, module: Module, node: Code) -> bool:
        """Tell whether the node's line took time in the start-up, or between the steps."""
        lines = {work.key for work in (*self.profile.startup, *self.profile.periodic)}
        return self._is_on(module, node, lines)

    def runs_in_every_step(self, module: Module, node: Code) -> bool:
        return self._is_on(module, node, self._lines_run[1])

    def never_ran(self, module: Module, statement: ast.stmt) -> bool:
        return not (self.is_new(module, statement) or self.ran(module, statement))

    def calls_a_model(self, call: ast.Call) -> bool:
        """Tell whether the call is of an `nn.Module` itself, and not of one of its methods."""
        called = self.function_called_by(call)
        is_method = called is not None and called.node.name == last_name(call.func)
        events = self.under(call, "forward", "inference")
        return not is_method and any(event.site.node is call and event.direct for event in events)

    @cached_property
    def loops(self) -> list[Located[Loop]]:
        """Return the nearest loops around the backward passes and the optimizer steps."""
        around = (
            [
                Located(where, loop)
                for where, n in e.path[::-1]
                for loop in enclosing_loops(where, n)
            ]
            for e in self.events("backward", "update")
        )
        return list(dict.fromkeys(loops[0] for loops in around if loops))

    def loops_in(self, module: Module) -> list[Loop]:
        return sorted((loop for m, loop in self.loops if m is module), key=lambda n: n.lineno)

    def statement_at(self, module: Module, line: int) -> ast.stmt | None:
        """Return the innermost statement that was on this line when the file ran."""
        matching = self._matching(module.path)
        found = matching.statements_on(line) if matching else ()
        return max(found, key=lambda statement: statement.lineno, default=None)

    def variables(self, scope: ast.AST) -> dict[str, Variable]:
        """Return the recorded variables of a function or file that led to a backward pass."""
        return self._variables.get(scope, {})

    @cached_property
    def trained_models(self) -> list[ModelFacts]:
        called = {event.subject for event in self.events("forward")}
        return [model for number, model in enumerate(self.record.models) if number in called]

    def building_calls(self, built: Built) -> list[Located[ast.Call]]:
        """Return the calls that led to an object's constructor, outermost first.

        The list is empty if the last of them has been edited away.
        """
        nodes = self._nodes_at(built.built_at)
        if not self._nodes_at(built.built_at[-1:]) or not isinstance(nodes[-1].node, ast.Call):
            return []
        return [Located(where, node) for where, node in nodes if isinstance(node, ast.Call)]

    def place_of(self, built: Built) -> str:
        """Name the line that built the object, or else its class."""
        places = [f"{module.path}:{call.lineno}" for module, call in self.building_calls(built)]
        return places[-1] if places else built.name

    def _is_on(self, module: Module, node: Code, lines: set[FileLine]) -> bool:
        matching = self._matching(module.path)
        then = matching.as_it_ran(node) if matching else None
        # Python may report a part of several lines by any of them.
        return then is not None and any((module.path, line) in lines for line in own_lines(then))

    def _nodes_at(self, sites: Iterable[Site | None]) -> list[Located[Code]]:
        return [
            Located(self.program.modules[site.file], node)
            for site in sites
            if site and (matching := self._matching(site.file))
            if (node := matching.node_at(site))
        ]

    def _matching(self, path: str) -> Matching | None:
        if path not in self._matchings:
            try:
                then, now = load_module(self._sources[path]), self.program.modules[path]
                self._matchings[path] = Matching(now if then.source == now.source else then, now)
            except (KeyError, ProfineError):
                self._matchings[path] = None
        return self._matchings[path]

    @cached_property
    def _events_under(self) -> dict[ast.AST, Sequence[Seen]]:
        index: dict[ast.AST, dict[Seen, None]] = defaultdict(dict)
        for event in self._events:
            for where, node in event.path:
                for outer in (node, *where.ancestors(node)):
                    index[outer][event] = None
        return {node: list(events) for node, events in index.items()}

    @cached_property
    def _scopes(self) -> list[Located[Function | ast.Module] | None]:
        """Return the scope of each frame. A lambda or a comprehension has none."""
        return [
            Located(self.program.modules[frame.file], scope)
            if (matching := self._matching(frame.file))
            and (scope := matching.scope_named(frame.name, frame.first_line))
            else None
            for frame in self.record.frames
        ]

    @cached_property
    def _functions(self) -> list[Located[Function] | None]:
        return [
            Located(found.module, found.node)
            if found and isinstance(found.node, Function)
            else None
            for found in self._scopes
        ]

    @cached_property
    def _called(self) -> dict[ast.AST, set[Located[Function]]]:
        called: dict[ast.AST, set[Located[Function]]] = defaultdict(set)
        for frame, function in zip(self.record.frames, self._functions, strict=True):
            if function:
                for _, call in self._nodes_at([frame.called_at]):
                    called[call].add(function)
        return called

    @cached_property
    def _variables(self) -> dict[ast.AST, dict[str, Variable]]:
        found: dict[ast.AST, dict[str, Variable]] = defaultdict(dict)
        for frame, scope in zip(self.record.frames, self._scopes, strict=True):
            if scope is not None:
                found[scope.node] |= frame.variables
        return found

    @cached_property
    def _lines_run(self) -> tuple[set[FileLine], set[FileLine]]:
        """Return the lines that ran in any step, and those that ran in every step."""
        frames = [frame for frame in self.record.frames if not frame.in_loader]
        return (
            {(frame.file, line) for frame in frames for line in frame.lines},
            {(f.file, line) for f in frames for line in {*f.lines} - {*f.occasional}},
        )
