"""Commands that answer a client's questions and never run the script."""

import asyncio
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from profine_ls.editor.entry_scripts import entry_scripts
from profine_ls.errors import ProfineError
from profine_ls.lsp.advice import for_the_editor
from profine_ls.lsp.handlers.overview import overview_of
from profine_ls.lsp.handlers.request import Reply, Request
from profine_ls.lsp.names import OPEN_LINE, Command, command_link
from profine_ls.lsp.results import open_file
from profine_ls.measure.versions import line_today, readable_files
from profine_ls.records.base import Location
from profine_ls.report import money, run_comparison, sentences
from profine_ls.report.contents import Report
from profine_ls.report.profile_view import ranked_lines
from profine_ls.runners.hosts.known import known_hosts
from profine_ls.settings.hardware import all_hardware, find_hardware
from profine_ls.stages import doctor as doctoring
from profine_ls.store import reporting
from profine_ls.store.history import stored_runs
from profine_ls.store.run_comparison import compare_runs
from profine_ls.store.watching import live_watch


async def hardware(request: Request) -> list[dict[str, str]]:
    root, settings = request.context.project.root, request.context.settings
    local, *others = all_hardware(root)
    return [
        {"name": name, "description": money.describe_preset(find_hardware(root, name))}
        for name in dict.fromkeys([local, *known_hosts(settings), *others])
    ]


async def scripts(request: Request) -> dict[str, Any]:
    """List the scripts that may run the file, each with the settings that the project fixes."""
    context = request.context
    found = await asyncio.to_thread(entry_scripts, context, request.view.path)
    entries = [
        {
            "path": script,
            "uri": request.view.identify(script)[0],
            "cwd": context.settings.for_script(script).cwd or ".",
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
        from profine_ls.report import html  # The chart library is slow to import.

        chosen = _chosen_report(request)
        return html.render(chosen, partial(link, chosen))

    def link(chosen: Report, path: str, line: int) -> str:
        """Link to a profiled line. The client asks where it is when the link is followed."""
        profiled = {"runs": [chosen.required_profile.run_id], "line": line}
        return command_link(OPEN_LINE, request.view.identify(path)[0], line, profiled)

    return {"html": await asyncio.to_thread(render)}


async def live(request: Request) -> dict[str, Any]:
    """Return the page of the script's running watch, or else of its last one."""
    script, context = await request.script(), request.context

    def answer() -> dict[str, Any]:
        from profine_ls.report import html  # The chart library is slow to import.

        if (record := live_watch(context.store, script)) is not None:
            paths = {line.file for line in ranked_lines(record.profile)} if record.profile else ()
            chosen = Report(record.profile, readable_files(context.project, paths), None, None)
            return {"html": html.render(replace(chosen, watch=record), link), "live": True}
        runs = (run for run in stored_runs(context.store) if run.kind == "watch")
        last = next((run.id for run in runs if run.script == script), None)
        page = last and html.render(reporting.report_of(context.store, last), link)
        return {"html": page, "live": False}

    def link(path: str, line: int) -> str:
        return command_link(OPEN_LINE, request.view.identify(path)[0], line)

    return await asyncio.to_thread(answer)


async def locate(request: Request) -> int | None:
    """Return the current number of a profiled line."""
    if (line := request.subject.line) is None or len(request.subject.runs) != 1:
        raise ProfineError("This command needs the options `line` and `runs`.")
    place = Location(file=request.view.path, line=line)
    today = await asyncio.to_thread(line_today, request.context, request.subject.runs[0], place)
    return today.line if today else None


async def cell(request: Request) -> dict[str, int] | None:
    """Return the cell and the line in it, both from 1, for a line of a notebook's script."""
    if request.subject.line is None:
        raise ProfineError("This command needs the option `line`.")
    place = request.context.project.read(request.view.path).cell_line(request.subject.line)
    return place._asdict() if place else None


async def open_report(request: Request) -> Reply:
    """Write the report and open it, for clients without a view of their own."""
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
        {**check.model_dump(), "text": for_the_editor(sentences.check_result(check))}
        for check in record.checks
    ]


def _chosen_report(request: Request) -> Report:
    """Return the report of the named run, or else of the file's newest run."""
    store, path = request.context.store, request.view.path
    runs = stored_runs(store)
    with_file = [run for run in runs if path in run.files]
    own = [run for run in with_file if run.script and run.script in (path, request.subject.script)]
    chosen = next(chain(request.subject.runs, (run.id for run in own or with_file)), None)
    if chosen is None:
        raise ProfineError("There is no report for this file yet. Profile it first.", path)
    if runs and chosen == runs[0].id:  # The latest report joins a run with the ones around it.
        return reporting.latest_report(store)
    return reporting.report_of(store, chosen)
