"""Walks the concrete tree, and makes each change where its node is met."""

import re
from typing import Any

import libcst as cst
from libcst.metadata import PositionProvider

from profine_ls.rules.base import Fix
from profine_ls.rules.rewriting import arguments
from profine_ls.rules.rewriting.blocks import BlockEdits, split_statements
from profine_ls.rules.rewriting.comments import as_lines, lost_comments
from profine_ls.rules.spelling import MAX_LINE_LENGTH
from profine_ls.source.text import Position, SourceFile, Span


class Rewriter(cst.CSTTransformer):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, source: SourceFile, fix: Fix, indent: str) -> None:
        self._source, self._indent = source, indent
        self._line_limit = max([MAX_LINE_LENGTH, *(len(line.rstrip()) for line in source.lines)])
        self._replacements = {source.span(node): code for node, code in fix.replacements.items()}
        self._keywords = {source.span(call): code for call, code in fix.new_keywords.items()}
        self._removed_keywords = set(map(source.span, fix.removed_keywords))
        self._unwrapped = set(map(source.span, fix.unwrapped_calls))
        self._renamed = {source.span(node): new for node, new in fix.renamed_attributes.items()}
        self._decorators = {source.span(f).start: code for f, code in fix.decorators.items()}
        self._blocks = BlockEdits(source, fix)
        self._starts: dict[cst.CSTNode, Position] = {}
        self._lost_comments: list[list[cst.Comment]] = [[]]  # Each open statement has one list.
        self._unmet_spans = {*self._replacements, *self._keywords, *self._unwrapped}
        self._unmet_spans |= {*self._removed_keywords, *self._renamed}
        self._unmet_starts = {*self._blocks.targets, *self._decorators}

    @property
    def missed_lines(self) -> list[int]:
        starts = self._unmet_starts | {span.start for span in self._unmet_spans}
        return sorted(start.line for start in starts)

    def on_visit(self, node: cst.CSTNode) -> bool:
        if isinstance(node, cst.BaseStatement):
            self._lost_comments.append([])
        return True

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        node = updated_node
        if isinstance(node, cst.BaseExpression):
            return self._expression(original_node, node)
        if isinstance(node, cst.BaseStatement):
            leading = [*updated_node.leading_lines, *as_lines(self._lost_comments.pop())]
            node = node.with_changes(leading_lines=leading)
        if isinstance(node, cst.SimpleStatementLine | cst.SimpleStatementSuite):
            return self._simple_statements(original_node, node)
        if isinstance(node, cst.BaseCompoundStatement):
            start = self._span(original_node).start
            if isinstance(node, cst.FunctionDef) and start in self._decorators:
                self._unmet_starts.discard(start)
                new = map(cst.parse_expression, self._decorators[start].splitlines())
                node = node.with_changes(decorators=[*node.decorators, *map(cst.Decorator, new)])
            self._starts[node] = start
        elif isinstance(node, cst.IndentedBlock | cst.Module):
            return self._block(node)
        return node

    def _span(self, node: cst.CSTNode) -> Span:
        """Return the node's span as `ast` gives it, which includes a tuple's own parentheses."""
        ends: tuple[cst.CSTNode, ...] = (node, node)
        if isinstance(node, cst.Tuple) and node.lpar:
            ends = (node.lpar[-1], node.rpar[0])
        first, last = (self.get_metadata(PositionProvider, end) for end in ends)
        return Span(*(Position(end.line, end.column) for end in (first.start, last.end)))

    def _expression(self, original: Any, node: Any) -> Any:
        span = self._span(original)
        self._unmet_spans.discard(span)
        if isinstance(node, cst.Call):
            for index in reversed(range(len(node.args))):
                if self._span(original.args[index].value) in self._removed_keywords:
                    node = self._noting_losses(node, arguments.without_argument(node, index))
            if span in self._keywords:
                node = self._with_keywords(node, span)
            if span in self._unwrapped:
                node = self._replaced(node, cst.ensure_type(node.func, cst.Attribute).value)
        if span in self._renamed:
            node = node.with_changes(attr=cst.Name(self._renamed[span]))
        if span in self._replacements:
            # Lines end as the file's do, once the node is part of it.
            code = re.sub(r"\r\n?", "\n", self._replacements[span])
            node = self._replaced(node, cst.parse_expression(code).visit(_KeepIndentation()))
        return node

    def _with_keywords(self, call: cst.Call, span: Span) -> cst.Call:
        code = self._keywords[span]
        call = arguments.with_arguments(call, code)
        is_long = span.end.column + len(code) + 2 > self._line_limit
        line = self._source.line(span.start.line)
        before = line[: span.start.column]
        is_alone = (
            not any(map(before.count, "([{"))
            and "(" not in line[span.end.column :].partition("#")[0]
        )
        if is_long and is_alone and span.start.line == span.end.line:
            return arguments.one_argument_a_line(call, self._indent)
        return call

    def _replaced(self, node: Any, new: Any) -> Any:
        is_tuple = isinstance(node, cst.Tuple)
        left, right = (node.lpar[:-1], node.rpar[1:]) if is_tuple else (node.lpar, node.rpar)
        new = new.with_changes(lpar=[*left, *new.lpar], rpar=[*new.rpar, *right])
        return self._noting_losses(node, new)

    def _noting_losses(self, before: cst.CSTNode, after: Any) -> Any:
        self._lost_comments[-1] += lost_comments(before, after)
        return after

    def _simple_statements(self, original: Any, node: Any) -> Any:
        """Give each statement a line of its own, if one of them is edited as a whole."""
        starts = [self._span(statement).start for statement in original.body]
        if self._blocks.targets.isdisjoint(starts):
            self._starts[node] = starts[0]
            return node
        lines = split_statements(node)
        self._starts.update(zip(lines, starts, strict=True))
        if isinstance(node, cst.SimpleStatementSuite):
            return self._block(cst.IndentedBlock(lines))
        return cst.FlattenSentinel(lines)

    def _block(self, block: Any) -> Any:
        starts = {self._starts.get(line) for line in block.body} & self._blocks.targets
        self._unmet_starts -= starts
        return self._blocks.applied(block, self._starts) if starts else block


class _KeepIndentation(cst.CSTTransformer):
    """This leaves continuation lines of new code alone, as they carry their whole indentation."""

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        if isinstance(updated_node, cst.ParenthesizedWhitespace | cst.EmptyLine):
            return updated_node.with_changes(indent=False)
        return updated_node
