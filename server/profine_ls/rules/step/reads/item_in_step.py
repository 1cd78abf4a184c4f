"""Finds a value that is read from the GPU in every step, but used only now and then."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.loops import Loop, conditions_of, enclosing_loops
from profine_ls.analysis.python.syntax import (
    calls_in,
    method_name,
    number,
    self_attribute,
    variable,
)
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Reason, Rule, all_of, because
from profine_ls.rules.spelling import fresh_name, operand
from profine_ls.rules.step.reads.displays import Displays
from profine_ls.rules.step.reads.host_reads import HostRead, host_read
from profine_ls.rules.step.reads.meters import fields_fed_by
from profine_ls.rules.switches.loading.non_blocking import may_use_mps

_MESSAGE = (
    "Reading this on every step makes the host wait for the GPU, though it is needed only later."
)
_NO_FLOAT64 = because("mps_float64")


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    for loop in facts.loops_in(module):
        calls = (call for call in calls_in(*loop.body) if not conditions_of(module, call, loop))
        reads = list(filter(None, (host_read(facts, module, call) for call in calls)))
        displays = Displays(facts, module, loop)
        fixes = [_Deferral(facts, module, loop, read, displays).fix() for read in reads]
        # Only deferring all of them lets the host run ahead.
        if reads and None not in fixes and not _waits_anyway(facts, loop, reads):
            fix = all_of(*(f for n, f in enumerate(fixes) if f and f not in fixes[:n]))
            fix = displays.with_imports(fix) if isinstance(fix, Fix) else fix
            first = min((read.call for read in reads), key=lambda c: (c.lineno, c.col_offset))
            yield Finding(module, first, _MESSAGE, fix, WHOLE_STEP)
    for method in module.methods_named("training_step"):
        logs = (call for call in calls_in(method) if self_attribute(call.func) == "log")
        for value in (given for call in logs for given in call.args[1:2]):
            logged = host_read(facts, module, value) if isinstance(value, ast.Call) else None
            if logged and logged.gives == "number":  # Lightning reads it when it writes the log.
                fix = Fix(replacements={value: operand(module, logged.tensor)})
                yield Finding(module, value, _MESSAGE, fix, WHOLE_STEP)


def _waits_anyway(facts: StepFacts, loop: Loop, reads: list[HostRead]) -> bool:
    deferred = {event for read in reads for event in facts.under(read.call, "read")}
    return any(e.is_in_every_step and e not in deferred for e in facts.under(loop, "read"))


class _Deferral:
    """This keeps the value on the device, and moves the read to where the value is used."""

    def __init__(
        self, facts: StepFacts, module: Module, loop: Loop, read: HostRead, displays: Displays
    ) -> None:
        self._displays = displays
        self._shown: list[ast.Name] = []  # A progress bar shows these uses.
        self._facts, self._module, self._loop, self._read = facts, module, loop, read
        self._statement = module.statement_of(read.call)
        self._tensor = operand(module, read.tensor)
        self._fetch = ".item()" if read.gives == "number" else ".cpu()"

    def fix(self) -> Fix | Reason | None:
        """Return the fix, or None if every step needs the value or its use is not understood."""
        call, displays = self._read.call, self._displays
        if displays.is_on_a_bar(call):
            return displays.now_and_then(call)
        if displays.is_logged(call) and self._read.gives == "number":
            return displays.later()
        fix = None if self._read.gives == "other" else self._kept_on_the_device()
        return fix and all_of(fix, *map(displays.now_and_then, self._shown[:1]))

    def _kept_on_the_device(self) -> Fix | Reason | None:
        call = self._read.call
        match self._statement:
            case ast.AugAssign(target=ast.Name() as total, op=ast.Add(), value=term):
                return self._sum(total, term)
            case ast.Assign(
                [ast.Name() as total], ast.BinOp(ast.Name(id=name), ast.Add(), term)
            ) if name == total.id:
                return self._sum(total, term)
            case ast.Assign(targets=[ast.Name() as name], value=value) if value is call:
                return self._latest(name)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name() as owner, method), given) as update):
                if method == "append" and given == [call]:
                    return self._list(owner)
                return self._meter(owner, update) if call in given else None
        return None

    def _sum(self, total: ast.Name, term: ast.expr) -> Fix | Reason | None:
        module, read = self._module, self._read
        uses = self._later_uses(total)
        if uses is None or not self._is_multiple(term):
            return None
        others = [b for b in module.bindings(total.id, total) if b.node is not total]
        starts = [number(binding.value) for binding in others if not self._is_update(binding.node)]
        if not starts or None in starts or read.gives != "number":
            return because("may_not_be_number", name=total.id)
        is_whole = term is read.call and all(isinstance(start, int) for start in starts)
        if is_whole and not read.is_float and len(starts) == len(others) and method_name(read.call):
            kept, cast = self._tensor, "int"
        elif may_use_mps(self._facts):
            return _NO_FLOAT64
        elif read.is_float or any(isinstance(s, float) for s in starts):
            kept, cast = f"{self._tensor}.detach().double()", "float"
        else:
            return because("unknown_sum_type")
        reads: dict[ast.expr, str] = {
            use: f"{cast}({use.id})"
            for use in uses
            if not self._is_update(use)
            and variable(getattr(module.parent(use), "func", None)) != cast
        }
        return Fix(replacements={read.call: kept, **reads})

    def _latest(self, name: ast.Name) -> Fix | Reason | None:
        uses = self._later_uses(name)
        if not uses:
            return None
        if len(self._module.bindings(name.id, name)) > 1:
            return because("set_elsewhere", name=name.id)
        reads: dict[ast.expr, str] = {use: use.id + self._fetch for use in uses}
        return Fix(replacements={self._read.call: self._snapshot(), **reads})

    def _list(self, values: ast.Name) -> Fix | Reason | None:
        module = self._module
        uses, bindings = self._later_uses(values), module.bindings(values.id, values)
        if uses is None or not self._read.is_float:
            return None
        start = module.statement_of(bindings[0].node) if len(bindings) == 1 else None
        is_empty = start is not None and ast.unparse(bindings[0].value or start) == "[]"
        for loop in enclosing_loops(module, self._statement) if start and is_empty else []:
            escapes = any(isinstance(n, ast.Return | ast.Yield) for n in ast.walk(loop))
            is_caught = any(isinstance(a, ast.Try) for a in module.ancestors(loop))
            is_read = any(use.lineno <= (loop.end_lineno or 0) for use in uses)
            if start in module.block_of(loop) and not (escapes or is_caught or is_read):
                item = fresh_name(module, "value", loop)
                fetch = f"{values.id} = [{item}{self._fetch} for {item} in {values.id}]"
                return Fix(replacements={self._read.call: self._snapshot()}, after={loop: fetch})
        return because("read_in_loop", name=values.id)

    def _meter(self, meter: ast.Name, update: ast.Call) -> Fix | Reason | None:
        """Give the tensor itself to an object that only does arithmetic on the value."""
        module, uses = self._module, self._later_uses(meter)
        fields = fields_fed_by(self._facts.program, module, update, self._read.call)
        if uses is None or fields is None or not self._read.is_float:
            return None
        if may_use_mps(self._facts):
            return _NO_FLOAT64
        reads: dict[ast.expr, str] = {}
        for use in uses:
            field = module.parent(use)
            is_call = getattr(module.parent(field or use), "func", None) is field
            if not isinstance(field, ast.Attribute) or is_call:
                return because("meter_shows_values", line=use.lineno, name=meter.id)
            if field.attr in fields and isinstance(field.ctx, ast.Load):
                reads[field] = f"float({meter.id}.{field.attr})"
        return Fix(replacements={self._read.call: f"{self._tensor}.detach().double()", **reads})

    def _snapshot(self) -> str:
        # It must be a copy, because scripts divide in place and CUDA graphs reuse their outputs.
        return f"{self._tensor}.detach().clone()"

    def _later_uses(self, name: ast.Name) -> list[ast.Name] | None:
        """Return the variable's other reads, if all are in this function and none in every step."""
        module, loop = self._module, self._loop
        uses = [use for use in module.reads(name) if not module.is_within(use, self._statement)]
        scope = module.scope_of(loop)
        for use in (*uses, *(binding.node for binding in module.bindings(name.id, name))):
            if module.scope_of(use) is not scope:
                return None
        self._shown = list(filter(self._displays.is_on_a_bar, uses))
        is_hot = any(
            module.is_within(use, loop) and not conditions_of(module, use, loop)
            for use in uses
            if use not in self._shown
        )
        return None if is_hot else uses

    def _is_update(self, node: ast.AST) -> bool:
        parent = self._module.parent(node)
        return isinstance(parent, ast.AugAssign) and parent.target is node

    def _is_multiple(self, term: ast.expr) -> bool:
        """Tell whether the term is the read itself, perhaps multiplied or divided by something."""
        while isinstance(term, ast.BinOp) and isinstance(term.op, ast.Mult | ast.Div):
            term = term.left if self._module.is_within(self._read.call, term.left) else term.right
        return term is self._read.call


RULES = [Rule("item_in_step", find)]
