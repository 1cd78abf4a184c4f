"""Traces a value back to the expressions that made it, across functions and files."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.calls import CallGraph
from profine_ls.analysis.python import syntax
from profine_ls.analysis.python.module import Binding, Function, Module
from profine_ls.analysis.python.program import Located, Program

Origin = Located[ast.expr]

_MAX_VISITS = 200
RETURN_SELF = frozenset("bfloat16 cpu cuda double eval float half to train".split())
# Their result stands for their first argument.
_WRAPPERS = frozenset(
    "DataParallel DistributedDataParallel Subset compile cycle enumerate iter tqdm".split()
)


def origins(program: Program, module: Module, node: ast.expr) -> list[Origin]:
    """Return the expressions that made a value. One that cannot be traced is its own origin."""
    return [step for step, is_end in _walk(program, module, node) if is_end]


def trail(program: Program, module: Module, node: ast.expr) -> list[Origin]:
    """Return every expression that the value may have passed through."""
    return [step for step, _ in _walk(program, module, node)]


def setting(program: Program, module: Module, node: ast.expr) -> Located[ast.Constant] | None:
    """Return the one literal behind a value, which may be the default of a command-line flag."""
    match origins(program, module, node):
        case [Located(where, ast.Constant() as literal)]:
            return Located(where, literal)
        case [Located(_, ast.Attribute(attr=name))]:
            match program.gather(_flag_defaults, name):
                case [Located(where, ast.Constant() as literal)]:
                    return Located(where, literal)
    return None


def called_name(module: Module, call: ast.Call) -> str:
    """Return the callee's own name, such as `Adam` for `optim.Adam` or for an alias of it."""
    return (module.callee(call) or syntax.last_name(call.func)).rpartition(".")[2]


def _walk(program: Program, module: Module, node: ast.expr) -> Iterator[tuple[Origin, bool]]:
    pending = [Located(module, node)]
    seen = {node}
    for step in pending:
        earlier = _sources(program, *step) if len(seen) < _MAX_VISITS else None
        yield step, earlier is None
        for source in earlier or []:
            if source.node not in seen and not syntax.is_constant(source.node, None):
                seen.add(source.node)
                pending.append(source)


def _sources(program: Program, module: Module, node: ast.expr) -> list[Origin] | None:
    match node:
        case ast.IfExp():
            return [Located(module, node.body), Located(module, node.orelse)]
        case ast.Name(ctx=ast.Store()):
            return _unpacked(program, module, node)
        case ast.Name():
            bound = [_bound_by(program, module, b) for b in module.bindings(node.id, node)]
            if bound and None not in bound:
                return [source for sources in bound for source in sources or []]
        case ast.Attribute() if syntax.self_attribute(node):
            return program.values(module, node)
        case ast.Call() if syntax.method_name(node) in RETURN_SELF and not module.callee(node):
            return [Located(module, syntax.receiver(node) or node)]
        case ast.Call(args=[inner, *_]) if called_name(module, node) in _WRAPPERS:
            return [Located(module, inner)]
        case ast.Call():
            return _returned(program, module, node)
    return None


def _bound_by(program: Program, module: Module, binding: Binding) -> list[Origin] | None:
    if binding.value is not None:
        return [Located(module, binding.value)]
    if isinstance(binding.node, ast.arg):
        return _passed(program, module, binding.node)
    return [Located(module, binding.node)] if isinstance(binding.node, ast.Name) else None


def _passed(program: Program, module: Module, parameter: ast.arg) -> list[Origin] | None:
    signature = module.parent(parameter)
    function = module.parent(signature) if signature else None
    if not isinstance(function, Function):
        return None
    positional = [*function.args.posonlyargs, *function.args.args]
    defaults = dict(zip(reversed(positional), reversed(function.args.defaults), strict=False))
    if positional and positional[0].arg in ("self", "cls"):
        positional.pop(0)
    passed = []
    for where, call in program.analysis(CallGraph).callers(module, function):
        if any(isinstance(given, ast.Starred) for given in call.args):
            return None
        given = dict(zip(positional, call.args, strict=False)).get(parameter)
        if given := given or syntax.keyword(call, parameter.arg):
            passed.append(Located(where, given))
        elif parameter in defaults and all(named.arg for named in call.keywords):
            passed.append(Located(module, defaults[parameter]))
        else:
            return None
    return passed or None


def _returned(program: Program, module: Module, call: ast.Call) -> list[Origin] | None:
    target = program.analysis(CallGraph).target(module, call)
    if target is None or target.node.name in ("__init__", "__call__", "forward"):
        return None
    where, function = target
    returns = (node for node in ast.walk(function) if isinstance(node, ast.Return))
    own = [node.value for node in returns if where.function_of(node) is function]
    return [Located(where, value) for value in own if value] or None


def _unpacked(program: Program, module: Module, target: ast.Name) -> list[Origin] | None:
    """Return the part of the result that the target gets in `a, b = make()`."""
    targets = module.parent(target)
    call = module.assigned_value(targets) if isinstance(targets, ast.Tuple) else None
    if not isinstance(targets, ast.Tuple) or not isinstance(call, ast.Call):
        return None
    position = targets.elts.index(target)
    if syntax.method_name(call) == "prepare" and len(call.args) == len(targets.elts):
        # Accelerate returns its arguments in order.
        return [Located(module, call.args[position])]
    parts = []
    for where, value in _returned(program, module, call) or []:
        if not isinstance(value, ast.Tuple) or len(value.elts) != len(targets.elts):
            return None
        parts.append(Located(where, value.elts[position]))
    return parts or None


def _flag_defaults(module: Module, name: str) -> list[ast.expr]:
    defaults = []
    for call in module.calls_named("add_argument"):
        dest = syntax.keyword(call, "dest")
        flags = map(syntax.string, [dest] if dest else call.args)
        if name in ((flag or "").lstrip("-").replace("-", "_") for flag in flags):
            defaults.append(syntax.keyword(call, "default") or call)
    return defaults
