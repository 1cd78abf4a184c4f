"""The tools as an agent sees them: their names, parameters and descriptions."""

import inspect
import os
import signal
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Any, Literal

from mcp.server.mcpserver import Context as Request
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from pydantic import Field

from profine_ls.mcp import answers
from profine_ls.mcp.answers import Soon
from profine_ls.mcp.calls import Calls
from profine_ls.mcp.permissions import Permissions
from profine_ls.mcp.tools import Tools
from profine_ls.records.changes import Half
from profine_ls.search.options import SearchOptions
from profine_ls.settings.project import MIN_TIMED_STEPS, RunSettings

_INSTRUCTIONS = """\
Profine measures PyTorch training scripts and notebooks. To make one faster, call `profile` and \
`hot_functions`, rewrite one yourself, and call `try_rewrite` until it is right and fast. Then \
call `benchmark`, and keep the edit only if the verdict is `faster`. \
`inconclusive` is not a pass. `optimize` tries Profine's own edits instead. Scripts run as they \
are, for a few dozen steps, and what they write goes to a scratch copy."""
_BENCHMARK_BUDGET_S = 120.0

Script = Annotated[str, Field(description="The training script, from the project's root.")]
Arguments = Annotated[list[str] | None, Field(description="The script's own arguments.")]
Steps = Annotated[
    int | None,
    Field(gt=MIN_TIMED_STEPS, le=1_000_000, description="Steps to run. Left out, it adapts."),
]
Hardware = Annotated[
    str | None, Field(description="local, ssh:HOST, slurm, or Modal's, as 1x_a100.")
]
Budget = Annotated[float, Field(ge=0, le=86_400, description="About how many seconds to spend.")]


class _Handlers:
    def __init__(self, tools: Tools, calls: Calls) -> None:
        self._tools, self._calls = tools, calls

    async def check(
        self,
        request: Request[Any, Any],
        paths: Annotated[list[str] | None, Field(description="Files or folders [all].")] = None,
        fix: Annotated[bool, Field(description="Write the safe fixes to the files.")] = False,
    ) -> Soon[answers.Checked]:
        """Find slow patterns in PyTorch training code, in seconds and without running it."""
        return await self._calls.run(request, lambda c: self._tools.check(c, paths or [], fix))

    async def profile(
        self,
        request: Request[Any, Any],
        script: Script,
        args: Arguments = None,
        steps: Steps = None,
        hardware: Hardware = None,
    ) -> Soon[answers.Profiled]:
        """Run a training script briefly, and measure what each line costs in a step.

        It also stores the code as the baseline for `benchmark`, so call it before you edit.
        """
        wishes = RunSettings(args=args, steps=steps, hardware=hardware)
        return await self._calls.run(request, lambda c: self._tools.profile(c, script, wishes))

    async def benchmark(
        self,
        request: Request[Any, Any],
        script: Script,
        base: Annotated[str | None, Field(description="A git revision, such as HEAD.")] = None,
        args: Arguments = None,
        budget: Budget = _BENCHMARK_BUDGET_S,
        only: Annotated[Half | None, Field(description="Skip the other half.")] = None,
        steps: Steps = None,
        hardware: Hardware = None,
    ) -> Soon[answers.Benchmarked]:
        """Find out whether the saved code is faster than before, and trains the same model.

        The baseline is `base`, or else the last other code that was profiled or proven faster. Give
        the same `args` as to `profile`. It names slower lines, or where the training changed.
        """
        wishes = RunSettings(args=args, steps=steps, hardware=hardware)
        return await self._calls.run(
            request, lambda call: self._tools.benchmark(call, script, wishes, base, budget, only)
        )

    async def hot_functions(
        self,
        request: Request[Any, Any],
        script: Script,
        args: Arguments = None,
        hardware: Hardware = None,
    ) -> Soon[answers.HotFunctions]:
        """After `profile`, list the costly functions, with their arguments, callers and helpers."""
        wishes = RunSettings(args=args, hardware=hardware)
        return await self._calls.run(request, lambda c: self._tools.hot(c, script, wishes))

    async def try_rewrite(
        self,
        request: Request[Any, Any],
        script: Script,
        args: Arguments = None,
        hardware: Hardware = None,
    ) -> Soon[answers.Tried]:
        """Judge your saved rewrite of a function in seconds, beside the original on real calls.

        It compares results, changed arguments, gradients and time. The rewrite may add helpers, and
        draw other random numbers from the same distribution. Give the same `args` as to `profile`.
        """
        wishes = RunSettings(args=args, hardware=hardware)
        return await self._calls.run(request, lambda c: self._tools.tried(c, script, wishes))

    async def optimize(
        self,
        request: Request[Any, Any],
        script: Script,
        args: Arguments = None,
        budget: Budget | None = None,
        goal: Literal["speed", "memory"] = "speed",
        full_precision: Annotated[bool, Field(description="No TF32 or mixed precision.")] = False,
        apply: Annotated[bool, Field(description="Write the proven edits to the files.")] = False,
        steps: Steps = None,
        hardware: Hardware = None,
    ) -> Soon[answers.Optimized]:
        """Try Profine's own edits, and return the diff of those that are proven. Takes minutes.

        Called again on the same code, it resumes.
        """
        wishes = RunSettings(args=args, steps=steps, hardware=hardware)
        options = SearchOptions(budget=budget, goal=goal, full_precision=full_precision)
        return await self._calls.run(
            request, lambda call: self._tools.optimize(call, script, wishes, options, apply)
        )

    async def unload(self, request: Request[Any, Any]) -> str:
        """End the baseline that `benchmark` has kept loaded, and free its memory."""
        answer = (await self._calls.run(request, lambda _: self._tools.unload())).root
        return answer if isinstance(answer, str) else "It will end after the call that is running."

    async def wait(
        self,
        request: Request[Any, Any],
        stop: Annotated[bool, Field(description="Cancel that call instead.")] = False,
    ) -> dict[str, Any]:
        """Get the answer of the call that said `still_running`. It may say so again."""
        answer = (await self._calls.rejoin(request, stop)).model_dump(mode="json")
        return answer if isinstance(answer, dict) else {"result": answer}


