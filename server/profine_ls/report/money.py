"""Prices, uploads and rented machines, in words and tables."""

from itertools import compress

from profine_ls.records.cloud import DryRun, HardwareComparison, Quote, SandboxList
from profine_ls.report import sentences
from profine_ls.report.terminal.stages import Output, new_table, plain
from profine_ls.settings.hardware import Hardware

_MAX_LISTED_DATA = 20


def describe_quote(quote: Quote) -> str:
    price, machines = quote.price, f"{quote.machines} × " if quote.machines > 1 else ""
    parts = f"GPU ${price.gpu:.2f}, CPU ${price.cpu:.2f} and memory ${price.memory:.2f} an hour"
    return (
        f"{machines}{quote.hardware} on Modal should cost about ${quote.dollars:.2f}, and stops at "
        f"${quote.cap_dollars:.2f} ({parts}, by {price.source})."
    )


def describe_preset(preset: Hardware) -> str:
    if preset.runner != "modal":
        return preset.description
    memory = f", {preset.memory_gb:g} GB" if preset.memory_gb else ""
    price = f"${preset.dollars_per_hour:.2f} an hour for the GPU"
    return f"{preset.description}{memory}, on Modal; {price}"


def variables_kept_here(names: list[str]) -> str:
    return (
        f"Modal does not get {', '.join(names)}. List those that the script needs in `variables` "
        "in [tool.profine.modal]."
    )


def unresolved_imports(names: list[str]) -> str:
    return (
        f"No package is known for {', '.join(names)}, so the image lacks it. If the script needs "
        "one, name it in `pip` in [tool.profine.modal]."
    )


def dry_run(record: DryRun) -> Output:
    image = record.image
    size = sentences.size(sum(file.size for file in record.files))
    yield plain(f"Would send {sentences.counted(len(record.files), 'file')}, {size}:", "bold")
    yield from (plain(f"  {file.path}") for file in record.files)
    if record.data:
        size = sentences.size(sum(file.size for file in record.data))
        yield plain(
            f"Would keep {sentences.counted(len(record.data), 'file')}, {size}, on a Volume:",
            "bold",
        )
        yield from (plain(f"  {file.path}") for file in record.data[:_MAX_LISTED_DATA])
        if len(record.data) > _MAX_LISTED_DATA:
            yield plain("  ...")
    if record.variables:
        yield plain(f"Would send as secrets: {', '.join(record.variables)}", "bold")
    if record.withheld:
        yield plain(f"Never sent: {', '.join(record.withheld)}", "yellow")
    yield plain(
        f"Image: {image.base or f'Python {image.python}'}, with packages from {image.source}",
        "bold",
    )
    listed = (*image.apt, *image.sync_options, *image.pip_options, *image.packages)
    yield from (plain(f"  {name}") for name in listed)
    if image.unresolved:
        yield plain(unresolved_imports(image.unresolved), "yellow")
    yield from (plain(describe_quote(quote)) for quote in record.quotes)


def hardware_table(record: HardwareComparison) -> Output:
    columns = ("Step", "$ per 1,000 steps")
    rows = new_table("Hardware", "Ran on", *columns, "", right_aligned=columns)
    for row in record.rows:
        marks = compress(["fastest", "cheapest"], [row.fastest, row.cheapest])
        step = sentences.milliseconds(row.step_ms.mean) if row.step_ms else ""
        dollars = "" if row.dollars_per_1000_steps is None else f"{row.dollars_per_1000_steps:.3g}"
        rows.add_row(
            *map(plain, (row.hardware, row.device_name or "", step, dollars, ", ".join(marks)))
        )
    yield rows
    yield from (
        plain(f"{row.hardware} failed: {row.error}", "yellow") for row in record.rows if row.error
    )


def sandboxes(record: SandboxList) -> Output:
    for found in record.sandboxes:
        end = f", ends by {found.ends_by.astimezone():%H:%M}" if found.ends_by else ""
        yield plain(f"{found.id}: {found.hardware} for {found.project}{end}")
    count = len(record.sandboxes)
    subject = "1 Sandbox" if count == 1 else f"{count} Sandboxes"
    yield plain(f"Stopped {subject}." if record.stopped else f"{subject} running.", "bold")
