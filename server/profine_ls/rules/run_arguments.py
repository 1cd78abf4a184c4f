"""Changes a setting that the run's arguments give, which no edit of a file would change."""

import json
import re
from collections.abc import Collection, Sequence

from profine_ls.analysis.configuration import Value
from profine_ls.records.reasons import Reason, because


class OtherArguments(Reason):
    """This says why no file can be fixed, and has the arguments that a search can try instead."""

    arguments: list[str]


def set_by_argument(
    arguments: Sequence[str], name: str, old: Collection[Value], new: Value
) -> Reason | None:
    """Return a reason, with new arguments where possible, if an argument gives the setting.

    It reads `--name`, `--name value`, `--name=value` and Hydra's `group.name=value`.
    """
    flag = re.compile(rf"(--|\+*([\w.]+\.)?(?=.*=)){name.replace('_', '[-_]')}(=.*)?")
    places = [index for index, argument in enumerate(arguments) if flag.fullmatch(argument)]
    if not places:
        return None
    before, (given, *after) = arguments[: places[-1]], arguments[places[-1] :]
    reason = because("set_by_argument", argument=given, value=json.dumps(new))
    key, _, value = given.partition("=")
    spellings = {str(each).lower() for each in old}
    if value.lower() in spellings:
        changed = [f"{key}={_like(value, new)}", *after]
    elif not value and after and after[0].lower() in spellings:
        changed = [key, _like(after[0], new), *after[1:]]
    elif not value and new is False and (not after or after[0].startswith("-")):
        changed = after
    else:
        return reason
    return OtherArguments(**dict(reason), arguments=[*before, *changed])


def _like(written: str, value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) and written.islower() else str(value)
