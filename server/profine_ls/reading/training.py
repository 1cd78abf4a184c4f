"""Which code runs in the training step, and which in a dataset."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable

from profine_ls.reading.calls import CallGraph
from profine_ls.reading.module import Function, Module
from profine_ls.reading.program import Located, Program
from profine_ls.reading.syntax import last_name, method_name

Loop = ast.For | ast.While

_OPTIMIZER_NAME = re.compile(r"optim|(^|_)opt($|_|[A-Z0-9])")
_STEP_METHODS = {"training_step", "compute_loss", "on_train_batch_end", "on_train_batch_start"}
_DATASET_METHODS = {"__getitem__", "__getitems__", "__iter__"}
_DEVICE_TEST = re.compile("cuda|gpu|device", re.IGNORECASE)


def is_model_class(program: Program, module: Module, node: ast.ClassDef) -> bool:
    bases = program.library_bases(module, node)
    return any(
        base.startswith("torch.nn.") or base.endswith(("LightningModule", "PreTrainedModel"))
        for base in bases
    )


def stepped_optimizer(call: ast.Call) -> ast.expr | None:
    """The optimizer in `optimizer.step()` or in `scaler.step(optimizer)`, going by its name."""
    match call:
        case ast.Call(func=ast.Attribute(value=receiver, attr="step"), args=arguments):
            for node in (receiver, *arguments[:1]):
                name = last_name(node.value if isinstance(node, ast.Subscript) else node)
                if _OPTIMIZER_NAME.search(name) and "sched" not in name:
                    return node
    return None


class Training:
    def __init__(self, program: Program) -> None:
        self._program = program
        graph = program.analysis(CallGraph)
        # A region is the body of a loop or a function.
        self._callees: dict[ast.AST, list[tuple[Located[ast.Call], ast.AST]]] = defaultdict(list)
        self._callers: dict[ast.AST, list[Located[ast.Call]]] = defaultdict(list)
        for site in program.calls():
            if target := graph.target(*site):
                self._callers[target.node].append(site)
                for region in _enclosing_regions(*site):
                    self._callees[region].append((site, target.node))
        self.loops = self._find_loops()
        roots = [loop.node for loop in self.loops] + self._step_methods()
        self._every_step = self._reachable(roots, only_unconditional=True)
        self._some_steps = self._reachable(roots, only_unconditional=False)
        self._in_dataset = self._reachable(self._dataset_code(), only_unconditional=False)

    def runs_every_step(self, module: Module, node: ast.AST) -> bool:
        return any(
            region in self._every_step and not _is_conditional(module, node, region)
            for region in _enclosing_regions(module, node)
        )

    def runs_in_step(self, module: Module, node: ast.AST) -> bool:
        return not self._some_steps.isdisjoint(_enclosing_regions(module, node))

    def runs_in_dataset(self, module: Module, node: ast.AST) -> bool:
        return not self._in_dataset.isdisjoint(_enclosing_regions(module, node))

    def is_also_called_elsewhere(self, function: Function) -> bool:
        """Whether a helper of the step has callers that do not run on every step."""
        holds_loop = any(loop.module.function_of(loop.node) is function for loop in self.loops)
        is_entry = holds_loop or function.name == "forward"
        callers = [] if is_entry else self._callers.get(function, [])
        return not all(self.runs_every_step(*site) for site in callers)

    def _find_loops(self) -> list[Located[Loop]]:
        """The nearest loop around each backward pass and each optimizer step."""
        sites = [
            site
            for site in self._program.calls()
            if method_name(site.node) == "backward" or stepped_optimizer(site.node)
        ]
        loops: dict[ast.AST, Located[Loop]] = {}
        followed = set()
        for module, call in sites:
            region = next(iter(_enclosing_regions(module, call)), None)
            if isinstance(region, Loop):
                loops[region] = Located(module, region)
            elif region is not None and region not in followed:
                followed.add(region)
                sites.extend(self._callers.get(region, []))
        return sorted(loops.values(), key=lambda loop: (loop.module.path, loop.node.lineno))

    def _step_methods(self) -> list[ast.AST]:
        return [
            function
            for module in self._program.modules.values()
            for function in module.nodes(ast.FunctionDef)
            if isinstance(owner := module.parent(function), ast.ClassDef)
            if function.name in _STEP_METHODS
            or (function.name == "forward" and is_model_class(self._program, module, owner))
        ]

    def _dataset_code(self) -> list[ast.AST]:
        roots: list[ast.AST] = []
        for module in self._program.modules.values():
            roots += [f for f in module.nodes(ast.FunctionDef) if f.name in _DATASET_METHODS]
            for given in module.nodes(ast.keyword):
                if given.arg == "collate_fn":
                    found = self._program.definition(module, given.value)
                    roots += [found.node] if found else []
        return roots

    def _reachable(self, roots: Iterable[ast.AST], only_unconditional: bool) -> set[ast.AST]:
        reached = set(roots)
        pending = list(reached)
        for region in pending:
            for site, callee in self._callees.get(region, []):
                skipped = only_unconditional and _is_conditional(*site, region)
                if callee not in reached and not skipped:
                    reached.add(callee)
                    pending.append(callee)
        return reached


def _enclosing_regions(module: Module, node: ast.AST) -> list[ast.AST]:
    """The loops that repeat the node, innermost first, and then its function."""
    regions: list[ast.AST] = []
    for ancestor in module.ancestors(node):
        if isinstance(ancestor, Function | ast.Lambda):
            return [*regions, ancestor]
        if isinstance(ancestor, Loop) and node in ancestor.body:
            regions.append(ancestor)
        node = ancestor
    return regions


def _is_conditional(module: Module, node: ast.AST, region: ast.AST) -> bool:
    """Whether the node can be skipped in a pass through the region. Device checks do not count."""
    for ancestor in module.ancestors(node):
        if ancestor is region:
            break
        if isinstance(ancestor, ast.ExceptHandler | ast.match_case):
            return True
        if isinstance(ancestor, ast.If | ast.IfExp) and node is not ancestor.test:
            tests = (
                ancestor.test.values if isinstance(ancestor.test, ast.BoolOp) else [ancestor.test]
            )
            if not all(_is_device_check(test) for test in tests):
                return True
        node = ancestor
    return False


def _is_device_check(test: ast.expr) -> bool:
    text = ast.unparse(test)
    return bool(_DEVICE_TEST.search(text)) and not re.search("mem|%", text)
