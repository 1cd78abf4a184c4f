"""Profile, Benchmark and Optimize."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from lsprotocol import types

from profine_ls.lsp.handlers.proposing import apply, show_diff
from profine_ls.lsp.handlers.request import Outcome, Request
from profine_ls.lsp.names import Command
from profine_ls.lsp.results import Choice, announce, can_show_documents, show_file
from profine_ls.records.changes import BenchmarkRecord
from profine_ls.report import sentences
from profine_ls.runners.failures import ScriptFailed
from profine_ls.workflows import benchmark as benchmarking
from profine_ls.workflows import optimize as optimizing
from profine_ls.workflows import profile as profiling
from profine_ls.workflows.context import Context
from profine_ls.workflows.proposals import Proposal
from profine_ls.workflows.run_comparison import sides_of_runs

T = TypeVar("T")


async def profile(request: Request) -> Outcome:
    script = await request.script()
    stage = partial(profiling.profile, script=script, overrides=request.settings)
    record = await run_current_code(request, "Profile", stage)
    summary = " ".join([sentences.profile_summary(record), *record.warnings])
    choices: dict[str, Choice] = {}
    for top in record.lines[:1]:
        location = request.context.project.root / top.file
        choices = show_file(request.server, "Show Line", location, top.line)
    announce(request.server, summary, types.MessageType.Info, choices | report_button(request))
    return Outcome(record, summary)


async def benchmark(request: Request) -> Outcome:
    script = await request.script()

    def stage(context: Context) -> BenchmarkRecord:
        sides = benchmarking.sides_from_history(context, script)
        return benchmarking.benchmark(context, script, sides, request.settings)

    return _verdict(request, await request.run("Benchmark", stage))


async def benchmark_runs(request: Request) -> Outcome:
    def stage(context: Context) -> BenchmarkRecord:
        script, sides = sides_of_runs(context.store, *request.two_runs())
        return benchmarking.benchmark(context, script, sides, request.settings)

    return _verdict(request, await request.run("Benchmark", stage))


async def optimize(request: Request) -> Outcome:
    script = await request.script()
    results: list[optimizing.Optimized] = []

    def stage(context: Context) -> None:
        results.append(optimizing.optimize(context, script, request.settings, request.search))

    try:
        await run_current_code(request, "Optimize", stage)
    except asyncio.CancelledError:
        for result in results:
            if result.edited:  # what was confirmed is still worth having
                _offer(request, result)
        raise
    return Outcome(results[0].record, _offer(request, results[0]))


async def run_current_code(request: Request, title: str, stage: Callable[[Context], T]) -> T:
    """A crash's line is one of the code as the user has it, so it can be marked."""
    try:
        return await request.run(title, stage)
    except ScriptFailed as error:
        request.server.mark_crash(request.view, error)
        raise


def report_button(request: Request, *runs: str, ask_again: bool = False) -> dict[str, Choice]:
    show = partial(request.follow_with, Command.OPEN_REPORT, runs=runs)
    return {"Report": Choice(show, ask_again)} if can_show_documents(request.server) else {}


def message_type(record: BenchmarkRecord) -> types.MessageType:
    is_bad = record.verdict in ("incorrect", "slower")
    return types.MessageType.Warning if is_bad else types.MessageType.Info


def _verdict(request: Request, record: BenchmarkRecord) -> Outcome:
    summary = f"{sentences.benchmark_summary(record)} Compared with {record.baseline.name}."
    announce(request.server, summary, message_type(record), report_button(request))
    return Outcome(record, summary)


def _offer(request: Request, result: optimizing.Optimized) -> str:
    server, summary = request.server, sentences.optimize_summary(result.record)
    for rejected in result.record.rejected:
        server.log(sentences.rejection(rejected))
    choices: dict[str, Choice] = {}
    if result.edited:
        proposal = Proposal("Optimize", result.originals, result.edited)
        choices["Apply"] = Choice(partial(apply, request, proposal))
        choices["Preview"] = Choice(partial(show_diff, request, proposal), ask_again=True)
    choices |= report_button(request, ask_again=bool(choices))
    announce(server, summary, types.MessageType.Info, choices)
    return summary
