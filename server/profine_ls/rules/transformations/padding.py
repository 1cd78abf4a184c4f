"""Drops the columns of a batch that hold only padding, where a function first gets it."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.python.syntax import without_docstring
from profine_ls.records.profile import ProfileRecord
from profine_ls.rules.transformations.base import HotCode, Splice, Transformation, before, new_name

_MIN_PADDING = 0.2


def _write(hot: HotCode) -> Iterator[list[Splice]]:
    module, function, calls = hot
    if not isinstance(function, ast.FunctionDef):
        return
    if calls is None:
        yield []
        return
    parameters = {parameter.arg for parameter in (*function.args.args, *function.args.kwonlyargs)}
    tensors = [value for value in calls.values if value.is_tensor and value.name in parameters]
    padded = [value for value in tensors if value.padding >= _MIN_PADDING]
    if not padded:
        return
    marker, length = min(padded, key=lambda value: value.padding), new_name(module, "length")
    alike = [value.name for value in tensors if value.shape[:2] == marker.shape]
    lines = [
        "# The columns after the longest row hold only padding.",
        f"{length} = int(({marker.name} != {marker.filler}).any(0).cumsum(0).argmax()) + 1",
        *(f"{name} = {name}[:, :{length}]" for name in alike),
    ]
    yield [before(module, without_docstring(function)[0], *lines)]


def _saving(profile: ProfileRecord) -> float:
    if (padding := profile.padding) is None:
        return 0.0
    saved = 1 - (1 - padding.share) / max(1e-9, 1 - padding.share_at_longest)
    return saved if saved >= _MIN_PADDING else 0.0


RULES = [Transformation("trim_padding", write=_write, saving=_saving)]
