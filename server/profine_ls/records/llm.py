"""What an LLM was asked, and what was kept of its answers. None of it is a measurement."""

from typing import Literal

from profine_ls.records.base import Location, Model, Record, ScriptRecord
from profine_ls.records.profile import LineCost

PartKind = Literal[
    "training_loop", "model", "optimizer", "loader", "precision", "distributed", "compilation"
]


class LlmRequest(Model):
    """A request holds all that leaves the machine, apart from the API key."""

    purpose: str
    provider: str
    url: str
    model: str
    system: str
    prompt: str
    reply_schema: dict[str, object]
    files: list[str]  # The prompt holds code from these files.
    estimated_tokens: int


class Exchange(Record):
    request: LlmRequest
    reply: str


class LlmUse(Model):
    provider: str
    model: str
    requests: int = 0
    cached_replies: int = 0
    # These are the provider's own counts, or None if it gave none.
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
    cost: LineCost  # This is the measured cost, at the line's current number.
    reason: str  # This is Profine's own explanation.
    llm_explanation: Explanation | None  # This is None if the request failed.
    llm: LlmUse


class HotSpot(Location):
    """A hot spot is costly code that no rule covers, located at its costliest line."""

    share: float
    cost_ms: float  # This is its time in a step.
    whole: Literal["step", "run"] = "step"  # With "run", it mostly runs outside the steps.


class LlmEdit(Model):
    model: str
    summary: str  # This is in the model's words.
    new_imports: list[str]
    dropped_calls: list[str]  # The edit drops these calls, which save, log or print.
    written: list[Location] = []  # These locate its statements in the edited code.


class Attempt(Model):
    rule: str
    diff: str  # This is empty if the answer gave no usable edit.
    failure: str | None
    feedback_s: float | None = None  # Shadow calls had judged it this long after the answer came.
