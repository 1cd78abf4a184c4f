"""Applies fixes with libcst, keeping the file's comments and conventions."""

import ast
import re
from collections.abc import Iterable, Sequence
from typing import Any

import libcst as cst
import libcst.matchers as m
from libcst.metadata import MetadataWrapper, PositionProvider

from profine_ls.errors import ProfineError
from profine_ls.reading.module import Module, load_module
from profine_ls.rules.base import Fix
from profine_ls.source.edits import restore_untouched_lines
from profine_ls.source.text import Position, SourceFile, Span

Line = cst.SimpleStatementLine | cst.BaseCompoundStatement


def rewrite(module: Module, fixes: Sequence[Fix]) -> SourceFile:
    source = module.source
    try:
        tree = cst.parse_module(source.text)
        edited = MetadataWrapper(tree, unsafe_skip_copy=True).visit(_Rewriter(source, fixes))
    except (cst.ParserSyntaxError, cst.CSTValidationError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise ProfineError(f"This file cannot be rewritten safely: {cause}", source.path) from error
    for statement in dict.fromkeys(statement for fix in fixes for statement in fix.imports):
        edited = _with_import(edited, statement)
    # libcst drops a few oddities, such as form feeds, even from lines that it does not change.
    result = source.with_text(restore_untouched_lines(source.text, tree.code, edited.code))
    orphans = _orphaned_imports(module, after := load_module(result))
    return rewrite(after, [Fix(removals=orphans)]) if orphans else result


def _orphaned_imports(before: Module, after: Module) -> tuple[ast.stmt, ...]:
    """Imports of `math` that only the replaced code used. Others may have side effects."""
    if not before.is_name_read("math") or after.is_name_read("math"):
        return ()
    return tuple(node for node in after.nodes(ast.Import) if ast.unparse(node) == "import math")


class _Rewriter(cst.CSTTransformer):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, source: SourceFile, fixes: Sequence[Fix]) -> None:
        self._replacements = {
            source.span(node): code for fix in fixes for node, code in fix.replacements.items()
        }
        self._keywords = {
            source.span(call): code for fix in fixes for call, code in fix.new_keywords.items()
        }
        self._unwrapped = {source.span(call) for fix in fixes for call in fix.unwrapped_calls}
        self._removals = {source.span(node).start for fix in fixes for node in fix.removals}
        self._removed_lines: set[cst.CSTNode] = set()
        self._lost_comments: list[cst.Comment] = []

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        node = updated_node
        if isinstance(node, cst.BaseExpression):
            span = self._span(original_node)
            if isinstance(node, cst.Call) and span in self._keywords:
                node = _with_keyword(node, self._keywords[span])
            if isinstance(node, cst.Call) and span in self._unwrapped:
                node = self._replaced(node, cst.ensure_type(node.func, cst.Attribute).value)
            if span in self._replacements:
                node = self._replaced(node, self._parse(self._replacements[span]))
        elif isinstance(node, cst.SimpleStatementLine | cst.SimpleStatementSuite):
            node = self._without_removed_statements(original_node, node)
        elif isinstance(node, cst.If) and self._span(original_node).start in self._removals:
            self._removed_lines.add(node)
        elif isinstance(node, cst.IndentedBlock | cst.Module):
            node = self._without_removed_lines(node)
        return node

    def _span(self, node: cst.CSTNode) -> Span:
        found = self.get_metadata(PositionProvider, node)
        return Span(*(Position(end.line, end.column) for end in (found.start, found.end)))

    def _parse(self, code: str) -> cst.BaseExpression:
        # Lines end as the file's do, once the node is part of it.
        parsed = cst.parse_expression(re.sub(r"\r\n?", "\n", code)).visit(_KeepIndentation())
        assert isinstance(parsed, cst.BaseExpression)
        return parsed

    def _replaced(self, node: cst.BaseExpression, new: cst.BaseExpression) -> cst.BaseExpression:
        new = new.with_changes(lpar=[*node.lpar, *new.lpar], rpar=[*new.rpar, *node.rpar])
        kept = {comment.value for comment in _comments(new)}
        self._lost_comments += [comment for comment in _comments(node) if comment.value not in kept]
        return new

    def _without_removed_statements(self, original: Any, line: Any) -> Any:
        kept = [
            statement
            for before, statement in zip(original.body, line.body, strict=True)
            if self._span(before).start not in self._removals
        ]
        if kept and len(kept) < len(line.body):
            kept[-1] = kept[-1].with_changes(semicolon=cst.MaybeSentinel.DEFAULT)
        if isinstance(line, cst.SimpleStatementSuite):
            return line.with_changes(body=kept)
        if not kept:
            self._removed_lines.add(line)
            return line
        lost, self._lost_comments = self._lost_comments, []
        leading = [*line.leading_lines, *_as_lines(lost)]
        return line.with_changes(body=kept, leading_lines=leading)

    def _without_removed_lines(self, block: Any) -> Any:
        """Comments on removed lines move down to the next line that stays."""
        body: list[Line] = []
        carried: list[cst.EmptyLine] = []
        for line in block.body:
            if line in self._removed_lines:
                inner = _comments(line.with_changes(leading_lines=[]))
                carried = _joined(carried, [*line.leading_lines, *_as_lines(inner)])
            else:
                body.append(line.with_changes(leading_lines=_joined(carried, line.leading_lines)))
                carried = []
        while carried and carried[-1].comment is None:
            carried.pop()
        return block.with_changes(body=body, footer=[*carried, *block.footer])


