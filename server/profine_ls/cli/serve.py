"""The `serve` command."""

import click

from profine_ls.cli.options import Common, with_common


@click.command("serve")
@click.option("--stdio", is_flag=True, hidden=True)  # Some clients always pass this.
@with_common
def serve_command(stdio: bool, common: Common) -> None:
    """Run the language server on stdin and stdout."""
    from profine_ls.lsp.main import serve  # Importing pygls is slow.

    serve(common.debug)
