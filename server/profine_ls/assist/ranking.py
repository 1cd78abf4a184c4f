"""Asks an LLM to rank the suggestions by return on effort and by the user's preferences."""

from collections.abc import Sequence

from profine_ls.assist.assistant import Assistant, Question
from profine_ls.assist.briefing import Briefing
from profine_ls.llm.answers import Ranking
from profine_ls.llm.faults import LlmFault
from profine_ls.records.analysis import Suggestion
from profine_ls.report import sentences


def reranked(
    assistant: Assistant, suggestions: Sequence[Suggestion], briefing: Briefing
) -> list[Suggestion]:
    """Return the same suggestions in the model's order. Those without effect stay last."""
    usable = {found.rule: found for found in suggestions if not found.no_effect}
    if not usable:
        return list(suggestions)
    places = [found.findings[0] for found in usable.values()]
    values = {"evidence": briefing.told(), "suggestions": usable.values(), "cost": sentences.cost}
    question = Question(
        "suggest",
        "rank the suggestions",
        briefing.files_by_cost(*(place.file for place in places)),
        [*briefing.hot_lines, *places],
        values=values,
    )
    try:
        answer, grounding = assistant.ask(question, Ranking)
    except LlmFault:
        return list(suggestions)
    placed: dict[str, Suggestion] = {}
    for placing in answer.ranking:
        if placing.rule not in placed and grounding.keeps(placing.rule in usable):
            opinion = {
                "llm_reason": grounding.text(placing.reason) or None,
                "against_prefs": placing.against_preferences and bool(assistant.settings.prefs),
            }
            placed[placing.rule] = usable[placing.rule].model_copy(update=opinion)
    if not placed:
        return list(suggestions)
    ordered = [*placed.values(), *(found for found in suggestions if found.rule not in placed)]
    ordered.sort(key=lambda found: (found.no_effect is not None, found.against_prefs))
    return [
        found.model_copy(update={"rank": rank, "rank_by_cost": found.rank})
        for rank, found in enumerate(ordered, 1)
    ]