class _KeepIndentation(cst.CSTTransformer):
    """Continuation lines of new code already carry their whole indentation."""

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        if isinstance(updated_node, cst.ParenthesizedWhitespace | cst.EmptyLine):
            return updated_node.with_changes(indent=False)
        return updated_node


def _comments(node: cst.CSTNode) -> list[cst.Comment]:
    return [found for found in m.findall(node, m.Comment()) if isinstance(found, cst.Comment)]


def _as_lines(comments: Iterable[cst.Comment]) -> list[cst.EmptyLine]:
    return [cst.EmptyLine(comment=comment) for comment in comments]


def _joined(first: list[cst.EmptyLine], second: Sequence[cst.EmptyLine]) -> list[cst.EmptyLine]:
    both_blank = first and second and first[-1].comment is None and second[0].comment is None
    return [*first, *second[1 if both_blank else 0 :]]


def _with_keyword(call: cst.Call, code: str) -> cst.Call:
    new = cst.ensure_type(cst.parse_expression(f"f({code})"), cst.Call).args[0]
    if not call.args:
        return call.with_changes(args=[new])
    *others, last = call.args
    if isinstance(last.value, cst.GeneratorExp) and not last.value.lpar:
        value = last.value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
        last = last.with_changes(value=value)
    # The gap before the last argument shows whether each has its own line.
    gap = others[-1].comma.whitespace_after if others else call.whitespace_before_args  # type: ignore[union-attr]
    has_comma = isinstance(last.comma, cst.Comma)
    closing = last.comma.whitespace_after if has_comma else last.whitespace_after_arg  # type: ignore[union-attr]
    separator: cst.BaseParenthesizableWhitespace = cst.SimpleWhitespace(" ")
    if isinstance(gap, cst.ParenthesizedWhitespace):
        separator = gap.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=[])
        if isinstance(closing, cst.ParenthesizedWhitespace):
            # A comment after the last argument stays beside it.
            separator = separator.with_changes(first_line=closing.first_line)
            closing = closing.with_changes(first_line=cst.TrailingWhitespace())
    last = last.with_changes(
        comma=cst.Comma(whitespace_after=separator), whitespace_after_arg=cst.SimpleWhitespace("")
    )
    if has_comma:
        new = new.with_changes(comma=cst.Comma(whitespace_after=closing))
    else:
        new = new.with_changes(whitespace_after_arg=closing)
    return call.with_changes(args=[*others, last, new])


def _with_import(tree: cst.Module, code: str) -> cst.Module:
    """Places an import beside the first of torch, or else above the first definition."""
    new = cst.SimpleStatementLine(cst.parse_module(code).body[0].body)  # type: ignore[arg-type]
    body = list(tree.body)
    preamble = m.SimpleStatementLine(
        [m.Expr(m.SimpleString()) | m.ImportFrom(m.Name("__future__"))]
    )
    start = next(index for index, line in enumerate(body) if not m.matches(line, preamble))
    texts = [tree.code_for_node(line.with_changes(leading_lines=[])) for line in body]
    torch_lines = (i for i, text in enumerate(texts) if re.match(r"(import|from) torch\b", text))
    index = next(torch_lines, None)
    if index is not None and "torch" in code:
        body.insert(index + 1, new)
    else:
        index = start if index is None else index
        blank = [line for line in body[index].leading_lines[:1] if line.comment is None]
        rest = body[index].leading_lines[len(blank) :]
        body[index : index + 1] = [
            new.with_changes(leading_lines=blank),
            body[index].with_changes(leading_lines=rest),
        ]
    return tree.with_changes(body=body)
