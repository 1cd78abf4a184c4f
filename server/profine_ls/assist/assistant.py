"""Sends every LLM request: fits the prompt, masks it, offers it for review, and counts tokens."""

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import cached_property

from profine_ls.assist.replies import Replies
from profine_ls.assist.sharing import shareable
from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.llm import faults, prompts
from profine_ls.llm.answers import AnswerT, parse_answer
from profine_ls.llm.connection import Connection
from profine_ls.llm.endpoint import DEFAULTS, Endpoint, endpoint_of
from profine_ls.llm.excerpts import Excerpts
from profine_ls.llm.faults import LlmFault, Oversized, Unavailable
from profine_ls.llm.grounding import Grounding
from profine_ls.records.base import Location
from profine_ls.records.llm import LlmRequest, LlmUse
from profine_ls.settings.llm import LlmSettings
from profine_ls.source.project import Files

_SHRINKINGS = 2  # The code is halved this many times for a model with a small context.
_MODELS_NAMED = 5
_CANCEL_POLL_S, _HANGING_UP_S = 0.1, 2.0

Asked = Future[tuple[AnswerT, Grounding]]


@dataclass(frozen=True)
class Question:
    template: str
    purpose: str  # This completes the sentence "Asking the LLM to".
    files: Files  # The most important file comes first.
    places: Sequence[Location] = ()  # The code around these is chosen first.
    needs_first_place: bool = False
    shows_only_places: bool = False
    values: Mapping[str, object] = field(default_factory=dict)


