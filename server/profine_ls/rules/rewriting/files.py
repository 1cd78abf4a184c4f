"""Applies a fix to one file, with the imports that it adds or leaves unused."""

import ast
import re
import sys
from itertools import takewhile
from pathlib import PurePosixPath

import libcst as cst
import libcst.matchers as m
from libcst.metadata import MetadataWrapper

from profine_ls.analysis.python.module import load_module
from profine_ls.errors import ProfineError
from profine_ls.rules.base import Fix, Module
from profine_ls.rules.rewriting.outline import outline, shows_hidden_lines
from profine_ls.rules.rewriting.transformer import Rewriter
from profine_ls.source.edits import restore_untouched_lines
from profine_ls.source.text import SourceFile

# Importing these has no side effect, and no other file would take them from this one.
_REMOVABLE_IMPORTS = ("math", "gc", "os")
_IMPORT = m.SimpleStatementLine([m.Import() | m.ImportFrom()])


def rewrite(module: Module, fix: Fix) -> SourceFile:
    source = module.source
    try:
        tree = cst.parse_module(outline(module, fix))
        rewriter = Rewriter(source, fix, tree.default_indent)
        edited = MetadataWrapper(tree, unsafe_skip_copy=True).visit(rewriter)
        for statement in dict.fromkeys(fix.imports):
            edited = _with_import(
                edited, statement, {PurePosixPath(path).stem for path in fix.new_files}
            )
        # This also brings back oddities that libcst drops, such as form feeds.
        text = restore_untouched_lines(source.text, tree.code, edited.code)
    except (cst.ParserSyntaxError, cst.CSTValidationError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise ProfineError(f"This file cannot be rewritten safely: {cause}", source.path) from error
    for line in rewriter.missed_lines:  # Half an edit is worse than none.
        raise source.blame(ProfineError("This line cannot be rewritten safely."), line)
    if shows_hidden_lines(text) != shows_hidden_lines(source.text):
        raise ProfineError("This file cannot be rewritten safely.", source.path)
    after = load_module(source.with_text(text))
    orphans = _orphaned_imports(module, after)
    return rewrite(after, Fix(removals=orphans)) if orphans else after.source


def _orphaned_imports(before: Module, after: Module) -> tuple[ast.stmt, ...]:
    names = (n for n in _REMOVABLE_IMPORTS if before.is_name_read(n) and not after.is_name_read(n))
    unused = [f"import {name}" for name in names]
    return tuple(node for node in after.nodes(ast.Import) if ast.unparse(node) in unused)


def _with_import(tree: cst.Module, code: str, own_modules: set[str]) -> cst.Module:
    """Place an import beside one of the same library; that of a new file goes last."""
    new = cst.SimpleStatementLine(cst.parse_module(code).body[0].body)  # type: ignore[arg-type]
    body = list(tree.body)
    preamble = m.SimpleStatementLine(
        [m.Expr(m.SimpleString()) | m.ImportFrom(m.Name("__future__"))]
    )
    start = next(index for index, line in enumerate(body) if not m.matches(line, preamble))
    library = _library_of(code)
    libraries = [
        _library_of(tree.code_for_node(line.with_changes(leading_lines=[])))
        for line in takewhile(lambda line: m.matches(line, preamble | _IMPORT), body)
    ]
    is_standard = library in sys.stdlib_module_names
    earlier = [
        index
        for index, other in enumerate(libraries)
        if other == library or (is_standard and _sorts_before(body[index], other, code))
    ]
    if libraries and (library is None or library in own_modules):
        body.insert(len(libraries), new)
    elif earlier:
        body.insert(earlier[-1 if is_standard else 0] + 1, new)
    else:
        index = libraries.index("torch") if "torch" in libraries and not is_standard else start
        leading = list(body[index].leading_lines)
        kept = len(leading) if index == start else sum(not line.comment for line in leading[:1])
        body[index : index + 1] = [
            new.with_changes(leading_lines=leading[:kept]),
            body[index].with_changes(leading_lines=leading[kept:]),
        ]
    return tree.with_changes(body=body)


def _sorts_before(line: cst.CSTNode, library: str | None, code: str) -> bool:
    is_plain = m.matches(line, m.SimpleStatementLine([m.Import()]))
    is_earlier = code.startswith("from") or (library or "") < (_library_of(code) or "")
    return is_plain and library in sys.stdlib_module_names and is_earlier


def _library_of(code: str) -> str | None:
    found = re.match(r"(?:import|from) (\w+)", code)
    return found[1] if found else None
