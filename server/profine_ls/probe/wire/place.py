"""A line of the project."""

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
    """For a range's name. Torch drops one that is not ASCII, and writes quotes unescaped."""
    return quote(name, safe="/ []()*+,=@", errors="replace")
