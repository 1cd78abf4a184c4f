"""What an LLM was asked, and what was kept of its answers. None of it is a measurement."""

from typing import Literal

from profine_ls.records.base import Location, Model, Record, ScriptRecord
from profine_ls.records.profile import LineCost

PartKind = Literal[
    "training_loop", "model", "optimizer", "loader", "precision", "distributed", "compilation"
]


class LlmRequest(Model):
    """All that leaves the machine, apart from the key."""

    purpose: str
    provider: str
    url: str
    model: str
    system: str
    prompt: str
    reply_schema: dict[str, object]
    files: list[str]  # whose code the prompt holds
    estimated_tokens: int


class Exchange(Record):
    request: LlmRequest
    reply: str


class LlmUse(Model):
    provider: str
    model: str
    requests: int = 0
    cached_replies: int = 0
    # As the provider counted them. None if it did not say.
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    dropped_claims: int = 0
    faults: list[str] = []


class LlmPart(Location):
    kind: PartKind
    name: str


class LlmNote(Location):
    text: str


class Explanation(Model):
    summary: str
    notes: list[LlmNote]


class LineExplanation(ScriptRecord):
    run_id: str
    cost: LineCost  # measured, at the line's number today
    reason: str  # Profine's own
    llm_explanation: Explanation | None  # None after a fault
    llm: LlmUse


class HotSpot(Location):
    """Costly code that no rule covers, by its costliest line."""

    share: float
    cost_ms: float


class LlmEdit(Model):
    model: str
    summary: str  # in the model's words
    new_imports: list[str]
    dropped_calls: list[str]  # that save, log or print
    written: list[Location] = []  # its statements, in the edited code


class Attempt(Model):
    rule: str
    diff: str  # empty if the answer gave no usable edit
    failure: str | None
