"""Names the big switches that a script leaves off, for a user who has not profiled it yet."""

import ast
from collections.abc import Mapping
from typing import NamedTuple

from profine_ls.analysis.python.syntax import has_unpacking, is_main_guard
from profine_ls.analysis.training_code import (
    LIBRARIES,
    is_training_script,
    training_start,
    written_trainers,
)
from profine_ls.rules.base import Module, Program
from profine_ls.rules.options import switching_code
from profine_ls.rules.silencing import is_silenced
from profine_ls.settings.tables import Optimization

HINT = "profile"  # A comment silences the hint by this name, as it does a rule.


class Hint(NamedTuple):
    module: Module
    node: ast.stmt
    message: str


def hint_for(program: Program, module: Module, catalog: Mapping[str, Optimization]) -> Hint | None:
    """Return the hint for a training script.

    Other files get none, since a file that imports them may turn a switch on for them.
    """
    may_train = module.imports_library(*LIBRARIES) or any(map(is_main_guard, module.tree.body))
    if not (may_train and is_training_script(program, module.path)):
        return None
    files, start = program.imported_by(module), training_start(program, module)
    if start is None or not any(file.imports_library(*LIBRARIES) for file in files):
        return None
    # The text does not show the options of a trainer that is given `**settings`.
    if is_silenced(module, start, HINT) or any(map(has_unpacking, written_trainers(module))):
        return None
    names = [
        entry.hint
        for entry in catalog.values()
        if entry.hint and not any(switching_code(file, entry) for file in files)
        if not entry.applies_to or any(file.uses(*entry.applies_to) for file in files)
    ]
    if not names:
        return None
    listed = " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return Hint(module, start, f"No code here turns on {listed}. A profile shows what would pay.")
