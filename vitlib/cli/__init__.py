"""The `vitlib` command. Each command imports what it needs, so that `--help` is instant."""

import io
import os
import sys
from contextlib import suppress

import typer

from vitlib.cli import browse, check, classifier, fetch, runs
from vitlib.errors import VitlibError

app = typer.Typer(
    help="When does attention beat convolution? Fetch data, look at runs, or ask your own images.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (fetch.fetch, runs.runs, browse.browse, check.check, *classifier.COMMANDS):
    app.command()(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every terminal can show every class name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except BrokenPipeError:  # `vitlib runs | head`
        with suppress(OSError):
            os.close(sys.stdout.fileno())
    except (VitlibError, OSError) as error:
        sys.exit(f"Error: {error}")
