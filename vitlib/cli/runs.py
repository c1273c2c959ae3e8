"""`vitlib runs`."""

from pathlib import Path
from typing import Annotated

import typer

from vitlib.cli.output import csv_writer

Store = Annotated[Path | None, typer.Argument(help="A run store; by default VITLIB_RUNS.")]


def runs(
    folder: Store = None,
    where: Annotated[
        list[str] | None, typer.Option(help="COLUMN=VALUE, such as mode=frozen; repeatable.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(help="Export one row per run; - for stdout.")] = None,
) -> None:
    """List the stored runs by condition, or export them."""
    from vitlib.report import listing as store
    from vitlib.report.export import to_csv

    found = store.filtered(folder, where or [])
    if csv:
        csv_writer(csv, "run_id,experiment,dataset,synthetic,")(to_csv(store.exported(found)))
    else:
        print(store.overview(found))
