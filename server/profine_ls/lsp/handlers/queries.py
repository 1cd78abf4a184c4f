"""Commands that only answer."""

import asyncio
from itertools import chain
from typing import Any

from profine_ls.editor.entry_scripts import entry_scripts
from profine_ls.lsp.handlers.overview import overview_of
from profine_ls.lsp.handlers.request import Reply, Request
from profine_ls.lsp.names import OPEN_LINE, Command, command_link
from profine_ls.lsp.results import open_file
from profine_ls.report import money, run_comparison, sentences
from profine_ls.report.contents import Report
from profine_ls.settings.hardware import all_hardware
from profine_ls.stages import doctor as doctoring
from profine_ls.store import reporting
from profine_ls.store.history import stored_runs
from profine_ls.store.run_comparison import compare_runs


async def hardware(request: Request) -> list[dict[str, str]]:
    return [
        {"name": name, "description": money.describe_preset(preset)}
        for name, preset in all_hardware(request.context.project.root).items()
    ]


async def scripts(request: Request) -> dict[str, Any]:
    """What a client needs in order to ask only what the project's settings leave open."""
    context = request.context
    found = await asyncio.to_thread(entry_scripts, context, request.view.path)
    entries = [
        {
            "path": script,
            "uri": request.view.identify(script)[0],
            "settings": sorted(
                context.settings.for_script(script).model_dump(exclude_defaults=True)
            ),
        }
        for script in found
    ]
    return {"root": context.project.root.as_uri(), "scripts": entries}


async def overview(request: Request) -> dict[str, Any]:
    return await asyncio.to_thread(overview_of, request.view, await request.script())


async def report(request: Request) -> dict[str, str]:
    def render() -> str:
        from profine_ls.report import html  # the chart library is slow to import

        return html.render(_chosen_report(request), link)

    def link(path: str, line: int) -> str:
        return command_link(OPEN_LINE, request.view.identify(path)[0], line)

    return {"html": await asyncio.to_thread(render)}


async def open_report(request: Request) -> Reply:
    """For clients without a view of their own."""
    store = request.context.store
    page, _ = await asyncio.to_thread(
        lambda: reporting.write_report(store, _chosen_report(request))
    )
    await open_file(request.server, page, external=True)
    return Reply(None, f"Wrote {page}.")


async def compare(request: Request) -> dict[str, Any]:
    def answer() -> dict[str, Any]:
        comparison = compare_runs(request.context.store, *runs)
        script = request.view.identify(comparison.after.run.script or request.view.path)[0]
        link = command_link(Command.BENCHMARK_RUNS, script, {"runs": runs})
        page = run_comparison.render(comparison, link if comparison.after.run.script else None)
        return {"html": page, "record": comparison.model_dump(mode="json")}

    runs = request.two_runs()
    return await asyncio.to_thread(answer)


async def doctor(request: Request) -> list[dict[str, Any]]:
    request.server.require_trust()
    record = await asyncio.to_thread(doctoring.doctor, request.context, request.settings)
    return [
        {**check.model_dump(), "text": sentences.check_result(check)} for check in record.checks
    ]


def _chosen_report(request: Request) -> Report:
    """Of the run that was named, or else of the file's newest."""
    store, runs = request.context.store, stored_runs(request.context.store)
    own = (run.id for run in runs if request.view.path in run.files)
    chosen = next(chain(request.subject.runs, own), None)
    if chosen is None or (runs and chosen == runs[0].id):
        return reporting.latest_report(store)  # it joins a profile with the search that followed
    return reporting.report_of(store, chosen)
