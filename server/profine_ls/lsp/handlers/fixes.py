"""Commands that apply, preview or benchmark one fix."""

import asyncio
from dataclasses import replace
from functools import partial

from lsprotocol import types

from profine_ls.context import Context
from profine_ls.edits.pending import proven_edit
from profine_ls.edits.proposals import Proposal, between
from profine_ls.edits.stack import NoFix, Stack
from profine_ls.errors import ProfineError
from profine_ls.lsp import actions
from profine_ls.lsp.advice import for_the_editor
from profine_ls.lsp.handlers.request import Reply, Request
from profine_ls.lsp.handlers.stages import message_type, report_button, run_benchmark
from profine_ls.lsp.names import Command
from profine_ls.lsp.results import Choice, announce
from profine_ls.measure.versions import current_version
from profine_ls.records.base import EditClass
from profine_ls.report import sentences
from profine_ls.report.reasons import sentence
from profine_ls.rules.installed_torch import why_it_may_crash
from profine_ls.runners.interpreter import installed_versions
from profine_ls.stages.benchmark import Sides
from profine_ls.store.measurements import latest_measurements


async def apply_fix(request: Request) -> Reply:
    proposal = await _proposal(request)
    if objection := await _objection(request, proposal):
        raise ProfineError(f'{objection} Choose "{actions.BENCHMARK_FIRST}".')
    await request.apply(proposal)
    return Reply(None, f"Applied: {proposal.title}.")


async def preview_fix(request: Request) -> Reply:
    proposal = await _proposal(request)
    await request.preview(proposal)
    measure = partial(request.follow_with, Command.BENCHMARK_FIX, fix=request.subject.fix)
    objection = await _objection(request, proposal)
    choices = {} if objection else {"Apply": Choice(partial(request.apply, proposal))}
    choices[actions.BENCHMARK_FIRST] = Choice(measure)
    message = f"{proposal.title}. {proposal.evidence} {objection or ''}".rstrip()
    announce(request.server, message, types.MessageType.Info, choices)
    return Reply(None, message)


async def benchmark_fix(request: Request) -> Reply:
    proposal, script = await _proposal(request), await request.script()

    def choose(context: Context) -> tuple[str, Sides]:
        current = current_version(context, script, also=proposal.originals)
        edited = current.edited(
            f"with {', '.join(e.rule for e in proposal.edits)}", proposal.edited
        )
        edit_class = EditClass.loosest(*(edit.edit_class for edit in proposal.edits))
        return script, Sides(current, edited, current, edit_class, proposal.edits)

    record = await run_benchmark(request, choose)
    summary, choices = sentences.benchmark_summary(record), report_button(request, record.run_id)
    if record.verdict == "faster":
        try:
            await request.apply(proposal)
        except ProfineError as error:
            raise ProfineError(f"{summary} {error}") from error
        summary += " The edit was applied."
    else:
        summary += " The edit was not applied."
        is_proven = record.equivalence.status == "same"
        if is_proven or (record.verdict != "incorrect" and not proposal.needs_proof):
            choices["Apply Anyway"] = Choice(partial(request.apply, proposal))
    announce(request.server, summary, message_type(record), choices)
    return Reply(record, summary)


async def _objection(request: Request, proposal: Proposal) -> str | None:
    """Return why the edit may not be applied without a benchmark, if there is a reason."""
    if proposal.needs_proof:
        return "This fix needs proof."
    context = request.context
    if request.subject.fix.get("optimized"):
        return None
    entries = (context.catalog[edit.rule] for edit in proposal.edits)
    for entry in (entry for entry in entries if entry.min_torch):
        if not request.server.is_trusted:
            return "This fix needs a recent torch, which an untrusted workspace is not asked for."
        installed = await asyncio.to_thread(
            installed_versions, context.project.root, context.settings, request.settings
        )
        if reason := why_it_may_crash(entry, installed):
            return f"This fix could crash: {for_the_editor(sentence(reason))}."
    return None


async def _proposal(request: Request) -> Proposal:
    match request.subject.fix:
        case {"optimized": True}:
            return await asyncio.to_thread(proven_edit, request.context, await request.script())
        case {"rule": str(rule), **place} if not place:
            script = await request.script()
            return await asyncio.to_thread(_everywhere, request.context, script, rule)
    return await actions.proposal_for(request.server, request.subject.fix)


def _everywhere(context: Context, script: str, rule: str) -> Proposal:
    if rule not in context.catalog:
        raise ProfineError(f"Unknown rule {rule!r}.")
    measured = latest_measurements(context.store, script)
    original = current_version(context, script, also=measured.snapshot if measured else ())
    try:
        stack = Stack(original, measured=measured).extended(context, rule)
    except NoFix as error:
        raise ProfineError(f"{rule} has no fix here: {error}.") from error
    if stack.arguments is not None:
        raise ProfineError(
            f"{rule} changes an argument. {sentences.needs_arguments(stack.arguments)}"
        )
    proposal = between(context.catalog[rule].title, original, stack.version, stack.edits)
    return replace(proposal, needs_proof=stack.needs_proof)
