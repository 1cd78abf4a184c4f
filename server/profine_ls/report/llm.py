"""An LLM's part in a result, for every front end. Its words are always marked as its own."""

import json
from collections.abc import Iterator

from profine_ls.records.llm import Explanation, LineExplanation, LlmEdit, LlmRequest, LlmUse
from profine_ls.report import sentences
from profine_ls.report.markdown import escape
from profine_ls.report.sentences import counted


def usage(use: LlmUse) -> str:
    parts = [counted(use.requests, "answered request")]
    if use.requests:
        is_known = use.input_tokens is not None and use.output_tokens is not None
        tokens = f"{use.input_tokens or 0:,} tokens in and {use.output_tokens or 0:,} out"
        parts.append(tokens if is_known else "tokens not reported")
    extras = {
        f"{use.cached_replies} from the cache": use.cached_replies,
        f"{counted(use.dropped_claims, 'unfounded claim')} dropped": use.dropped_claims,
        counted(len(use.faults), "fault"): use.faults,
    }
    parts += [text for text, is_any in extras.items() if is_any]
    return f"LLM ({' '.join(filter(None, [use.provider, use.model]))}): {', '.join(parts)}."


def attribution(use: LlmUse) -> str:
    return f"Written by {use.model}, and not checked by a run"


def explanation_lines(explanation: Explanation) -> list[str]:
    lines = [explanation.summary, *(f"{note}: {note.text}" for note in explanation.notes)]
    return list(filter(None, lines)) or ["Nothing that it said could be kept."]


def measured(record: LineExplanation) -> str:
    cost = record.cost
    return f"{cost}: {sentences.cost(cost.cost_ms, cost.share)}. {record.reason}"


def line_explanation(record: LineExplanation) -> str:
    """Render a line's measured cost and the LLM's explanation as Markdown."""
    parts = [f"**Measured.** {escape(measured(record))}"]
    if record.llm_explanation:
        parts.append(f"**{escape(attribution(record.llm))}:**")
        parts += [f"> {escape(line)}" for line in explanation_lines(record.llm_explanation)]
    parts += [escape(f"The LLM did not answer: {fault}.") for fault in record.llm.faults]
    return "\n\n".join([*parts, escape(usage(record.llm))]) + "\n"


def edit_notes(edit: LlmEdit) -> Iterator[str]:
    yield (
        f'{edit.model} wrote it, and says: "{edit.summary}"'
        if edit.summary
        else f"{edit.model} wrote it."
    )
    if edit.new_imports:
        yield f"New imports: {', '.join(edit.new_imports)}."
    if edit.dropped_calls:
        yield f"It drops calls of {', '.join(edit.dropped_calls)}, which no run checks."


def request_summary(request: LlmRequest) -> str:
    code = f"code from {', '.join(request.files)}" if request.files else "no code"
    size = f"about {request.estimated_tokens:,} tokens, with {code}"
    return f"A request to {request.model} at {request.url}, to {request.purpose}: {size}."


def request_text(request: LlmRequest) -> str:
    """Return all that is sent to the LLM, as plain text."""
    parts = {
        "System prompt": request.system,
        "Prompt": request.prompt,
        "Schema of the reply": json.dumps(request.reply_schema),
    }
    return "".join(f"===== {label} =====\n{text}\n\n" for label, text in parts.items())
