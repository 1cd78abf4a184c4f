"""The editor's Profile, Benchmark and Optimize commands."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from lsprotocol import types

from profine_ls.context import Context
from profine_ls.edits.proposals import Proposal
from profine_ls.errors import Cancelled, ProfineError
from profine_ls.lsp.advice import for_the_editor
from profine_ls.lsp.handlers.request import Reply, Request
from profine_ls.lsp.names import Command
from profine_ls.lsp.results import Choice, announce, can_show_documents, open_line
from profine_ls.measure.versions import line_today, moved_places, readable_files
from profine_ls.records.base import Location
from profine_ls.records.changes import BenchmarkRecord
from profine_ls.records.profile import ProfileRecord
from profine_ls.report import llm, sentences
from profine_ls.report.profile_view import ProfileView
from profine_ls.runners.failures import ScriptFailed
from profine_ls.stages import benchmark as benchmarking
from profine_ls.stages import module_profile
from profine_ls.stages import optimize as optimizing
from profine_ls.stages import profile as profiling
from profine_ls.stages.benchmark import SideFailed, Sides, sides_of_runs
from profine_ls.store.history import past_run

T = TypeVar("T")


async def profile(request: Request) -> Reply:
    script = await request.script()
    stage = partial(profiling.profile, script=script, overrides=request.settings)
    return _profiled(request, await run_current_code(request, "Profile", stage))


async def profile_module(request: Request) -> Reply:
    if (name := request.subject.name) is None:
        raise ProfineError("This command needs the option `name`.")
    path, settings = request.view.path, request.settings
    stage = partial(module_profile.profile_module, file=path, name=name, overrides=settings)
    return _profiled(request, await run_current_code(request, "Profile", stage))


async def benchmark(request: Request) -> Reply:
    script = await request.script()

    def choose(context: Context) -> tuple[str, Sides]:
        if (arguments := request.subject.candidate_args) is not None:
            return script, benchmarking.sides_of_arguments(context, script, None, arguments)
        return script, benchmarking.sides_from_history(context, script)

    return _verdict(request, await run_benchmark(request, choose))


async def benchmark_runs(request: Request) -> Reply:
    def choose(context: Context) -> tuple[str, Sides]:
        return sides_of_runs(context.store, *request.two_runs())

    return _verdict(request, await run_benchmark(request, choose))


async def run_benchmark(
    request: Request, choose: Callable[[Context], tuple[str, Sides]]
) -> BenchmarkRecord:
    """Run a benchmark, and mark the line of a crash or a difference if the user has it."""

    def stage(context: Context) -> tuple[BenchmarkRecord, list[Location]]:
        script, sides = choose(context)
        steps, search = request.subject.validate_steps, request.search
        budget_s = benchmarking.DEFAULT_BUDGET_S if search.budget is None else search.budget
        record = benchmarking.benchmark(
            context,
            script,
            sides,
            request.settings,
            budget_s=budget_s,
            validate_steps=steps,
            only=request.subject.only,
        )
        origin = list(filter(None, [record.equivalence.location]))
        current = readable_files(context.project, (place.file for place in origin))
        return record, moved_places(origin, sides.candidate.all_files, current)

    try:
        record, places = await request.run("Benchmark", stage)
    except SideFailed as error:
        if error.file and error.line:
            current = readable_files(request.context.project, [error.file])
            crashed = [Location(file=error.file, line=error.line)]
            for place in moved_places(crashed, error.version.all_files, current):
                crash = ProfineError(error.cause.message, place.file, place.line)
                request.server.mark_failure(request.view, crash, "crash")
        raise
    for place in places:
        found = ProfineError(sentences.difference(record.equivalence), place.file, place.line)
        request.server.mark_failure(request.view, found, "trains_differently")
    return record


async def optimize(request: Request) -> Reply:
    script, settings, options = await request.script(), request.settings, request.search
    stage = partial(optimizing.optimize, script=script, overrides=settings, options=options)
    return await search(request, "Optimize", stage)


async def search(
    request: Request, title: str, stage: Callable[[Context], optimizing.Optimized]
) -> Reply:
    results: list[optimizing.Optimized] = []
    try:
        await run_current_code(request, title, lambda context: results.append(stage(context)))
    except (asyncio.CancelledError, Cancelled):
        if results and results[0].edited:  # A confirmed edit is still worth having.
            _offer(request, title, results[0])
        else:
            request.server.say(f"{title} was cancelled before it had proven an edit.")
        raise
    return Reply(results[0].record, _offer(request, title, results[0]))


async def run_current_code(request: Request, title: str, stage: Callable[[Context], T]) -> T:
    """Run a stage on the user's current code, and mark the line where it crashes."""
    try:
        return await request.run(title, stage)
    except ScriptFailed as error:
        request.server.mark_failure(request.view, error, "crash")
        raise


