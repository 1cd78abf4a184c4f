"""Chooses the runner for a hardware preset. Nothing is rented before its price is agreed."""

import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path

from profine_ls.analysis.training_code import LIBRARIES
from profine_ls.context import Context
from profine_ls.errors import Cancelled, ProfineError
from profine_ls.measure.launching.needs import imports_of, launcher_on_modal, libraries_of
from profine_ls.records.cloud import DryRun, ImageRecipe, Quote, SandboxList, SentFile
from profine_ls.report.money import describe_quote, unresolved_imports, variables_kept_here
from profine_ls.runners.cloud import pricing
from profine_ls.runners.cloud.recipe import image_recipe, require_fitting_torch
from profine_ls.runners.cloud.upload import plan_upload
from profine_ls.runners.cloud.variables import hub_token, plan_variables
from profine_ls.runners.hosts.route import Route, route_to
from profine_ls.runners.hosts.workspace import host_workspace
from profine_ls.runners.interpreter import find_command
from profine_ls.runners.local import local_workspace
from profine_ls.runners.protocol import Workspace
from profine_ls.settings.hardware import LOCAL, find_hardware
from profine_ls.settings.project import RunSettings

# Each call opens a machine of its own.
OpenWorkspace = Callable[[], AbstractContextManager[Workspace]]


def preset_names(settings: RunSettings) -> list[str]:
    return list(dict.fromkeys((settings.hardware or LOCAL).replace(",", " ").split())) or [LOCAL]


@contextmanager
def open_machines(
    context: Context, script: str, settings: RunSettings, work_s: float, machines: int = 1
) -> Iterator[OpenWorkspace]:
    root, (name, *others) = context.project.root, preset_names(settings)
    if others:
        raise ProfineError("Only `profile` compares several presets. Give one.")
    preset = find_hardware(root, name)
    if preset.runner == "modal":
        with _rented(context, script, settings, name, work_s, machines) as open_workspace:
            yield open_workspace
    elif machines > 1:
        raise ProfineError(
            "--parallel needs Modal hardware: runs on one machine disturb each other."
        )
    elif preset.runner != "local":
        route = route_to(root, preset, settings, work_s)
        yield lambda: _on_a_host(context, route, settings)
    else:
        libraries = libraries_of(context, script) - sys.stdlib_module_names
        is_plain = libraries.isdisjoint(LIBRARIES)
        here = settings.model_copy(update={"env": {**settings.local_env, **settings.env}})
        command = find_command(root, here, sorted(libraries) if is_plain else None)
        kept = None
        if context.keeps_run_folder:
            kept = Path(tempfile.mkdtemp(prefix="profine-kept-")).resolve()
            seen = kept / "1" / "0" / "fs" / root.relative_to(root.anchor)
            context.ui.notice(
                f"The runs' files are kept in {kept}. The first run sees the project at {seen}."
            )
        yield lambda: local_workspace(root, command, kept, settings.local_env)


@contextmanager
def _on_a_host(context: Context, route: Route, settings: RunSettings) -> Iterator[Workspace]:
    root, ui = context.project.root, context.ui
    with host_workspace(root, route, settings, context.cancel, ui.progress) as workspace:
        if workspace.opened.folder is None:
            ui.notice(
                f"{route.name} has no copy of this project, so the script gets only its code and "
                f"configuration. `folder` in [{route.table}] names a folder with its data."
            )
        yield workspace


def quotes_for(
    context: Context,
    settings: RunSettings,
    work_s: float,
    machines: int = 1,
    live: Mapping[str, float] | None = None,
) -> list[Quote]:
    """Return a quote for each rented preset. The quotes share the user's cap."""
    presets = {name: find_hardware(context.project.root, name) for name in preset_names(settings)}
    rented = {name: preset for name, preset in presets.items() if preset.runner == "modal"}
    prices = {
        name: pricing.price_of(preset, settings, live or {}) for name, preset in rented.items()
    }
    total, quotes = sum(price.per_hour for price in prices.values()), []
    for name, price in prices.items():
        share = settings.max_cost and settings.max_cost * price.per_hour / total
        quotes.append(
            pricing.quote(
                name, price, settings.model_copy(update={"max_cost": share}), work_s, machines
            )
        )
    return quotes


