"""The commands that a client can execute, and the notifications that a rich client gets."""

import json
from enum import StrEnum
from urllib.parse import quote


class Command(StrEnum):
    PROFILE = "profine.server.profile"
    BENCHMARK = "profine.server.benchmark"
    OPTIMIZE = "profine.server.optimize"
    PROFILE_MODULE = "profine.server.profileModule"
    EXPLAIN = "profine.server.explain"
    REWRITE = "profine.server.rewrite"
    APPLY_FIX = "profine.server.applyFix"
    PREVIEW_FIX = "profine.server.previewFix"
    BENCHMARK_FIX = "profine.server.benchmarkFix"
    BENCHMARK_RUNS = "profine.server.benchmarkRuns"
    OPEN_REPORT = "profine.server.openReport"
    HARDWARE = "profine.server.hardware"
    SCRIPTS = "profine.server.scripts"
    OVERVIEW = "profine.server.overview"
    REPORT = "profine.server.report"
    LIVE = "profine.server.live"
    LOCATE = "profine.server.locate"
    CELL = "profine.server.cell"
    COMPARE = "profine.server.compare"
    DOCTOR = "profine.server.doctor"


HEAT, EXECUTE = "profine/heat", "profine/execute"
SHOW_DIFF, SHOW_TEXT = "profine/showDiff", "profine/showText"
ASK_MODEL = "profine/askModel"  # A rich client answers this request with its own language model.
# A rich client implements this command, which takes a file's URI and a line.
OPEN_LINE = "profine.openLine"
# This tells a rich client to ask the user again how to run a script.
CHANGE_RUN_OPTIONS = "profine.server.changeRunOptions"


def command_link(command: str, *arguments: object) -> str:
    # VS Code decodes a link's arguments twice, so they must not hold a percent sign.
    text = json.dumps(arguments).replace("%", "\\u0025")
    return f"command:{command}?{quote(text, safe='')}"
