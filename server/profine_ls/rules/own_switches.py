"""Changes a setting where the project sets it: in a configuration key, or a flag's default."""

import ast
import json
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from profine_ls.analysis.configuration import Key, Value, configuration_keys
from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.origins import origins, setting
from profine_ls.analysis.python.loops import conditions_of
from profine_ls.analysis.python.program import Located
from profine_ls.analysis.python.syntax import (
    has_unpacking,
    is_constant,
    keyword,
    last_name,
    method_name,
    receiver,
    string,
)
from profine_ls.rules.base import Fix, Module, Program, Reason, because, with_keywords
from profine_ls.rules.run_arguments import set_by_argument
from profine_ls.rules.spelling import Spelling, quoted, spell

_MAX_GUARDED = 3  # A setting that guards more statements than this has another purpose.
# This writes a value that depends on the machine, which a configuration file cannot hold.
Writer = Callable[[Module, ast.expr], Spelling]


def switched(
    program: Program,
    module: Module,
    node: ast.expr,
    old: Collection[Value],
    new: Value,
    write: Writer | None = None,
) -> Fix | Reason | None:
    """Give `node` the value `new` at its source, if that plainly holds one of `old`."""
    sources = origins(program, module, node)
    names = _names_in(sources[0].node) if len(sources) == 1 else []
    for known in dict.fromkeys([tuple(names), tuple(_names_in(node))]):
        if known and (found := switched_key(program, known, old, new)):
            return found
    write = write or (lambda where, _: Spelling(as_code(where, new)))
    match program.gather(_on_off_flags, names[-1]) if names else []:
        case [(where, flag)]:
            is_off = new is True and not is_constant(keyword(flag, "default"), True)
            return _with_default(where, flag, write(where, flag)).in_file(where) if is_off else None
    literal = setting(program, module, node) or _field_default(program, names)
    if literal is None or not is_among(literal.node.value, old):
        return None
    code, imports = write(*literal)
    fix = Fix(replacements={literal.node: code}, imports=imports)
    return fix if literal.module is module else fix.in_file(literal.module)


def switched_option(
    program: Program,
    module: Module,
    call: ast.Call,
    name: str,
    old: Collection[Value],
    new: Value,
    write: Writer | None = None,
) -> Fix | Reason | None:
    """Switch an option of a call, which may also come through `**options`."""
    if given := keyword(call, name):
        return switched(program, module, given, old, new, write)
    unpacked = [given.value for given in call.keywords if given.arg is None]
    names = (*(_names_in(unpacked[0]) if unpacked else ()), name)
    return switched_key(program, names, old, new) if has_unpacking(call) else None


def switched_key(
    program: Program, names: Sequence[str], old: Collection[Value], new: Value
) -> Fix | Reason | None:
    """Switch the argument or key that `names` lead to, as in `cfg.data.workers`."""
    arguments = program.profile.arguments if program.profile else []
    if overridden := set_by_argument(arguments, names[-1], old, new):
        return overridden
    keys = [key for key in program.analysis(configuration_keys) if key.names[-1:] == (names[-1],)]
    nearest = max((_likeness(key, names) for key in keys), default=0)
    keys = [key for key in keys if _likeness(key, names) == nearest]
    # Of several that may override one another, the one in effect has the value that the run had.
    match [key for key in keys if is_among(key.value, old)]:
        case [key]:
            return Fix(settings={key: _as_text(key, new)})
        case [first, second, *_]:
            return because("set_twice", name=names[-1], first=first.place, second=second.place)
    return None


def why_not_switched(facts: StepFacts, given: ast.expr) -> Reason | None:
    """Return why a setting was not switched, or None if it may have changed since the run."""
    names = _names_in(given)[-1:]
    has_key = any([*key.names[-1:]] == names for key in facts.program.analysis(configuration_keys))
    is_as_it_ran = facts.is_current and not has_key
    return because("own_setting", setting=ast.unparse(given)) if is_as_it_ran else None


