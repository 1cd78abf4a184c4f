"""An LLM's explanation or rewrite of one hot line."""

from functools import partial

from profine_ls.assist.explaining import explain_line
from profine_ls.errors import ProfineError
from profine_ls.lsp.handlers.request import Reply, Request
from profine_ls.lsp.handlers.stages import search
from profine_ls.lsp.showing import show_text
from profine_ls.records.base import Location
from profine_ls.report import llm
from profine_ls.stages.rewrite import rewrite_line
from profine_ls.store.history import measurements_for


async def explain(request: Request) -> Reply:
    record = await request.run("Explain", partial(explain_line, place=_place(request)))
    if record.llm_explanation is not None:  # A failure has already had its own message.
        page = llm.line_explanation(record)
        await show_text(request.server, request.view, "explanation.md", page)
    return Reply(record, llm.usage(record.llm))


async def rewrite(request: Request) -> Reply:
    place, measured = _place(request), measurements_for(request.context.store, request.view.path)
    script = (measured and measured.profile.script) or await request.script()
    stage = partial(
        rewrite_line, script=script, place=place, overrides=request.settings, options=request.search
    )
    return await search(request, "Rewrite", stage)


def _place(request: Request) -> Location:
    if request.subject.line is None:
        raise ProfineError("This command needs the option `line`.")
    return Location.at(request.context.project.read(request.view.path), request.subject.line)
