"""What the user allowed when starting the server."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.measure.launching.machines import preset_names, quotes_for
from profine_ls.runners.hosts.route import host_of
from profine_ls.settings.hardware import SLURM, SSH, find_hardware
from profine_ls.settings.project import RunSettings

_LEAST_DOLLARS = 0.01


@dataclass
class Bill:
    """A bill tracks what one call spends."""

    settings: RunSettings  # These include the spending cap.
    agreed_at: float | None = None  # Nothing is rented before the price is agreed.
    dollars: float | None = None  # This stays None if the call fails before reporting it.


class Permissions:
    def __init__(
        self, root: Path, may_apply: bool, dollars: float, hosts: Collection[str] = ()
    ) -> None:
        self.root, self.may_apply, self._hosts = root, may_apply, hosts
        self.dollars_allowed = self._dollars_left = dollars

    def inside(self, name: str | Path) -> Path:
        """Resolve a path, following symbolic links, and refuse one outside the project."""
        try:
            path = (self.root / name).resolve()
        except (ValueError, RuntimeError) as error:
            raise ProfineError(f"{name!r} is not a path: {error}.") from error
        if not path.is_relative_to(self.root):
            raise ProfineError(f"{name} is outside the project at {self.root}.")
        return path

    def require_apply(self) -> None:
        if not self.may_apply:
            raise ProfineError(
                "The user has not allowed this server to change files. They can start it with "
                "--allow-apply, or set profine.agents.allowApply in VS Code."
            )

    @contextmanager
    def paying(self, context: Context, script: str, wishes: RunSettings) -> Iterator[Bill]:
        """Charge a call to the shared allowance. No machine is kept warm, as no call would pay."""
        settings = context.settings.for_script(script).overridden_by(wishes)
        self._require_hosts(settings)
        quotes = quotes_for(context, settings, work_s=0)
        if not quotes:
            yield Bill(wishes)
            return
        if self._dollars_left < _LEAST_DOLLARS:
            raise ProfineError(f'{self._refusal(quotes[0].hardware)} Pass hardware="local".')
        cap = min(self._dollars_left, settings.max_cost or self._dollars_left)
        bill = Bill(wishes.model_copy(update={"max_cost": cap, "warmstart": False}))
        try:
            yield bill
        finally:
            if bill.agreed_at is not None:
                by_the_clock = min(cap, quotes[0].price.of(time.monotonic() - bill.agreed_at))
                self._dollars_left -= max(by_the_clock, bill.dollars or 0.0)

    def _require_hosts(self, settings: RunSettings) -> None:
        """Refuse a host that the user did not name. An agent can edit the project's settings."""
        for preset in (find_hardware(self.root, name) for name in preset_names(settings)):
            host = host_of(preset, settings) if preset.runner in (SSH, SLURM) else None
            for needed in filter(None, [host, SLURM if preset.runner == SLURM else None]):
                if needed not in self._hosts:
                    raise ProfineError(
                        f"The user has not allowed runs on {needed}. They can start this server "
                        f"with --allow-host {needed}, or set profine.agents.allowHosts in VS Code. "
                        'Pass hardware="local".'
                    )

    def _refusal(self, hardware: str) -> str:
        if self.dollars_allowed:
            return f"The ${self.dollars_allowed:g} that the user allowed for GPUs are spent."
        return (
            f"{hardware} is a rented GPU, which the user has not allowed. They can start this "
            "server with --allow-spending DOLLARS, or set profine.agents.allowSpending in VS Code."
        )
