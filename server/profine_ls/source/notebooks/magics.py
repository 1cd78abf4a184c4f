"""Translates a cell's IPython syntax into Python, line for line."""

import re
from functools import lru_cache
from typing import NamedTuple

from profine_ls.source.text import split_lines

# These only watch the code in their cell, which then runs once.
_AROUND_PYTHON = ("%%time", "%%timeit", "%%capture", "%%prun")
# Later cells depend on these, and they need neither a shell nor the network.
_CARRIED_OUT = re.compile(r"(%cd|%env|%set_env|%%writefile|%%file)\s|%run\s+(-i\s+)?\S+\.py\b")

_STRING_OR_BRACKET = re.compile(
    r"""(\"\"\"|''')(?:\\.|[^\\])*?(?:\1|\Z)|(["'])(?:\\.|[^\\\r\n])*?\2"""
    r"|#[^\r\n]*|\\\r?\n|(?P<open>[(\[{])|(?P<close>[)\]}])|(?P<end>\r\n?|\n)",
    re.DOTALL,
)
_STRING = r"""\"(?!"")(?:\\.|[^"\\])*"|'(?!'')(?:\\.|[^'\\])*'"""
# Any target may take a command's output, and any expression may be asked about.
_MAGIC = re.compile(
    rf"""(?P<before>[ \t]*(?P<target>[\w(\[*](?:[^=#'"!%]|{_STRING})*= *(?=[!%]))?)"""
    rf"""(?P<command>(?:!|%+ ?[A-Za-z]|\?).*|[\w*](?:[^#'"?]|{_STRING})*\?{{1,2}}[ \t]*$)"""
)
_TIMED = re.compile(r"%time +(?=\S)")
# Alone in their cell, magics need no percent sign.
_AUTOMAGIC = re.compile(
    r"(?:ls|pwd|(?:pip|conda|mamba|uv|cd|ls|cat|cp|mv|rm|mkdir|env|run|matplotlib|load_ext)"
    r" +(?!(?:if|in|is|and|or|not)\b)(?:[\w~./]|-+[a-z]).*)\s*"
)


class Magic(NamedTuple):
    line: int  # This counts from 1 within the cell.
    before: str  # This holds the indentation and any assignment target.
    command: str
    body: str = ""  # Only a cell magic whose cell is not Python has a body.

    @property
    def is_carried_out(self) -> bool:
        return _CARRIED_OUT.match(self.command) is not None

    @property
    def is_skipped(self) -> bool:
        is_around_python = self.command.split()[0] in ("%time", *_AROUND_PYTHON)
        return not (is_around_python or self.is_carried_out)


class Translation(NamedTuple):
    lines: tuple[str, ...]
    magics: tuple[Magic, ...]


@lru_cache(maxsize=4096)
def translate(text: str) -> Translation:
    """Replace each magic in a cell with Python that does nothing. `text` ends with a newline."""
    lines, magics, index = _dedented(split_lines(text)), list[Magic](), 0
    # A cell magic may follow comments, as in Colab's forms, and one that only watches its cell.
    while (first := _first_code(lines, index)) is not None and lines[first].startswith("%%"):
        opening, body = lines[first].strip(), lines[first + 1 :]
        is_python, index = opening.split()[0] in _AROUND_PYTHON, first + 1
        magics.append(Magic(index, "", opening, "" if is_python else "".join(body)))
        lines[first:] = [
            f"{opening!r}\n",
            *(_dedented(body) if is_python else map(_commented, body)),
        ]
    if not index and first is not None and _AUTOMAGIC.fullmatch(text.strip()):
        lines[first] = f"%{text.strip()}\n"

    original, offset = "".join(lines), sum(map(len, lines[:index]))
    while index < len(lines):
        line = lines[index]
        found = _MAGIC.match(line.rstrip("\r\n"))
        if found and (timed := _TIMED.match(found["command"])):
            magics.append(Magic(index + 1, found["before"], "%time"))
            lines[index] = found["before"] + line[len(found["before"]) + timed.end() :]
            found = _MAGIC.match(lines[index].rstrip("\r\n"))
        own = [line, *_continued(lines, index)[1:]] if found else _statement_at(original, offset)
        if found:
            command = "".join([lines[index], *own[1:]])[found.start("command") :].rstrip()
            magics.append(Magic(index + 1, found["before"], command))
            value = "[]" if found["target"] else repr(command)
            lines[index : index + len(own)] = [
                f"{found['before']}{value}\n",
                *["#\n"] * len(own[1:]),
            ]
        index, offset = index + len(own), offset + sum(map(len, own))
    return Translation(tuple(lines), tuple(magics))


def _first_code(lines: list[str], start: int) -> int | None:
    indices = range(start, len(lines))
    return next((index for index in indices if lines[index].strip()[:1] not in ("", "#")), None)


def _commented(line: str) -> str:
    return f"# {line}"


def _dedented(lines: list[str]) -> list[str]:
    """Take the first line's indentation off every line, as IPython does."""
    first = "" if (index := _first_code(lines, 0)) is None else lines[index]
    margin = first[: len(first) - len(first.lstrip(" \t"))]
    return [line.removeprefix(margin) for line in lines]


def _continued(lines: list[str], index: int) -> list[str]:
    last = index
    while last + 1 < len(lines) and lines[last].rstrip("\r\n").endswith("\\"):
        last += 1
    return lines[index : last + 1]


def _statement_at(text: str, offset: int) -> list[str]:
    """Return a statement's lines. Inside its strings and brackets, `%` and `!` start no magic."""
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text, offset):
        if token["open"]:
            depth += 1
        elif token["close"]:
            depth -= 1
        elif token["end"] and depth <= 0:
            return split_lines(text[offset : token.end()])
    return split_lines(text[offset:])
