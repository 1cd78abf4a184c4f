"""Reads a notebook's JSON, and splices new code into it so that every other byte stays the same."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from profine_ls.errors import ProfineError

_FORMAT = 4
_PUNCTUATION = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class Cell(NamedTuple):
    text: str  # This is empty unless the cell holds Python.
    is_python: bool


class Contents(NamedTuple):
    cells: tuple[Cell, ...]
    kernel: str | None


def read_document(path: str, document: str) -> Contents:
    """Read the cells and the kernel. Like Jupyter, accept notebooks that break the schema."""
    try:
        notebook = json.loads(document)
    except (ValueError, RecursionError) as error:
        raise ProfineError(f"The notebook is broken: {_fault_in(document, error)}.", path) from None
    match notebook:
        case {"nbformat": int(version)} if version != _FORMAT:
            message = f"The notebook has format {version}, and Profine reads format {_FORMAT}."
            raise ProfineError(f"{message} Save it with a current Jupyter.", path)
        case {"cells": list(cells)}:
            kernel = _text_at(notebook, "metadata", "kernelspec", "name")
            language = (
                _text_at(notebook, "metadata", "kernelspec", "language")
                or _text_at(notebook, "metadata", "language_info", "name")
                or "python"
            )
            numbered = enumerate(cells, 1)
            return Contents(tuple(_cell(path, *each, language) for each in numbered), kernel)
    raise ProfineError("The notebook is broken: it has no list of cells.", path)


def new_document(cells: Sequence[Cell]) -> str:
    """Return the JSON of a notebook that has this code in the same cells, and nothing else."""
    code: dict[str, object] = {"cell_type": "code", "execution_count": None, "outputs": []}
    entries: list[dict[str, object]] = [
        {**code, "metadata": {}, "source": cell.text.splitlines(keepends=True)}
        if cell.is_python
        else {"cell_type": "raw", "metadata": {}, "source": []}
        for cell in cells
    ]
    notebook = {"cells": entries, "metadata": {}, "nbformat": _FORMAT, "nbformat_minor": 4}
    return json.dumps(notebook, indent=1) + "\n"


def with_cell_texts(document: str, texts: Mapping[int, str]) -> str:
    """Return the JSON with new sources for some cells, which `texts` gives by cell number."""
    cells = _member(document, document.index("{"), "cells")
    for number, cell in reversed(list(enumerate(_children(document, cells.start), 1))):
        if number in texts:
            old = _member(document, cell.start, "source")
            new = _written_like(document[old.start : old.end], texts[number], document.isascii())
            document = document[: old.start] + new + document[old.end :]
    return document


def _fault_in(document: str, error: Exception) -> str:
    if not document.strip():
        return "the file is empty"
    if re.search(r"^<{7} ", document, re.MULTILINE):
        return "it has an unresolved merge conflict"
    if document.startswith("version https://git-lfs"):
        return "it is a Git LFS pointer, whose contents have not been pulled"
    return f"it is not valid JSON ({error})"


def _cell(path: str, number: int, cell: object, language: str) -> Cell:
    language = _text_at(cell, "metadata", "vscode", "languageId") or language
    match cell:
        case {
            "cell_type": "code" | "markdown" | "raw" as kind,
            "source": str(source) | list(source),
        }:
            if all(isinstance(line, str) for line in source):
                is_python = kind == "code" and "python" in language.lower()
                return Cell("".join(source) if is_python else "", is_python)
    raise ProfineError(
        f"The notebook is broken: cell {number} lacks a known type or its text.", path
    )


def _text_at(value: object, *keys: str) -> str | None:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else None


class _Value(NamedTuple):
    value: Any
    start: int
    end: int


def _children(document: str, start: int) -> Iterator[_Value]:
    """Yield the items of the valid array or object at `start`. Keys and values alternate."""
    end = start + 1
    while True:
        gap = _PUNCTUATION.match(document, end)
        assert gap is not None
        if document[gap.end()] in "]}":
            return
        value, end = _DECODER.raw_decode(document, gap.end())
        yield _Value(value, gap.end(), end)


def _member(document: str, start: int, name: str) -> _Value:
    children = _children(document, start)
    return {key.value: next(children) for key in children}[name]


def _written_like(old: str, text: str, only_ascii: bool) -> str:
    """Encode `text` as a string or a list like the old value, with its spacing and escapes."""
    items = list(_children(old, 0)) if old.startswith("[") else []
    if not items:
        return json.dumps(text, ensure_ascii=only_ascii)
    opening, closing = old[: items[0].start], old[items[-1].end :]
    separator = old[items[0].end : items[1].start] if items[1:] else f",{opening[1:]}"
    known = {item.value: old[item.start : item.end] for item in items}
    lines = text.splitlines(keepends=True)
    written = (known.get(line) or json.dumps(line, ensure_ascii=only_ascii) for line in lines)
    return opening + separator.join(written) + closing if lines else "[]"
