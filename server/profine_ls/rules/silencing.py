"""Reads and writes the comment that silences a finding."""

import ast
import re

from profine_ls.analysis.python.syntax import own_lines
from profine_ls.errors import ProfineError
from profine_ls.rules.base import Module
from profine_ls.source.parsing import parse
from profine_ls.source.text import SourceFile

_IGNORE = re.compile(r"#\s*profine:\s*ignore(?:\[([^\]]*)\])?")


def is_silenced(module: Module, node: ast.expr | ast.stmt, rule: str) -> bool:
    comments = (_IGNORE.search(module.source.line(line)) for line in own_lines(node))
    return any(
        comment[1] is None or rule in re.split(r"[\s,]+", comment[1])
        for comment in comments
        if comment
    )


def silenced(module: Module, node: ast.expr | ast.stmt, rule: str) -> SourceFile:
    """Return the file with the comment on the node's first line that can take one."""
    source = module.source
    for number in own_lines(node):
        text, lines = source.line(number), list(source.lines)
        ending = lines[number - 1][len(text) :]
        if (found := _IGNORE.search(text)) and found[1] is not None:
            rules = ", ".join(filter(None, [found[1].strip(), rule]))
            text = text[: found.start(1)] + rules + text[found.end(1) :]
        else:
            text = f"{text.rstrip()}  # profine: ignore[{rule}]"
        lines[number - 1] = text + ending
        edited = source.with_text("".join(lines))
        try:
            if ast.dump(parse(edited)) == ast.dump(module.tree):
                return edited
        except ProfineError:  # The line ends in a backslash.
            continue
    raise ProfineError("A comment cannot be added to this line.", source.path, node.lineno)
