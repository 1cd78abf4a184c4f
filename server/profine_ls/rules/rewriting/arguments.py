"""Adds and removes arguments in the layout that a call already has."""

import libcst as cst


def with_arguments(call: cst.Call, code: str) -> cst.Call:
    for new in cst.ensure_type(cst.parse_expression(f"f({code})"), cst.Call).args:
        call = _appended(call, new.with_changes(comma=cst.MaybeSentinel.DEFAULT))
    return call


def without_argument(call: cst.Call, index: int) -> cst.Call:
    arguments = list(call.args)
    removed = arguments.pop(index)
    if not arguments:
        return call.with_changes(args=[], whitespace_before_args=cst.SimpleWhitespace(""))
    if index == len(arguments):
        closing = {"comma": removed.comma, "whitespace_after_arg": removed.whitespace_after_arg}
        arguments[-1] = arguments[-1].with_changes(**closing)
    return call.with_changes(args=arguments)


def one_argument_a_line(call: cst.Call, indent: str) -> cst.Call:
    def line_break(margin: str) -> cst.ParenthesizedWhitespace:
        return cst.ParenthesizedWhitespace(indent=True, last_line=cst.SimpleWhitespace(margin))

    margins = [indent] * (len(call.args) - 1) + [""]
    arguments = [
        given.with_changes(comma=cst.Comma(whitespace_after=line_break(margin)))
        for given, margin in zip(call.args, margins, strict=True)
    ]
    return call.with_changes(args=arguments, whitespace_before_args=line_break(indent))


def _appended(call: cst.Call, new: cst.Arg) -> cst.Call:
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
