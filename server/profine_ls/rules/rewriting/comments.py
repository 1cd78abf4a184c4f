"""Keeps comments that would be lost with the code that they stood beside."""

from collections.abc import Iterable, Sequence

import libcst as cst
import libcst.matchers as m


def comments_in(node: cst.CSTNode) -> list[cst.Comment]:
    return [found for found in m.findall(node, m.Comment()) if isinstance(found, cst.Comment)]


def lost_comments(before: cst.CSTNode, after: cst.CSTNode) -> list[cst.Comment]:
    kept = {comment.value for comment in comments_in(after)}
    return [comment for comment in comments_in(before) if comment.value not in kept]


def as_lines(comments: Iterable[cst.Comment]) -> list[cst.EmptyLine]:
    return [cst.EmptyLine(comment=comment) for comment in comments]


def joined(first: Sequence[cst.EmptyLine], second: Sequence[cst.EmptyLine]) -> list[cst.EmptyLine]:
    if first and second and not any(line.comment for line in first) and not second[0].comment:
        return list(second)
    both_blank = first and second and first[-1].comment is None and second[0].comment is None
    return [*first, *second[1 if both_blank else 0 :]]
