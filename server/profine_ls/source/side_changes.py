"""Finds the changes beside a rewrite that need no run of their own."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from profine_ls.source.parsing import parse
from profine_ls.source.project import Files
from profine_ls.source.statements import differences, first_line
from profine_ls.source.text import FileLine, Lines, SourceFile


def unused_lines(before: Files, after: Files) -> set[FileLine]:
    """Return the lines of new functions that nothing calls, such as an old version that is kept.

    A framework may call a method by its name, so one counts only if its body is an old one's.
    """
    trees = {path: parse(file) for path, file in after.items()}
    old = [f for file in before.values() for f in _functions(parse(file))]
    names, bodies = {f.name for f in old}, set(map(_body, old))
    unused = {
        function: path
        for path, tree in trees.items()
        for function in _functions(tree)
        if function.name not in names
        if _body(function) in bodies or (function in tree.body and not function.decorator_list)
    }
    while used := {f for f in unused if any(_mentions(t, f.name, unused) for t in trees.values())}:
        unused = {function: path for function, path in unused.items() if function not in used}
    return {
        (path, line)
        for function, path in unused.items()
        for line in range(first_line(function), (function.end_lineno or 0) + 1)
    }


def alike_calls(before: Files, after: Files) -> list[tuple[Lines, Lines]]:
    """Group the calls that were adapted in one way to a function's new parameters.

    Each group has its lines in the baseline and in the candidate. If one call ran, all are tested.
    """
    heads = [
        {(f.name, ast.dump(f.args)) for file in files.values() for f in _functions(parse(file))}
        for files in (before, after)
    ]
    changed = {name for name, _ in heads[1] - heads[0]}
    groups: dict[str, tuple[set[FileLine], set[FileLine]]] = defaultdict(lambda: (set(), set()))
    for path in before.keys() & after.keys() if changed else ():
        for removed, written in differences(before[path], after[path]):
            old, new = _only_statement(before[path], removed), _only_statement(after[path], written)
            if old and new and (key := _adaptation(old, new, changed)):
                groups[key][0].update((path, line) for line in removed)
                groups[key][1].update((path, line) for line in written)
    return [(frozenset(old), frozenset(new)) for old, new in groups.values()]


def _adaptation(old: ast.stmt, new: ast.stmt, changed: set[str]) -> str | None:
    """Describe how a call's arguments changed, whatever their names, if nothing else did."""
    calls = [[c for c in ast.walk(each) if _callee(c) in changed] for each in (old, new)]
    if [len(each) for each in calls] != [1, 1]:
        return None
    (first,), (second,) = calls
    texts = ast.dump(first), ast.dump(second)
    if ast.dump(old).replace(texts[0], "") != ast.dump(new).replace(texts[1], ""):
        return None
    both = " ".join(texts)
    names = (
        node.id for call in (first, second) for node in ast.walk(call) if type(node) is ast.Name
    )
    for number, name in enumerate(dict.fromkeys(names)):
        both = both if name in changed else both.replace(f"id={name!r}", f"id={number}")
    return both


def _callee(node: ast.AST) -> str | None:
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else None


def _only_statement(file: SourceFile, lines: list[int]) -> ast.stmt | None:
    found = [n for n in ast.walk(parse(file)) if isinstance(n, ast.stmt) and n.lineno in lines]
    return found[0] if len(found) == 1 else None


def _functions(tree: ast.AST) -> Iterator[ast.FunctionDef]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))


def _body(function: ast.FunctionDef) -> str:
    return "".join(map(ast.dump, function.body))


def _mentions(node: ast.AST, name: str, skipped: dict[ast.FunctionDef, str]) -> bool:
    if node in skipped:
        return False
    is_named = name in (getattr(node, field, None) for field in ("id", "attr", "value", "name"))
    return is_named or any(_mentions(child, name, skipped) for child in ast.iter_child_nodes(node))
