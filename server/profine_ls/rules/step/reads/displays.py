"""Defers what a step only shows or logs: progress bars, TensorBoard and wandb."""

import ast

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.origins import called_name, trail
from profine_ls.analysis.python.loops import Loop, conditions_of
from profine_ls.analysis.python.syntax import calls_in, method_name, receiver, variable
from profine_ls.rules.base import Fix, Module, Reason, all_of, because
from profine_ls.rules.helper_files import with_helper
from profine_ls.rules.spelling import operand, text_of
from profine_ls.rules.step.reads.host_reads import host_read

_HELPER = "deferred_reads"
_BAR_METHODS = ("set_postfix", "set_description", "set_postfix_str", "set_description_str")
_LOG_METHODS = ("add_scalar", "add_scalars")


class Displays:
    """This holds the progress bar updates and logging calls that a loop makes in every step."""

    def __init__(self, facts: StepFacts, module: Module, loop: Loop) -> None:
        self._facts, self._module, self._loop = facts, module, loop
        calls = (call for call in calls_in(*loop.body) if isinstance(module.parent(call), ast.Expr))
        own = [call for call in calls if not conditions_of(module, call, loop)]
        self._bars = [call for call in own if self._updates_a_bar(call)]
        self._logs = [call for call in own if self._is_log(call)]

    def is_on_a_bar(self, node: ast.AST) -> bool:
        return any(self._module.is_within(node, call) for call in self._bars)

    def is_logged(self, node: ast.AST) -> bool:
        """Tell whether the node is logged as it is: as an argument, or as a value in a dict."""
        outer = self._module.parent(node)
        while isinstance(outer, ast.keyword | ast.Dict):
            outer = self._module.parent(outer)
        return outer in self._logs

    def now_and_then(self, node: ast.AST) -> Fix | Reason:
        """Update the bar that shows the node only when someone could read it."""
        call = next(call for call in self._bars if self._module.is_within(node, call))
        bar, block = (
            variable(receiver(call)),
            self._module.block_of(self._module.statement_of(call)),
        )
        own = [s for s in block if getattr(s, "value", None) in self._bars]
        if len(own) != len(self._bars) or own != block[block.index(own[0]) :][: len(own)]:
            return because("bar_updated_twice", name=bar)
        return Fix(wraps={tuple(own): f"if is_due({bar}):\n    ..."})

    def later(self) -> Fix | Reason:
        """Defer every log of the loop, so that they keep their order."""
        module, loop = self._module, self._loop
        everywhere = [call for call in calls_in(loop) if self._is_log(call)]
        escapes = any(isinstance(node, ast.Return | ast.Yield) for node in ast.walk(loop))
        is_caught = any(isinstance(node, ast.Try) for node in module.ancestors(loop))
        # wandb counts its own steps, so another call must not overtake one that waits.
        is_wandb = any(method_name(call) == "log" for call in self._logs)
        helpers = self._facts.program.gather(Module.calls_to, "wandb.log")
        if (
            escapes
            or is_caught
            or (is_wandb and (everywhere != self._logs or any(m is not module for m, _ in helpers)))
        ):
            return because("log_order")
        replacements: dict[ast.expr, str] = {}
        for call in self._logs:
            values: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
            given = [text_of(module, call.func), *map(self._without_reads, values)]
            replacements[call] = f"log_later({', '.join(given)})"
        return Fix(replacements=replacements, after={loop: "flush_logs()"})

    def with_imports(self, fix: Fix) -> Fix | Reason:
        members = ["is_due"] if fix.wraps else []
        if "flush_logs()" in "".join(fix.after.values()):
            members += ["flush_logs", "log_later"]
        if not members:
            return fix
        return all_of(fix, with_helper(self._facts.program, self._module, _HELPER, members))

    def _without_reads(self, node: ast.expr | ast.keyword) -> str:
        module = self._module
        match node:
            case ast.keyword(arg=name, value=value):
                return (f"{name}=" if name else "**") + self._without_reads(value)
            case ast.Dict(keys=keys, values=values) if all(keys):
                pairs = zip(filter(None, keys), values, strict=True)
                items = (f"{text_of(module, k)}: {self._without_reads(v)}" for k, v in pairs)
                return f"{{{', '.join(items)}}}"
            case ast.Call() if (
                read := host_read(self._facts, module, node)
            ) and read.gives == "number":
                return operand(module, read.tensor)
        assert isinstance(node, ast.expr)
        return text_of(module, node)

    def _updates_a_bar(self, call: ast.Call) -> bool:
        bar = receiver(call)
        if method_name(call) not in _BAR_METHODS or not isinstance(bar, ast.Name):
            return False
        made = (
            node
            for _, node in trail(self._facts.program, self._module, bar)
            if isinstance(node, ast.Call)
        )
        holders = (
            item
            for node in self._module.ancestors(call)
            if isinstance(node, ast.With)
            for item in node.items
        )
        entered = (item.context_expr for item in holders if variable(item.optional_vars) == bar.id)
        return any(
            isinstance(node, ast.Call) and called_name(self._module, node) in ("tqdm", "trange")
            for node in (*made, *entered)
        )

    def _is_log(self, call: ast.Call) -> bool:
        return method_name(call) in _LOG_METHODS or self._module.callee(call) == "wandb.log"
