"""Asks for one edit, and for repairs of it, a bounded number of times."""

from collections.abc import Iterator
from dataclasses import dataclass

from profine_ls.assist.assistant import Assistant, Question
from profine_ls.assist.briefing import Briefing
from profine_ls.assist.sharing import shareable, why_withheld
from profine_ls.assist.tasks import Task
from profine_ls.context import LlmRewrite
from profine_ls.llm import effects
from profine_ls.llm.answers import Rewrite
from profine_ls.llm.excerpts import Excerpts
from profine_ls.llm.faults import LlmFault
from profine_ls.llm.replacements import Refused, apply_replacements
from profine_ls.records.llm import Attempt, LlmEdit
from profine_ls.records.reasons import Reason, because
from profine_ls.report.reasons import sentence
from profine_ls.source.edits import unified_diff
from profine_ls.source.project import Files

_UNJUDGED = sentence(because("not_judged"))
_OWN_PACKAGES = ("profine", "profine_ls")


@dataclass(frozen=True)
class _Failure:
    answer: Rewrite
    cause: Reason

    @property
    def reason(self) -> str:
        return sentence(self.cause)


class Author:
    def __init__(self, assistant: Assistant, task: Task, briefing: Briefing) -> None:
        self._assistant, self._task, self._briefing = assistant, task, briefing
        self._failures: list[_Failure] = []
        self.attempts: list[Attempt] = []
        self._ending: Reason | None = None
        self._answer = Rewrite(summary="", replacements=[])

    @property
    def reason(self) -> Reason:
        """Return why there is no edit, once the proposals have run out."""
        failure = self._failures[-1].cause if self._failures else None
        if failure and self._ending:
            return because("then", first=failure, second=self._ending)
        return failure or self._ending or because("not_judged")

    def proposals(self) -> Iterator[LlmRewrite]:
        """Yield an edit and then its repairs. Call `failed` before asking for the next one."""
        for _ in range(1 + self._assistant.settings.repairs):
            try:
                root = self._assistant.context.project.root
                if withheld := why_withheld(root, self._task.places[0].file):
                    self._ending = because("message", text=withheld)
                    return
                self._answer, grounding = self._assistant.ask(self._question(), Rewrite)
            except LlmFault as fault:
                self._ending = because("llm_fault", fault=fault)
                return
            summary = grounding.text(self._answer.summary)
            if not self._answer.replacements:
                self._ending = because("llm_declined", quote=f': "{summary}"' if summary else "")
                return
            try:
                proposal = self._proposal(summary, grounding.shown)
            except Refused as refusal:
                self.attempts.append(Attempt(rule=self._task.rule, diff="", failure=None))
                self.failed(because("llm_edit_refused", refusal=refusal))
                continue
            self.attempts.append(
                Attempt(rule=self._task.rule, diff=proposal.diff, failure=_UNJUDGED)
            )
            yield proposal

    def kept(self) -> None:
        self.attempts[-1] = self.attempts[-1].model_copy(update={"failure": None})

    def failed(self, reason: Reason) -> None:
        """Record why the last edit failed, which the model is told in the next request."""
        self._failures.append(_Failure(self._answer, reason))
        self.attempts[-1] = self.attempts[-1].model_copy(update={"failure": sentence(reason)})

    def _question(self) -> Question:
        task, briefing = self._task, self._briefing
        costs = [] if task.entry else [briefing.cost_at(task.places[0])]
        files = briefing.files_by_cost(*(place.file for place in task.places))
        allowed = shareable(self._assistant.context.project.root, files)
        values = {
            "task": task,
            "findings": [found for found in task.findings if found.file in allowed],
            "evidence": briefing.told(*costs),
            "failures": self._failures,
        }
        return Question(
            "edit",
            f"{'repair' if self._failures else 'write'} {task.rule.removeprefix('llm:')}",
            files,
            [*task.places, *briefing.hot_lines],
            needs_first_place=True,
            values=values,
        )

    def _proposal(self, summary: str, shown: Excerpts) -> LlmRewrite:
        edited = apply_replacements(self._answer.replacements, shown)
        originals: Files = {path: shown.files[path] for path in edited}
        diff = unified_diff(originals, edited)
        for earlier in self.attempts:
            if earlier.diff == diff:
                raise Refused(f"it repeats an edit that failed ({earlier.failure})")
        imports = effects.new_imports(originals, edited)
        dropped = effects.dropped_calls(originals, edited)
        if any(name.partition(".")[0] in _OWN_PACKAGES for name in imports):
            raise Refused("it imports Profine")
        # Doing less is the easiest way to be faster, so only a catalog entry may ask for it.
        if dropped and self._task.entry is None:
            raise Refused(f"it drops a call of {dropped[0]}")
        written = LlmEdit(
            model=self._assistant.model, summary=summary, new_imports=imports, dropped_calls=dropped
        )
        task = self._task
        return LlmRewrite(task.rule, task.title, task.edit_class, written, originals, edited, diff)
