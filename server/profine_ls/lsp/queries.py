"""Commands that only answer: the presets, the report and the doctor."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

from profine_ls.lsp.documents import View
from profine_ls.report import money, sentences
from profine_ls.settings.hardware import all_hardware
from profine_ls.settings.project import RunSettings
from profine_ls.workflows.doctor import doctor
from profine_ls.workflows.reporting import latest_report

# The client's command that a report's links call, with a file's URI and a line.
_OPEN_LINE = "profine.openLine"


async def _hardware(view: View, _: RunSettings) -> list[dict[str, str]]:
    presets = all_hardware(view.context.project.root)
    return [
        {"name": name, "description": money.describe_preset(preset)}
        for name, preset in presets.items()
    ]


async def _report(view: View, _: RunSettings) -> dict[str, str]:
    def link(path: str, line: int) -> str:
        return f"command:{_OPEN_LINE}?{quote(json.dumps([view.identify(path)[0], line]), safe='')}"

    def render() -> str:
        from profine_ls.report import html  # the chart library is slow to import

        return html.render(latest_report(view.context.store), link)

    return {"html": await asyncio.to_thread(render)}


async def _doctor(view: View, settings: RunSettings) -> list[dict[str, Any]]:
    record = await asyncio.to_thread(doctor, view.context, settings)
    return [
        {**check.model_dump(), "text": sentences.check_result(check)} for check in record.checks
    ]


QUERIES: dict[str, Callable[[View, RunSettings], Awaitable[Any]]] = {
    "profine.server.hardware": _hardware,
    "profine.server.report": _report,
    "profine.server.doctor": _doctor,
}
