"""`vitlib browse`."""

from typing import Annotated

import typer

from vitlib.cli.runs import Store
from vitlib.files import store_root


def browse(
    folder: Store = None,
    port: int = 8866,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
) -> None:
    """Serve the run browser, to this computer only."""
    from vitlib.report.serve import serve

    serve(store_root(folder) if folder else None, port, browser)
