"""Names a line of the project, in records and in the ranges of a trace."""

from dataclasses import dataclass
from functools import cache
from urllib.parse import quote


@dataclass(frozen=True)
class Place:
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@cache
def escaped(name: str) -> str:
    """Escape a range's name. Torch drops one that is not ASCII, and writes quotes unescaped."""
    return quote(name, safe="/ []()*+,=@", errors="replace")
