"""Defines the shapes of replies. Strict schemas allow no optional field, and no bounds."""

import re
from typing import TypeVar

from pydantic import ConfigDict, ValidationError

from profine_ls.llm.faults import LlmFault
from profine_ls.records.base import Model, describe_invalid
from profine_ls.records.llm import PartKind

# A server that does not enforce the schema may let the model think aloud, or fence its JSON.
_WRAPPING = re.compile(r"\A\s*(<think>.*?</think>)?\s*(```(json)?)?|```\s*\Z", re.DOTALL)


class Answer(Model):
    model_config = ConfigDict(extra="forbid")


class Part(Answer):
    kind: PartKind
    name: str
    file: str
    line: int


class Parts(Answer):
    parts: list[Part]


class LineRemark(Answer):
    file: str
    line: int
    text: str


class Reading(Answer):
    summary: str
    notes: list[LineRemark]


class Placing(Answer):
    rule: str
    reason: str
    against_preferences: bool


class Ranking(Answer):
    ranking: list[Placing]


class Replacement(Answer):
    file: str
    line: int
    old: str
    new: str


class Candidate(Answer):
    summary: str
    replacements: list[Replacement]  # The model declines by leaving this empty.


class Candidates(Answer):
    candidates: list[Candidate]


AnswerT = TypeVar("AnswerT", bound=Answer)


def parse_answer(kind: type[AnswerT], reply: str) -> AnswerT:
    try:
        return kind.model_validate_json(_WRAPPING.sub("", reply))
    except ValidationError as error:
        problem = describe_invalid(error)[:200]
        raise LlmFault(f"the reply is not the JSON that was asked for ({problem})") from None
