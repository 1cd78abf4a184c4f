"""Gives the places in a record their cells, while the code that they refer to is at hand."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

from profine_ls.records.base import Location, Model
from profine_ls.records.reasons import Reason
from profine_ls.source.notebooks.notebook import Notebook
from profine_ls.source.text import SourceFile

T = TypeVar("T")


def reason_with_cell(
    reason: Reason, source: SourceFile, sources: Mapping[str, SourceFile]
) -> Reason:
    """Add the cell to a reason's `line`, which is in `source` unless the reason names a file."""
    data = with_cells(reason.data, sources)
    file, line = sources.get(str(data["file"])) if "file" in data else source, data.get("line")
    if file and isinstance(line, int) and (place := file.cell_line(line)):
        data = {**data, "cell": place.cell, "cell_line": place.line}
    return reason if data == reason.data else Reason(code=reason.code, data=data)


def with_cells(value: T, sources: Mapping[str, SourceFile]) -> T:
    """Add notebook cells to the locations in a record, also to those that its sentences name."""
    notebooks = {path: file for path, file in sources.items() if isinstance(file, Notebook)}
    if not notebooks:
        return value
    named = re.compile(rf"(?<![\w./:-])({'|'.join(map(re.escape, notebooks))}):(\d+)")

    def placed(part: Any) -> Any:
        if isinstance(part, Model):
            fields = {name: placed(inner) for name, inner in part}
            if isinstance(part, Location) and part.file in notebooks and part.cell is None:
                fields |= dict(Location.at(notebooks[part.file], part.line))
            return part.model_copy(update=fields)
        if type(part) is str:
            return named.sub(lambda found: notebooks[found[1]].place(int(found[2])), part)
        if type(part) is list:
            return list(map(placed, part))
        if type(part) is dict:
            return {key: placed(inner) for key, inner in part.items()}
        return part

    result: T = placed(value)
    return result
