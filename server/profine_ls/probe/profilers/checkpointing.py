"""Names the forward work that activation checkpointing repeats in a trace."""

from __future__ import annotations

import sys
from typing import Any, Callable

from ..frames import ProjectPaths
from ..hub.patching import Function, undo_all, wrap
from ..hub.torch_hooks import hook
from ..imports import ImportWatcher, ProjectFiles
from ..wire.place import Place, escaped


class Checkpointing:
    """Opens `recomputation::<path>:<line>` around forward work that backward repeats."""

    def __init__(self, files: ProjectFiles) -> None:
        self.place: Place | None = None  # This is the first line that turned checkpointing on.
        self._paths = ProjectPaths(files)
        self._library_switch: tuple[str, int] | None = None
        self._undo: list[Callable[[], None]] = []

    def install(self, imports: ImportWatcher) -> None:
        imports.after("transformers.modeling_utils", self._watch_transformers)

    def start(self, open_range: Callable[[str], Any]) -> None:
        def marked(function: Function) -> Function:
            file, line = self._library_switch or self._paths.running_line(sys._getframe())
            if not file:
                return function
            self.place = self.place or Place(file, line)

            def recompute(*args: Any, **kwargs: Any) -> Any:
                with open_range(f"recomputation::{escaped(file)}:{line}"):
                    return function(*args, **kwargs)

            return recompute

        def create_frame(original: Function, frame: Any, recompute: Function, *rest: Any) -> None:
            original(frame, marked(recompute), *rest)

        def forward(original: Function, context: Any, *args: Any) -> Any:
            outputs = original(context, *args)
            context.run_function = marked(context.run_function)
            return outputs

        if "torch.utils.checkpoint" in sys.modules:
            self._undo = [
                hook("torch.utils.checkpoint.CheckpointFunction.forward", forward),
                hook("torch.utils.checkpoint._CheckpointFrame.__init__", create_frame),
            ]

    def stop(self) -> None:
        undo_all(self._undo)

    def _watch_transformers(self, module: Any) -> None:
        def enable(original: Function, *args: Any, **kwargs: Any) -> Any:
            self._library_switch = self._paths.running_line(sys._getframe())
            return original(*args, **kwargs)

        wrap(module.PreTrainedModel, "gradient_checkpointing_enable", enable)