def agree(context: Context, settings: RunSettings, quotes: list[Quote]) -> None:
    is_large = sum(quote.dollars for quote in quotes) > settings.modal.confirm_above
    offer = " ".join(map(describe_quote, quotes))
    if not (context.is_price_agreed or context.ui.confirm(offer, is_large)):
        raise Cancelled


def dry_run(
    context: Context, script: str, overrides: RunSettings, work_s: float, machines: int = 1
) -> DryRun:
    """Describe what a run on Modal would send and cost, without an account or the network."""
    settings = context.settings.for_script(script).overridden_by(overrides)
    if not (quotes := quotes_for(context, settings, work_s, machines)):
        raise ProfineError(
            "--dry-run describes a run on Modal. Name a preset, such as --hardware 1x_a100."
        )
    upload = plan_upload(context.project.root, settings.modal)
    recipe = _recipe(context, script, settings)
    sizes = {path: len(file.encode()) for path, file in context.program(script).sources.items()}
    sizes |= {path: stamp.size for path, stamp in upload.files.items()}
    variables = set(plan_variables(settings).sent_with(settings.env))
    return DryRun(
        script=script,
        project_root=context.root_from_output,
        quotes=quotes,
        image=recipe.without_passwords(),
        files=[SentFile(path=path, size=size) for path, size in sorted(sizes.items())],
        data=[SentFile(path=path, size=stamp.size) for path, stamp in upload.data.items()],
        withheld=upload.withheld,
        variables=sorted(variables | ({"HF_TOKEN"} if hub_token(recipe.uses_hub) else set())),
    )


def sandboxes(context: Context, stop: bool) -> SandboxList:
    from profine_ls.runners.cloud.account import open_account  # The SDK is slow to import.

    with open_account(context.modal_token, context.cancel) as account:
        running = account.sandboxes()
        record = SandboxList(sandboxes=list(map(account.describe, running)), stopped=stop)
        for sandbox in running if stop else []:
            account.stop(sandbox)
    return record


@contextmanager
def _rented(
    context: Context, script: str, settings: RunSettings, name: str, work_s: float, machines: int
) -> Iterator[OpenWorkspace]:
    root, ui, wishes = context.project.root, context.ui, settings.modal
    preset = find_hardware(root, name)
    upload, recipe = plan_upload(root, wishes), _recipe(context, script, settings)
    variables = plan_variables(settings)
    if variables.kept_here:
        ui.notice(variables_kept_here(variables.kept_here))
    if recipe.unresolved:
        ui.notice(unresolved_imports(recipe.unresolved))
    ui.progress("Preparing: connecting to Modal")
    # The SDK is slow to import.
    from profine_ls.runners.cloud.account import open_account
    from profine_ls.runners.cloud.machine import Order
    from profine_ls.runners.cloud.provisions import provide
    from profine_ls.runners.cloud.runner import modal_workspace

    with open_account(context.modal_token, context.cancel) as account:
        (quote,) = quotes_for(context, settings, work_s, machines, account.live_rates())
        pricing.lifetime_s(quote)
        agree(context, settings, [quote])
        order = Order(
            name,
            f"{preset.gpu}:{preset.count}",
            *pricing.resources(preset, settings),
            provide(account, recipe, upload, wishes, hub_token(recipe.uses_hub), ui.progress),
            upload,
            variables,
            wishes.data,
            wishes.warm_seconds if settings.warmstart else None,
        )
        orders = [order, *[replace(order, warm_s=None)] * (machines - 1)]
        launcher = launcher_on_modal(context, script, settings, preset)
        yield lambda: modal_workspace(
            account, orders.pop(0), quote, launcher, ui.progress, ui.notice
        )


def _recipe(context: Context, script: str, settings: RunSettings) -> ImageRecipe:
    root = context.project.root
    recipe = image_recipe(root, settings, imports_of(context, script))
    for preset in (find_hardware(root, name) for name in preset_names(settings)):
        require_fitting_torch(recipe, preset)
        launcher_on_modal(context, script, settings, preset)
    return recipe
