"""The `serve` command."""

import click

from profine_ls.cli.options import Common, with_common


@click.command("serve")
@click.option("--stdio", is_flag=True, hidden=True)  # clients add it by habit
@with_common
def serve_command(stdio: bool, common: Common) -> None:
    """Run the language server on stdin and stdout."""
    from profine_ls.lsp.main import serve  # pygls is slow to import

    serve(common.debug)
