"""Asks an LLM for the parts of a script that `read` did not find by itself."""

import contextlib
import re
from typing import get_args

from profine_ls.assist.assistant import Assistant, Question
from profine_ls.assist.briefing import Briefing
from profine_ls.llm.answers import Part, Parts
from profine_ls.llm.excerpts import Excerpts
from profine_ls.llm.faults import LlmFault
from profine_ls.records.analysis import ArchitectureRecord
from profine_ls.records.llm import LlmPart, PartKind


def completed(
    assistant: Assistant, record: ArchitectureRecord, briefing: Briefing
) -> ArchitectureRecord:
    known = [
        *(("training_loop", loop) for loop in record.training_loops),
        *((kind, part) for kind, parts in record.components.items() for part in parts),
    ]
    question = Question(
        "read",
        "read the script",
        {**briefing.files_by_cost(), **briefing.files},
        [*briefing.hot_lines, *record.training_loops],
        values={"known": known, "kinds": get_args(PartKind)},
    )
    parts, seen = [], {(kind, place.file, place.line) for kind, place in known}
    with contextlib.suppress(LlmFault):
        answer, grounding = assistant.ask(question, Parts)
        for part in answer.parts:
            key = (part.kind, part.file, part.line)
            if key not in seen and grounding.keeps(_is_there(part, grounding.shown)):
                seen.add(key)
                name = "" if part.kind == "training_loop" else part.name
                parts.append(LlmPart(kind=part.kind, name=name, file=part.file, line=part.line))
    return record.model_copy(update={"llm_parts": parts, "llm": assistant.use})


def _is_there(part: Part, shown: Excerpts) -> bool:
    if not shown.shows(part.file, part.line):
        return False
    code = shown.files[part.file].line(part.line).partition("#")[0]
    if part.kind == "training_loop":
        return re.match(r"\s*(for|while)\b", code) is not None
    is_name = all(word.isidentifier() for word in part.name.split("."))
    return is_name and part.name.rpartition(".")[2] in re.findall(r"\w+", code)