class Assistant:
    """Asks the LLM the questions of one command, and records its use."""

    def __init__(self, context: Context, settings: LlmSettings) -> None:
        self.context, self.settings = context, settings
        defaults = DEFAULTS[settings.provider]
        self.model = settings.model or defaults.model
        self.outage: LlmFault | None = None  # Once this is set, nothing more is sent.
        self._prompt_tokens = settings.prompt_tokens or defaults.prompt_tokens
        self._reply_tokens = settings.reply_tokens or defaults.reply_tokens
        self._replies = Replies(context.store)
        # Each request adds its input and output counts.
        self._tokens: list[tuple[int | None, int | None]] = []
        self._groundings: list[Grounding] = []
        self._faults: list[str] = []
        self._cached = 0
        self._approved: list[LlmRequest] = []
        self._refused: list[LlmRequest] = []
        self._hang_up = threading.Event()
        self._senders: list[threading.Thread] = []

    @property
    def use(self) -> LlmUse:
        return LlmUse(
            provider=self.settings.provider,
            model=self.model,
            requests=len(self._tokens),
            cached_replies=self._cached,
            input_tokens=_total([sent for sent, _ in self._tokens]),
            output_tokens=_total([received for _, received in self._tokens]),
            dropped_claims=sum(grounding.dropped for grounding in self._groundings),
            faults=self._faults,
        )

    def check_settings(self) -> None:
        """Warn of a bad key or URL without sending anything, before a long command starts."""
        try:
            self._endpoint.require_key()
        except LlmFault as fault:
            self._note(fault, "The LLM will not be able to help")

    def ask(self, question: Question, kind: type[AnswerT]) -> tuple[AnswerT, Grounding]:
        """Return the answer and a checker for its claims. A fault is shown before it is raised."""
        if self.outage is not None:
            raise self.outage
        try:
            answer, shown = self._ask_within_the_context(question, kind)
        except LlmFault as fault:
            self._note(fault, f"The LLM did not help to {question.purpose}")
            raise
        self._groundings.append(Grounding(shown, self.context.catalog))
        return answer, self._groundings[-1]

    def ask_soon(self, question: Question, kind: type[AnswerT]) -> Asked[AnswerT]:
        """Have the user agree to a request now, and send it while other work goes on."""
        asked: Asked[AnswerT] = Future()

        def send() -> None:
            try:
                asked.set_result(self.ask(question, kind))
            except Exception as error:  # The thread that waits for the answer raises it.
                asked.set_exception(error)

        # A model on this machine would disturb the timing, so nothing goes on beside it.
        if self.settings.provider == "local" or not self._is_approved(question, kind):
            send()
        else:
            self._senders.append(threading.Thread(target=send, daemon=True))
            self._senders[-1].start()
        return asked

    def answer_to(self, asked: Asked[AnswerT]) -> tuple[AnswerT, Grounding]:
        if not asked.done():
            self.context.ui.progress(f"Waiting for {self.model}")
        while not wait([asked], _CANCEL_POLL_S).done:
            self.context.raise_if_cancelled()
        return asked.result()

    def hang_up(self) -> None:
        """End the requests that are under way, and with them a coding agent's processes."""
        self._hang_up.set()
        for sender in self._senders:
            sender.join(_HANGING_UP_S)

    def _is_approved(self, question: Question, kind: type[AnswerT]) -> bool:
        """Review a request in advance. Return False if `ask` should deal with it at once."""
        with contextlib.suppress(LlmFault):
            request, _ = next(self._requests(question, kind))
            if self.outage is None and self._cached_reply(request) is None:
                is_approved = self.context.ui.review_request(request)
                (self._approved if is_approved else self._refused).append(request)
                return is_approved
        return False

    def _cached_reply(self, request: LlmRequest) -> str | None:
        return self._replies.get(request) if self.settings.cache else None

    def _note(self, fault: LlmFault, consequence: str) -> None:
        self.outage = fault if isinstance(fault, Unavailable) else None
        self._faults.append(fault.message)
        self.context.ui.notice(f"{consequence}: {fault}.")

    @cached_property
    def _endpoint(self) -> Endpoint:
        return endpoint_of(self.settings)

    @property
    def _connection(self) -> Connection:
        cancel = self.context.cancel
        return Connection(
            self._endpoint,
            lambda: cancel.is_set() or self._hang_up.is_set(),
            self.context.ui.ask_editors_model,
        )

    def _ask_within_the_context(
        self, question: Question, kind: type[AnswerT]
    ) -> tuple[AnswerT, Excerpts]:
        for request, shown in self._requests(question, kind):
            with contextlib.suppress(Oversized):
                return self._answer(request, kind), shown
        raise Oversized

    def _requests(
        self, question: Question, kind: type[AnswerT]
    ) -> Iterator[tuple[LlmRequest, Excerpts]]:
        """Yield a question's request, and then smaller ones for a model with a small context."""
        self.model = self.model or only_model(self._connection.models())
        files = shareable(self.context.project.root, question.files)
        spare = self._prompt_tokens - self._request(question, kind, None).estimated_tokens
        room = spare * prompts.CHARACTERS_PER_TOKEN
        for shrinkings in range(_SHRINKINGS + 1):
            shown = Excerpts(
                files, question.places, room, self._endpoint.mask, question.shows_only_places
            )
            needed = question.places[:1] if question.needs_first_place else []
            if room < 0 or not all(shown.shows(place.file, place.line) for place in needed):
                problem = f"the request does not fit into {self._prompt_tokens:,} tokens"
                raise Oversized if shrinkings else faults.past_limit(problem, "prompt_tokens")
            yield self._request(question, kind, shown), shown
            if not (room := len(str(shown)) // 2):
                return

    def _request(
        self, question: Question, kind: type[AnswerT], shown: Excerpts | None
    ) -> LlmRequest:
        system = prompts.render("system")
        prompt = prompts.render(
            question.template, code=str(shown or ""), prefs=self.settings.prefs, **question.values
        )
        prompt = self._endpoint.mask(prompt.encode(errors="replace").decode())
        return LlmRequest(
            purpose=question.purpose,
            provider=self.settings.provider,
            url=self._endpoint.url,
            model=self.model,
            system=system,
            prompt=prompt,
            reply_schema=kind.model_json_schema(),
            files=shown.paths if shown else [],
            estimated_tokens=prompts.estimated_tokens(system, prompt),
        )

    def _answer(self, request: LlmRequest, kind: type[AnswerT]) -> AnswerT:
        if (known := self._cached_reply(request)) is not None:
            self._cached += 1
            return parse_answer(kind, known)
        agrees = request in self._approved or (
            request not in self._refused and self.context.ui.review_request(request)
        )
        self.context.raise_if_cancelled()
        if not agrees:
            raise LlmFault("the request was not approved, so it was not sent")
        self.context.ui.progress(f"Asking {self.model} to {request.purpose}")
        reply = self._connection.complete(request, self._reply_tokens)
        self._tokens.append((reply.input_tokens, reply.output_tokens))
        if reply.ending == "oversized":
            raise Oversized
        if reply.ending == "truncated":
            problem = f"the reply was cut off at {self._reply_tokens:,} tokens"
            raise faults.past_limit(problem, "reply_tokens")
        if reply.ending == "unfinished":
            raise faults.LlmFault("the provider stopped the model before its answer was complete")
        if reply.ending == "refused":
            raise faults.LlmFault("the model refused the request")
        text = self._endpoint.mask.known_only(reply.text.encode(errors="replace").decode())
        answer = parse_answer(kind, text)
        self._replies.put(request, text)
        return answer


def assistant_for(context: Context) -> Assistant | None:
    return Assistant(context, context.llm) if context.llm else None


def required_assistant(context: Context) -> Assistant:
    if context.llm is None:
        raise ProfineError(
            "This needs an LLM. Choose a provider: openai, anthropic, local or command."
        )
    return Assistant(context, context.llm)


def only_model(models: Sequence[str]) -> str:
    if len(models) != 1:
        offered = ", ".join(models[:_MODELS_NAMED]) or "none"
        raise Unavailable(f"no model was chosen; the server has {offered}")
    return models[0]


def _total(counts: Sequence[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))
