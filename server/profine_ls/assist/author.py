"""Asks for several drafts of one edit, and for repairs of them, a bounded number of times."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from profine_ls.assist.assistant import Assistant, Question
from profine_ls.assist.briefing import Briefing
from profine_ls.assist.sharing import shareable, why_withheld
from profine_ls.assist.tasks import Task
from profine_ls.context import LlmRewrite
from profine_ls.llm import effects
from profine_ls.llm.answers import Candidate, Candidates
from profine_ls.llm.excerpts import Excerpts
from profine_ls.llm.faults import LlmFault
from profine_ls.llm.grounding import Grounding
from profine_ls.llm.replacements import Refused, apply_replacements
from profine_ls.records.llm import Attempt, LlmEdit
from profine_ls.records.reasons import Reason, because
from profine_ls.report.reasons import sentence
from profine_ls.source.project import Files

_OWN_PACKAGES = ("profine", "profine_ls")


@dataclass
class Draft:
    answer: Candidate
    shown: Excerpts
    rewrite: LlmRewrite | None = None  # It is None if the answer was refused.
    failure: Reason | None = None
    is_kept: bool = False
    answered_at: float = 0.0
    feedback_s: float | None = None

    @property
    def outcome(self) -> str:
        return sentence(self.failure or because("not_judged"))


class Author:
    def __init__(self, assistant: Assistant, task: Task, briefing: Briefing) -> None:
        self.task, self.drafts = task, list[Draft]()
        self._assistant, self._briefing = assistant, briefing
        self._requests_left = 1 + assistant.settings.repairs
        self._asked: Future[tuple[Candidates, Grounding]] | None = None
        self._ending: Reason | None = None
        self._answered_at = 0.0

    @property
    def attempts(self) -> list[Attempt]:
        return [
            Attempt(
                rule=self.task.rule,
                diff=draft.rewrite.diff if draft.rewrite else "",
                failure=None if draft.is_kept else draft.outcome,
                feedback_s=draft.feedback_s,
            )
            for draft in self.drafts
        ]

    @property
    def reason(self) -> Reason:
        """Return why there is no edit, once the drafts have run out."""
        failure = self.drafts[-1].failure if self.drafts else None
        if failure and self._ending:
            return because("then", first=failure, second=self._ending)
        return failure or self._ending or because("not_judged")

    @property
    def can_go_on(self) -> bool:
        return self._asked is not None or (self._requests_left > 0 and self._ending is None)

    @property
    def is_writing(self) -> bool:
        return self._asked is not None and not self._asked.done()

    @property
    def has_answer(self) -> bool:
        return self._asked is not None and self._asked.done()

    def stop(self) -> None:
        self._requests_left = 0

    def ask(self) -> None:
        """Send the next request, unless one is under way. It tells what became of each draft."""
        if self._asked is not None or not self.can_go_on:
            return
        self._requests_left -= 1
        try:
            root = self._assistant.context.project.root
            if withheld := why_withheld(root, self.task.places[0].file):
                self._ending = because("message", text=withheld)
            else:
                self._asked = self._assistant.ask_soon(self._question(), Candidates)
                self._asked.add_done_callback(self._note_the_time)
        except LlmFault as fault:
            self._ending = because("llm_fault", fault=fault)

    def next_drafts(self) -> list[Draft]:
        """Wait for an answer, and return those of its drafts that can be run."""
        self.ask()
        asked, self._asked = self._asked, None
        if asked is None:
            return []
        try:
            answer, grounding = self._assistant.answer_to(asked)
        except LlmFault as fault:
            self._ending = because("llm_fault", fault=fault)
            return []
        offered = [each for each in answer.candidates if each.replacements]
        if not offered:
            summary = grounding.text(" ".join(each.summary for each in answer.candidates))
            self._ending = because("llm_declined", quote=f': "{summary}"' if summary else "")
        drafts = [self._draft(each, grounding) for each in offered[: self.task.candidates]]
        return [draft for draft in drafts if draft.rewrite]

    def smaller(self, draft: Draft) -> Iterator[Draft]:
        """Yield the draft without each of its replacements in turn."""
        replacements = draft.answer.replacements
        assert draft.rewrite is not None
        for left_out in replacements if len(replacements) > 1 else ():
            others = [each for each in replacements if each is not left_out]
            answer = draft.answer.model_copy(update={"replacements": others})
            try:
                rewrite = self._rewrite(answer, draft.rewrite.llm.summary, draft.shown, [])
            except Refused:
                continue
            yield Draft(answer, draft.shown, rewrite)

    def _note_the_time(self, _: object) -> None:
        self._answered_at = time.monotonic()

    def _draft(self, answer: Candidate, grounding: Grounding) -> Draft:
        draft = Draft(answer, grounding.shown, answered_at=self._answered_at)
        try:
            summary = grounding.text(answer.summary)
            draft.rewrite = self._rewrite(answer, summary, draft.shown, self.drafts)
        except Refused as refusal:
            draft.failure = because("llm_edit_refused", refusal=refusal)
        self.drafts.append(draft)
        return draft

    def _question(self) -> Question:
        task, briefing = self.task, self._briefing
        files = briefing.files_by_cost(*(place.file for place in (*task.places, *task.related)))
        allowed = shareable(self._assistant.context.project.root, files)
        is_aimed = bool(task.costs or task.outside)
        values = {
            "task": task,
            "findings": [found for found in task.findings if found.file in allowed],
            "evidence": briefing.told_about(task.costs, task.outside)
            if is_aimed
            else briefing.told(),
            "drafts": list(self.drafts),
        }
        return Question(
            "edit",
            f"{'repair' if self.drafts else 'write'} {task.rule.removeprefix('llm:')}",
            files,
            [*task.places, *task.related, *(() if is_aimed else briefing.hot_lines)],
            needs_first_place=True,
            shows_only_places=is_aimed,
            values=values,
        )

    def _rewrite(
        self, answer: Candidate, summary: str, shown: Excerpts, earlier: Sequence[Draft]
    ) -> LlmRewrite:
        edited = apply_replacements(answer.replacements, shown)
        originals: Files = {path: shown.files[path] for path in edited}
        for draft in earlier:
            if draft.rewrite and draft.rewrite.edited == edited:
                raise Refused(f"it repeats an earlier edit ({draft.outcome})")
        imports = effects.new_imports(originals, edited)
        dropped = effects.dropped_calls(originals, edited)
        if any(name.partition(".")[0] in _OWN_PACKAGES for name in imports):
            raise Refused("it imports Profine")
        # Doing less is the easiest way to be faster, so only a catalog entry may ask for it.
        if dropped and self.task.entry is None:
            raise Refused(f"it drops a call of {dropped[0]}")
        written = LlmEdit(
            model=self._assistant.model, summary=summary, new_imports=imports, dropped_calls=dropped
        )
        task = self.task
        return LlmRewrite(task.rule, task.title, task.edit_class, originals, edited, written)
