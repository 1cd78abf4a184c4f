"""Finds the changes beside a rewrite that need no run of their own."""

import ast
from collections.abc import Container, Iterator

from profine_ls.source.parsing import parse
from profine_ls.source.project import Files
from profine_ls.source.statements import differences, own_lines, words_in
from profine_ls.source.text import FileLine, Lines

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_SIMPLE = (ast.Assign, ast.Expr)


def unused_lines(before: Files, after: Files) -> Lines:
    """Return the lines inside the functions that no code leads to, such as an old one that is kept.

    A framework may call a method by its name, so one counts only with its class, or if it is new
    and has an old one's body.
    """
    trees = {path: parse(file) for path, file in after.items()}
    old = [function for file in before.values() for function in _functions(parse(file))]
    names, bodies = {function.name for function in old}, set(map(_body, old))
    unused: dict[ast.stmt, str] = {}
    for path, tree in trees.items():
        kept = (f for f in _functions(tree) if f.name not in names and _body(f) in bodies)
        declared = (s for s in tree.body if isinstance(s, _DEFINITIONS) and not s.decorator_list)
        unused |= dict.fromkeys([*kept, *declared], path)
    mentioned = {word for tree in trees.values() for word in _mentions(tree, unused)}
    while used := [each for each in unused if getattr(each, "name", "") in mentioned]:
        unused = {each: path for each, path in unused.items() if each not in used}
        mentioned |= {word for each in used for word in _mentions(each, unused)}
    return frozenset(
        (path, line)
        for definition, path in unused.items()
        for function in _functions(definition)
        for line in range(function.body[0].lineno, (function.end_lineno or 0) + 1)
    )


def adapted_calls(before: Files, after: Files) -> tuple[Lines, Lines]:
    """Find the calls outside the training's loops that only follow a function's new parameters.

    Return their lines in the baseline and in the candidate, with those that prepare arguments.
    """
    heads = [
        {(f.name, ast.dump(f.args)) for file in files.values() for f in _functions(parse(file))}
        for files in (before, after)
    ]
    changed = {name for name, _ in heads[1] - heads[0]} & {name for name, _ in heads[0]}
    outside = _outside_the_training(after) if changed else {}
    found: tuple[set[FileLine], set[FileLine]] = set(), set()
    for path in before.keys() & outside.keys():
        for removed, written in differences(before[path], after[path]):
            statements = [each for each in outside[path] if each.lineno in written]
            is_outside = set(written) <= {n for each in statements for n in own_lines(each)}
            if statements and is_outside and _only_call(statements, changed):
                found[0].update((path, line) for line in removed)
                found[1].update((path, line) for line in written)
    return frozenset(found[0]), frozenset(found[1])


def _only_call(statements: list[ast.stmt], functions: set[str]) -> bool:
    """Return whether each statement calls one of the functions, or assigns its argument."""
    calling = [each for each in statements if words_in(each) & functions]
    taken = words_in(*calling)
    others = (each for each in statements if each not in calling)
    is_prepared = all(isinstance(s, ast.Assign) and words_in(*s.targets) <= taken for s in others)
    return bool(calling) and is_prepared


def _outside_the_training(files: Files) -> dict[str, list[ast.stmt]]:
    """Return the simple statements that no loop holds or leads to. A framework may call methods."""
    trees = {path: parse(file) for path, file in files.items()}
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    inside: list[ast.AST] = [n for n in nodes if isinstance(n, (*_LOOPS, ast.ClassDef))]
    others = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    words = words_in(*inside)
    while called := [function for function in others if function.name in words]:
        inside, others = [*inside, *called], [each for each in others if each.name not in words]
        words |= words_in(*called)
    held = {node for each in inside for node in ast.walk(each)}
    return {
        path: [n for n in ast.walk(tree) if isinstance(n, _SIMPLE) and n not in held]
        for path, tree in trees.items()
    }


def _functions(tree: ast.AST) -> Iterator[ast.FunctionDef]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))


def _body(function: ast.FunctionDef) -> str:
    return "".join(map(ast.dump, function.body))


def _mentions(node: ast.AST, skipped: Container[ast.AST]) -> Iterator[str]:
    """Yield the names, attributes and texts in some code. An import counts only if it renames."""
    if node not in skipped:
        fields = ("id", "attr", "value", *(["name"] if getattr(node, "asname", None) else []))
        yield from (word for name in fields if isinstance(word := getattr(node, name, None), str))
        for child in ast.iter_child_nodes(node):
            yield from _mentions(child, skipped)