def with_sibling(key: Key, name: str, value: str) -> Fix | None:
    """Add a key on the line below a YAML key."""
    text = key.file.text
    before = text[: key.start].rpartition("\n")[2]
    rest = re.match(r"[^\r\n]*(\r?\n)?", text[key.end :])
    if rest is None or not before.lstrip().startswith(key.names[-1]):
        return None
    end = key.end + len(rest[0].rstrip("\r\n"))
    indent = before.removesuffix(before.lstrip())
    line = f"{rest[1] or chr(10)}{indent}{name}: {value}"
    return Fix(settings={replace(key, start=end, end=end): line})


def setting_that_guards(module: Module, node: ast.AST) -> ast.expr | None:
    """Return the setting whose `if` holds the node and little else, or that chooses it."""
    for branch in conditions_of(module, node, module.scope_of(node))[:1]:
        match branch:
            case ast.If(test, body) if (
                len(body) <= _MAX_GUARDED and module.statement_of(node) in body
            ):
                return _setting_in(test)
            case ast.IfExp(test, chosen) if module.is_within(node, chosen):
                return _setting_in(test)
    return None


def _setting_in(test: ast.expr) -> ast.expr | None:
    tests = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]
    return next((part for part in tests if _names_in(part)[-1:] not in ([], ["training"])), None)


def is_among(value: object, values: Collection[Value]) -> bool:
    """Tell whether the value is one of `values`, without taking 0 for False."""
    return any(type(value) is type(other) and value == other for other in values)


def _names_in(node: ast.expr | None) -> list[str]:
    """Return the chain of names in `cfg.data["workers"]` or in `cfg.get("workers")`."""
    match node:
        case ast.Attribute(value=owner, attr=name):
            return [*_names_in(owner), name]
        case ast.Subscript(value=owner, slice=ast.Constant(value=str(name))):
            return [*_names_in(owner), name]
        case ast.Call(args=[ast.Constant(value=str(name)), *_]) if method_name(node) == "get":
            return [*_names_in(receiver(node)), name]
        case ast.Name(id=name):
            return [name]
    return []


def _likeness(key: Key, names: Sequence[str]) -> int:
    """Count the names that the key shares, with its folder, by which Hydra names a group."""
    return len({*key.file.path.split("/")[-2:-1], *key.names} & set(names))


def _as_text(key: Key, value: Value) -> str:
    written = key.file.text[key.start : key.end]
    if isinstance(value, bool):
        return str(value) if written.istitle() else str(value).lower()
    is_bare = key.file.path.endswith((".yaml", ".yml")) and written[0] not in "\"'"
    return value if isinstance(value, str) and is_bare else json.dumps(value)


def as_code(module: Module, value: Value) -> str:
    return quoted(module, value) if isinstance(value, str) else repr(value)


def _field_default(program: Program, names: Sequence[str]) -> Located[ast.Constant] | None:
    """Return a field's default in a settings class, unless the name gets another literal too."""
    if len(names) < 2:
        return None
    match program.gather(_literals_named, names[-1]):
        case [(where, literal)] if isinstance(
            where.parent(where.statement_of(literal)), ast.ClassDef
        ):
            return Located(where, literal)
    return None


def _literals_named(module: Module, name: str) -> list[ast.Constant]:
    values = [given.value for given in module.nodes(ast.keyword) if given.arg == name]
    variables: list[ast.Name | ast.Attribute] = [
        *module.nodes(ast.Name),
        *module.nodes(ast.Attribute),
    ]
    stores = (node for node in variables if last_name(node) == name and type(node.ctx) is ast.Store)
    assigned = map(module.assigned_value, stores)
    return [value for value in (*values, *assigned) if isinstance(value, ast.Constant)]


def _on_off_flags(module: Module, name: str) -> list[ast.Call]:
    spellings = {f"--{name}", f"--{name.replace('_', '-')}"}
    return [
        call
        for call in module.calls_named("add_argument")
        if string(keyword(call, "action")) == "store_true" and not keyword(call, "dest")
        if not spellings.isdisjoint(map(string, call.args))
    ]


def _with_default(module: Module, flag: ast.Call, value: Spelling) -> Fix:
    """Give a flag a new default. `--compile` stays valid, and `--no-compile` joins it."""
    argparse = spell(module, "argparse", flag)
    action = f"{argparse.code}.BooleanOptionalAction"
    return with_keywords(flag, action=action, default=value.code) | Fix(
        imports=(*argparse.imports, *value.imports)
    )