def report_button(request: Request, run: str | None, ask_again: bool = False) -> dict[str, Choice]:
    show = partial(request.follow_with, Command.OPEN_REPORT, runs=[run] if run else [])
    return {"Report": Choice(show, ask_again)} if can_show_documents(request.server) else {}


def message_type(record: BenchmarkRecord) -> types.MessageType:
    is_bad = record.verdict in ("incorrect", "slower")
    return types.MessageType.Warning if is_bad else types.MessageType.Info


def _profiled(request: Request, record: ProfileRecord) -> Reply:
    shown = ProfileView(record, {})
    summary = " ".join([shown.summary, *map(for_the_editor, record.warnings)])
    server, choices = request.server, {}

    async def show_line() -> None:
        view, top = server.view(request.uri), shown.hot_lines[0]
        if (place := line_today(view.context, record.run_id, top)) is None:
            raise ProfineError("That line is no longer in the code.")
        await open_line(server, view, place.file, place.line)

    if shown.hot_lines and can_show_documents(server):
        choices["Show Line"] = Choice(show_line)
    choices |= report_button(request, record.run_id)
    announce(request.server, summary, types.MessageType.Info, choices)
    return Reply(record, summary)


def _verdict(request: Request, record: BenchmarkRecord) -> Reply:
    verdict = for_the_editor(sentences.benchmark_summary(record))
    summary = " ".join([verdict, f"Compared with {record.baseline.name}.", *record.warnings])
    choices = report_button(request, record.run_id)

    async def accept() -> None:
        store = request.context.store
        store.accept(past_run(store, record.run_id or "").run)
        request.server.say("Later benchmarks will compare with this code.")

    if benchmarking.rejects_own_code(record):
        choices["Accept as Baseline"] = Choice(accept)
    announce(request.server, summary, message_type(record), choices)
    return Reply(record, summary)


def _offer(request: Request, title: str, result: optimizing.Optimized) -> str:
    server, summary = request.server, for_the_editor(sentences.optimize_summary(result.record))
    for rejected in result.record.rejected:
        server.log(for_the_editor(sentences.rejection(rejected)))
    if result.record.llm is not None:
        server.log(llm.usage(result.record.llm))
    if not result.edited and len(result.record.rejected) == 1:
        summary += f" {result.record.rejected[0].rule}: {result.record.rejected[0].reason}."
    choices: dict[str, Choice] = {}
    if result.edited:
        proposal = Proposal(title, result.originals, result.edited)
        choices["Apply"] = Choice(partial(request.apply, proposal))
        choices["Preview"] = Choice(partial(request.preview, proposal), ask_again=True)
    elif (line := request.subject.line) is not None:
        again = partial(request.follow_with, Command.REWRITE, line=line, fresh=True)
        choices["Try Again"] = Choice(again)
    proof = result.record.benchmark
    run = proof.run_id if proof else result.profile.run_id
    choices |= report_button(request, run, ask_again=bool(choices))
    announce(server, summary, types.MessageType.Info, choices)
    return summary
