"""The findings of `check` as SARIF, and as annotations for GitHub Actions."""

import json
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from profine_ls.records.analysis import CheckRecord, FindingEntry
from profine_ls.settings.tables import Optimization
from profine_ls.source.notebooks.notebook import is_notebook

# This turns a path in the project into the one that the reader of the output knows.
Rebase = Callable[[str], str]

_SARIF_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"


def sarif(record: CheckRecord, catalog: Mapping[str, Optimization], rebase: Rebase) -> str:
    names = sorted({finding.rule for finding in record.findings})
    driver = {
        "name": "Profine",
        "version": version("profine-ls"),
        "rules": [_rule(name, catalog[name]) for name in names],
    }
    errors = [{"level": "error", "message": {"text": error}} for error in record.errors]
    run = {
        "tool": {"driver": driver},
        "columnKind": "unicodeCodePoints",
        "invocations": [{"executionSuccessful": not errors, "toolExecutionNotifications": errors}],
        "results": [_result(finding, rebase) for finding in record.findings],
    }
    log = {"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}
    return json.dumps(log, indent=2) + "\n"


def github(record: CheckRecord, rebase: Rebase) -> str:
    lines = []
    for finding in record.findings:
        line, column, message = _in_the_file(finding)
        title = f"Profine ({finding.rule})"
        place = {"title": title, "file": rebase(finding.file), "line": line, "col": column}
        properties = ",".join(f"{name}={_as_property(str(own))}" for name, own in place.items())
        command = "warning" if finding.level == "warning" else "notice"
        lines.append(f"::{command} {properties}::{_as_data(message)}\n")
    # A file that cannot be checked is seldom the pull request's fault.
    lines += [f"::warning title=Profine::{_as_data(error)}\n" for error in record.errors]
    return "".join(lines)


def _rule(name: str, entry: Optimization) -> dict[str, Any]:
    return {
        "id": name,
        "shortDescription": {"text": entry.title},
        "fullDescription": {"text": entry.explanation},
        "help": {"text": entry.explanation},
        "properties": {"tags": ["performance"]},
    }


def _result(finding: FindingEntry, rebase: Rebase) -> dict[str, Any]:
    line, column, message = _in_the_file(finding)
    place = {
        "artifactLocation": {"uri": quote(rebase(finding.file))},
        "region": {"startLine": line, "startColumn": column},
    }
    return {
        "ruleId": finding.rule,
        "level": "warning" if finding.level == "warning" else "note",
        "message": {"text": message},
        "locations": [{"physicalLocation": place}],
        "properties": {"fixLevel": finding.fix_level, "editClass": finding.edit_class},
    }


def _in_the_file(finding: FindingEntry) -> tuple[int, int, str]:
    """Return the line, column and message. In a notebook, the message names the place instead."""
    if is_notebook(finding.file):
        return 1, 1, f"{finding}: {finding.message}"
    return finding.line, finding.column, finding.message


def _as_data(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _as_property(text: str) -> str:
    return _as_data(text).replace(":", "%3A").replace(",", "%2C")
