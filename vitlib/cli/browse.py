"""`vitlib browse`."""

from typing import Annotated

import typer

from vitlib.cli.runs import Store


def browse(
    folder: Store = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="If it is in use, a free one is taken.")
    ] = 8866,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
) -> None:
    """Serve the run browser, to this computer only."""
    from vitlib.report.browser.payload import chosen
    from vitlib.report.browser.server import serve

    serve(chosen(folder), port, browser)