def serve(tools: Tools, patience_s: float) -> None:
    allowed, calls = tools.permissions, Calls(patience_s)
    handlers = _Handlers(tools, calls)
    server: MCPServer[None] = MCPServer(
        "profine",
        title="Profine",
        version=version("profine-ls"),
        instructions=f"{_INSTRUCTIONS} {_limits(allowed)}",
        log_level=None,
    )
    reads = ToolAnnotations(read_only_hint=not allowed.may_apply, open_world_hint=False)
    # A script can do whatever its user can, so a client should ask before it runs one.
    runs = ToolAnnotations(read_only_hint=False, open_world_hint=True)
    running = handlers.profile, handlers.hot_functions, handlers.try_rewrite, handlers.benchmark
    for tool in (handlers.check, *running, handlers.optimize):
        hints = reads if tool == handlers.check else runs
        server.add_tool(tool, description=inspect.getdoc(tool), annotations=hints)
    frees = ToolAnnotations(destructive_hint=False, idempotent_hint=True, open_world_hint=False)
    for other in (handlers.wait, handlers.unload):
        server.add_tool(other, description=inspect.getdoc(other), annotations=frees)

    def clean_up() -> None:
        calls.end()
        tools.standby.stop()

    _end_on_signals(clean_up)
    server.run("stdio")
    clean_up()


def _end_on_signals(clean_up: Callable[[], None]) -> None:
    """Clean up and exit on a signal, without waiting for the SDK's thread that reads stdin."""

    def end(number: int, _frame: object) -> None:
        clean_up()
        os._exit(128 + number)

    for number in (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, end)


def _limits(allowed: Permissions) -> str:
    applying = "may" if allowed.may_apply else "may not"
    renting = f"up to ${allowed.dollars_allowed:g} in all" if allowed.dollars_allowed else "nothing"
    return (
        f"The project is {allowed.root}. You {applying} pass `fix` or `apply`, and may spend "
        f"{renting} on rented GPUs."
    )
