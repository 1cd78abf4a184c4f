"""Replaces the flags that a message names with the editor's settings and files."""

import re

_EDITOR_SETTINGS = {"python", "steps", "warmup", "timeout", "hardware", "budget"}
_PROJECT_SETTINGS = {"step-line", "whole-run", "launcher", "total-steps", "trace-ranks", "detail"}
_PROJECT_SETTINGS |= {"nvtx", "xla-trace"}
_TARGET_KEYS = {
    **{name: name for name in ("init", "samples", "loss", "device")},
    "input": "inputs",
    "dim": "dims",
    "forward-only": "backward: false",
}
_OTHERS = {
    "max-cost": "the setting `profine.maxCost`",
    "provider": "one with Profine: Choose LLM",
    "agent-command": "the setting `profine.llm.command`",
    "optimization": "the Refactor menu",
    "allow-training-changes": "the option `allow_training_changes`",
    "full-precision": "the option `full_precision`",
}
# A flag is matched with its example values, and with further examples of the same flag.
_VALUE = r"(?: (?:[\w.]+=\.\.\.|\w+=N|\d[\w,:]*(?:\.\.\d+)?|cpu))"
_FLAG = re.compile(
    rf"(?<![\w`-])--(?:(optimization) \w+|([a-z][a-z-]+)(?:{_VALUE}(?:(?: or)? --\2{_VALUE})*)?)"
)


def for_the_editor(message: str) -> str:
    return _FLAG.sub(_in_place_of, message)


def _in_place_of(found: re.Match[str]) -> str:
    flag = found[1] or found[2]
    if flag in _EDITOR_SETTINGS:
        return f"the setting `profine.{flag}`"
    if flag in _PROJECT_SETTINGS:
        return f"`{flag.replace('-', '_')}` in [tool.profine]"
    if flag in _TARGET_KEYS:
        return f"`{_TARGET_KEYS[flag]}` in its file in profine_config/targets"
    return _OTHERS.get(flag, found[0])
